"""The papers' equations as pure functions: arrays in, arrays out."""

from mmda_jax.losses.adversarial import (
    domain_adversarial_loss,
    entropy_weights,
    f_discrepancy,
    multilinear_map,
    nuclear_discrepancy,
    pooled_adversarial_loss,
    predicted_class_scores,
)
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
from mmda_jax.losses.contrastive import (
    mixup_contrastive_loss,
    probabilistic_contrastive_loss,
    supervised_contrastive_loss,
)
from mmda_jax.losses.discrepancy import (
    ClassDiscrepancy,
    class_agnostic_loss,
    class_aware_discrepancy,
    mmd,
)
from mmda_jax.losses.distillation import mixup_cross_entropy, restyle, teacher_divergence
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
from mmda_jax.losses.transport import column_costs, optimal_plan, transport_loss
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
    "column_costs",
    "cross_entropy",
    "decorrelation_loss",
    "domain_adversarial_loss",
    "domain_information_loss",
    "dominant_pseudo_labels",
    "donsker_varadhan_bound",
    "draw_domain_features",
    "entropy",
    "entropy_weights",
    "f_discrepancy",
    "falling_threshold",
    "gaussian_club_bound",
    "gaussian_log_likelihood",
    "identity_confusion_loss",
    "infonce_bound",
    "knife_entropy",
    "knife_mutual_information",
    "likelihood_bound",
    "mixture_log_density",
    "mixup_contrastive_loss",
    "mixup_cross_entropy",
    "mmd",
    "multilinear_map",
    "nuclear_discrepancy",
    "nwj_bound",
    "optimal_plan",
    "pooled_adversarial_loss",
    "predicted_class_scores",
    "probabilistic_contrastive_loss",
    "pseudo_label_loss",
    "pseudo_label_weights",
    "pseudo_labels",
    "restyle",
    "select_sources",
    "softmax_club_bound",
    "standardise",
    "subject_similarities",
    "supervised_contrastive_loss",
    "task_information_loss",
    "teacher_divergence",
    "transport_loss",
]
