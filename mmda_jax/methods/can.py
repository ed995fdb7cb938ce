"""CAN (Kang et al. 2019): cluster the target, then contrast its classes with each source subject's.

The published multi-source form contrasts every subject in every step. A few random subjects
estimate the same mean at a cost that does not grow with their number.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Draw, Infer, Memo, Metrics, Stage, Task, require_at_least
from mmda_jax.methods.common.adversary import fused_pass
from mmda_jax.methods.common.clustering import cluster
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.plans import Pool, Shape, balanced_classes
from mmda_jax.methods.common.pseudo_labels import current_labels, pseudo_label_memo, relabel
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.methods.common.survey import joined_embeddings, spread_out
from mmda_jax.models.classifier import Model

ROWS_PER_CLASS = 3


@dataclass(frozen=True)
class Can:
    """The contrastive discrepancy's weight and rows.

    Attributes:
        subjects: The most source subjects that a step contrasts with the target, a batch each.
        max_distance: Trust a target row if (1 - cosine) / 2 to its cluster's centre is below this.
        min_confident: The trusted rows that a class needs before it is contrasted.
        centre_rows: The most source rows of a class whose mean starts its cluster.
    """

    discrepancy: float = 0.3
    subjects: int = 8
    max_distance: float = 1.0
    min_confident: int = 3
    centre_rows: int = 64

    def __post_init__(self) -> None:
        require_at_least(0, self, "discrepancy", "max_distance")
        require_at_least(1, self, "subjects", "min_confident", "centre_rows")


def objective(
    settings: Can, model: Model, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    target, matched = batch.streams["target"], batch.streams["matched"]
    z, logits, terms = fused_pass(model, batch, rngs)

    def contrast(layer: jax.Array) -> jax.Array:
        def with_subject(x: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
            both = (x, labels, target.of(layer), target.labels, mask, target.mask)
            intra, inter = losses.class_aware_discrepancy(*both, classes=logits.shape[1])
            return intra - inter

        rows = (matched.of(layer), matched.labels, matched.mask)
        by_subject = jax.tree.map(lambda x: x.reshape(-1, len(target), *x.shape[1:]), rows)
        return jnp.mean(jax.vmap(with_subject)(*by_subject))

    terms["discrepancy"] = contrast(z) + contrast(jax.nn.softmax(logits))
    return weighted(terms, vars(settings))


def refresh(
    settings: Can, source: Pool, target: Pool, memo: Memo, infer: Infer, epoch: int
) -> Memo:
    """Labels the target by clustering it around the source's classes."""
    labels = np.asarray(source.labels)
    of_class = [np.flatnonzero(labels == c) for c in np.unique(labels)]
    chosen = np.concatenate([spread_out(rows, settings.centre_rows) for rows in of_class])
    z = infer(joined_embeddings, np.concatenate([source.rows[chosen], target.rows]))
    found, distance = cluster(z[: len(chosen)], labels[chosen], z[len(chosen) :])
    return relabel(memo, epoch, found, distance < settings.max_distance)


def plan(
    settings: Can,
    source: Pool,
    target: Pool,
    shape: Shape,
    classes: int,
    memo: Memo,
    rng: np.random.Generator,
) -> dict[str, Draw]:
    """A source batch, a target batch, and a batch of that one's classes from each drawn subject."""
    labels, confident = current_labels(memo)
    clustered = target.labelled(labels)
    usable = clustered.class_counts(classes, confident) >= settings.min_confident
    wanted = balanced_classes(rng, shape, usable, ROWS_PER_CLASS)
    everyone = np.tile(np.unique(source.domain), (len(wanted), 1))
    subjects = rng.permuted(everyone, axis=1)[:, : settings.subjects]
    # One key per subject and class, with room for the class past the last that matches nothing.
    keys = source.domain * (classes + 1) + np.asarray(source.labels)
    pairs = (subjects[:, :, None] * (classes + 1) + wanted[:, None]).reshape(len(wanted), -1)
    return {
        "source": source.draw(rng, shape),
        "target": clustered.draw_matching(rng, wanted, labels, confident),
        "matched": source.draw_matching(rng, pairs, keys, np.ones(len(source), bool)),
    }


def target_stages(settings: Can, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    source, target = Pool.of(task.sources.domains), Pool.of(task.targets)
    return adaptation_stage(
        "can",
        settings,
        recipe,
        task,
        objective,
        plan=partial(plan, settings, source, target, recipe.shape(task), task.sources.classes),
        memo=pseudo_label_memo(recipe.train.epochs, len(target)),
        refresh=partial(refresh, settings, source, target),
    )


METHOD = Method(("subjects",), Can(), target_stages)
