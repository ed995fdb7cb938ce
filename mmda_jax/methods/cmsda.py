"""CMSDA (Scalbert et al. 2021): mix source subjects, contrast the mixtures, FixMatch the target.

A reconstruction: the abstract gives the three terms, and the defaults are not the paper's.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Draw, Infer, Memo, Metrics, Stage, Task, require, require_at_least
from mmda_jax.methods.common.adversary import auxiliary_head, fused_width
from mmda_jax.methods.common.augment import inputs_of, joined, mixed, perturbed
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.plans import Pool, Shape
from mmda_jax.methods.common.pseudo_labels import pseudo_label_memo, relabel
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.methods.common.survey import probabilities
from mmda_jax.models.classifier import Model

PROJECTION_WIDTH = 256


@dataclass(frozen=True)
class Cmsda:
    """The weights of the contrastive and FixMatch terms, the mixtures and the target's views.

    Attributes:
        mix_alpha: A row's share in a mixture follows Beta(mix_alpha, mix_alpha).
        threshold: The confidence on the weak view that a pseudo-label needs.
        weak_noise, strong_noise: In standard deviations of each input channel.
        drop: The share of input entries that the strong view zeroes.
    """

    contrastive: float = 1.0
    consistency: float = 1.0
    mix_alpha: float = 0.4
    temperature: float = 0.1
    threshold: float = 0.95
    weak_noise: float = 0.05
    strong_noise: float = 0.2
    drop: float = 0.2

    def __post_init__(self) -> None:
        require_at_least(0, self, *vars(self))
        for name in ("mix_alpha", "temperature"):
            require(getattr(self, name) > 0, f"{name} must be above 0.")
        for name in ("threshold", "drop"):
            require(getattr(self, name) <= 1, f"{name} must be between 0 and 1.")


class CmsdaModel(Model):
    """Adds the projection in which mixtures are contrasted."""

    def __init__(self, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.projection = auxiliary_head(fused_width(self), PROJECTION_WIDTH, rngs)


def objective(
    settings: Cmsda, model: CmsdaModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    source, partner, target = (batch.streams[s] for s in ("source", "partner", "target"))
    first, second, unlabelled = (inputs_of(s, batch.inputs) for s in (source, partner, target))
    share = jax.random.beta(rngs(), settings.mix_alpha, settings.mix_alpha, (len(source),))
    views = joined(
        mixed(first, second, share),
        perturbed(unlabelled, rngs, noise=settings.weak_noise),
        perturbed(unlabelled, rngs, noise=settings.strong_noise, drop=settings.drop),
    )
    z = jnp.concatenate(model.classifier.encode(views, rngs), 1)
    mixtures, weak, strong = jnp.split(model.classifier.fused(z, rngs), 3)
    ingredients = (source.labels, partner.labels, share)
    trusted = jax.nn.softmax(weak).max(1) >= settings.threshold
    terms = {
        "task": losses.mixup_cross_entropy(mixtures, *ingredients),
        "contrastive": losses.mixup_contrastive_loss(
            model.projection(z[: len(source)]), *ingredients, temperature=settings.temperature
        ),
        # FixMatch divides by all rows, so the term grows as the model becomes sure.
        "consistency": trusted.mean() * losses.cross_entropy(strong, weak.argmax(1), trusted),
    }
    return weighted(terms, vars(settings))


def refresh(settings: Cmsda, target: Pool, memo: Memo, infer: Infer, epoch: int) -> Memo:
    """Records the labels of the unperturbed target for the report. Each step makes its own."""
    predicted = infer(probabilities, target.rows)
    return relabel(memo, epoch, predicted.argmax(1), predicted.max(1) >= settings.threshold)


def plan(
    source: Pool, target: Pool, shape: Shape, memo: Memo, rng: np.random.Generator
) -> dict[str, Draw]:
    """Each source row's partner is from another subject, if there is one."""
    first, subjects = source.draw(rng, shape), source.domain.max() + 1
    others = (first.domain + rng.integers(1, max(subjects, 2), shape)) % subjects
    partner = source.draw_matching(rng, others, source.domain, np.ones(len(source), bool))
    return {"source": first, "partner": partner, "target": target.draw(rng, shape)}


def target_stages(settings: Cmsda, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    source, target = Pool.of(task.sources.domains), Pool.of(task.targets)
    return adaptation_stage(
        "cmsda",
        settings,
        recipe,
        task,
        objective,
        CmsdaModel,
        plan=partial(plan, source, target, recipe.shape(task)),
        memo=pseudo_label_memo(recipe.train.epochs, len(target)),
        refresh=partial(refresh, settings, target),
    )


METHOD = Method(("subjects",), Cmsda(), target_stages)
