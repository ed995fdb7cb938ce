"""Subject-based top-k (Zeeshan et al. 2024): self-train with the k nearest source subjects.

The authors' code holds no ranking, so that is a reconstruction. It also detaches the MMD term,
whose gradient is kept here.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import (
    Batch,
    Draw,
    Infer,
    Inputs,
    Memo,
    Metrics,
    Stage,
    Task,
    require,
    require_at_least,
)
from mmda_jax.methods.common.adversary import fused_pass, sides
from mmda_jax.methods.common.augment import mirrored
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.plans import Pool, Shape
from mmda_jax.methods.common.pseudo_labels import (
    current_labels,
    pseudo_label_memo,
    relabel,
    selection_memo,
)
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.methods.common.survey import joined_embeddings, probabilities, spread_out
from mmda_jax.models.classifier import Model

RANKING_ROWS = 256


@dataclass(frozen=True)
class TopK:
    """Selection, pseudo-labels, and the weights of the target's cross-entropy and of the MMD.

    Attributes:
        k: The most source subjects that are kept.
        threshold: The confidence that a pseudo-label must exceed at first.
        relabel_epochs: Epochs between two labellings. Each lowers it by `threshold_drop`.
    """

    k: int = 30
    threshold: float = 0.9
    threshold_drop: float = 0.02
    relabel_epochs: int = 20
    target: float = 1.0
    discrepancy: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(1, self, "k", "relabel_epochs")
        require_at_least(0, self, "target", "discrepancy")
        for name in ("threshold", "threshold_drop"):
            require(0 <= getattr(self, name) <= 1, f"{name} must be between 0 and 1.")


def objective(
    settings: TopK, model: Model, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    target = batch.streams["target"]
    z, logits, terms = fused_pass(model, batch, rngs)
    terms["target"] = losses.cross_entropy(target.of(logits), target.labels, target.mask)
    terms["discrepancy"] = losses.mmd(*sides(z, batch), target_mask=target.mask)
    return weighted(terms, vars(settings))


def vote(views: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The surer view's label, and whether the views' mean confidence exceeds `threshold`.

    Args:
        views: Class probabilities, shape [rows, views, classes].
    """
    return views.max(1).argmax(1), views.max(2).mean(1) > threshold


def _both_views(model: Model, inputs: Inputs) -> jax.Array:
    return jnp.stack([probabilities(model, x) for x in (inputs, mirrored(inputs))], 1)


_mmd = jax.jit(losses.mmd)


def _distances(source: Pool, target: Pool, infer: Infer) -> np.ndarray:
    """Each source subject's MMD from the target."""

    def sample(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Embeddings and their mask, of one shape for all subjects."""
        z = infer(joined_embeddings, spread_out(rows, RANKING_ROWS))
        return np.resize(z, (RANKING_ROWS, z.shape[1])), np.arange(RANKING_ROWS) < len(z)

    subjects = (sample(source.rows[source.domain == s]) for s in np.unique(source.domain))
    t, t_mask = sample(target.rows)
    return np.array([_mmd(s, t, s_mask, t_mask) for s, s_mask in subjects])


def refresh(
    settings: TopK, source: Pool, target: Pool, memo: Memo, infer: Infer, epoch: int
) -> Memo:
    """Ranks the sources before the first epoch, and relabels the target every few."""
    if epoch == 0:
        distances = _distances(source, target, infer)
        rank = distances.argsort(kind="stable").argsort()
        memo = memo | {"source_scores": np.exp(-distances), "selected": rank < settings.k}
    if epoch % settings.relabel_epochs:
        return memo
    threshold = losses.falling_threshold(
        epoch, start=settings.threshold, drop=settings.threshold_drop, every=settings.relabel_epochs
    )
    return relabel(memo, epoch, *vote(infer(_both_views, target.rows), threshold))


def plan(
    source: Pool, target: Pool, shape: Shape, memo: Memo, rng: np.random.Generator
) -> dict[str, Draw]:
    labels, confident = current_labels(memo)
    return {
        "source": source.draw(rng, shape, memo["selected"][source.domain]),
        "target": target.labelled(labels).draw(rng, shape, confident),
    }


def target_stages(settings: TopK, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    source, target = Pool.of(task.sources.domains), Pool.of(task.targets)
    return adaptation_stage(
        "top_k",
        settings,
        recipe,
        task,
        objective,
        plan=partial(plan, source, target, recipe.shape(task)),
        memo=selection_memo(len(task.sources.domains))
        | pseudo_label_memo(recipe.train.epochs, len(target)),
        refresh=partial(refresh, settings, source, target),
    )


METHOD = Method(("subjects",), TopK(), target_stages)
