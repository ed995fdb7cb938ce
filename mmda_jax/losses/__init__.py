"""The papers' equations as pure functions: arrays in, arrays out."""

from mmda_jax.losses.classification import barber_agakov_bound, cross_entropy, entropy
from mmda_jax.losses.co_training import (
    DominantLabels,
    Selection,
    dominant_pseudo_labels,
    falling_threshold,
    identity_confusion_loss,
    select_sources,
    subject_similarities,
)
from mmda_jax.losses.discrepancy import (
    ClassDiscrepancy,
    class_agnostic_loss,
    class_aware_discrepancy,
    mmd,
)
from mmda_jax.losses.knife import (
    knife_entropy,
    knife_mutual_information,
    mixture_log_density,
    standardise,
)
from mmda_jax.losses.mi_bounds import (
    donsker_varadhan_bound,
    gaussian_club_bound,
    gaussian_log_likelihood,
    infonce_bound,
    likelihood_bound,
    nwj_bound,
    softmax_club_bound,
)
from mmda_jax.losses.seal import (
    augment,
    decorrelation_loss,
    domain_information_loss,
    draw_domain_features,
    pseudo_label_loss,
    pseudo_label_weights,
    pseudo_labels,
    task_information_loss,
)
from mmda_jax.ops.mixture import Mixture

__all__ = [
    "ClassDiscrepancy",
    "DominantLabels",
    "Mixture",
    "Selection",
    "augment",
    "barber_agakov_bound",
    "class_agnostic_loss",
    "class_aware_discrepancy",
    "cross_entropy",
    "decorrelation_loss",
    "domain_information_loss",
    "dominant_pseudo_labels",
    "donsker_varadhan_bound",
    "draw_domain_features",
    "entropy",
    "falling_threshold",
    "gaussian_club_bound",
    "gaussian_log_likelihood",
    "identity_confusion_loss",
    "infonce_bound",
    "knife_entropy",
    "knife_mutual_information",
    "likelihood_bound",
    "mixture_log_density",
    "mmd",
    "nwj_bound",
    "pseudo_label_loss",
    "pseudo_label_weights",
    "pseudo_labels",
    "select_sources",
    "softmax_club_bound",
    "standardise",
    "subject_similarities",
    "task_information_loss",
]
