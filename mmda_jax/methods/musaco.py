"""MuSACo: choose the source subjects that resemble the target, then co-train on both.

Only the paper's supplement is available, so the adaptation losses are a reconstruction.
"""

from dataclasses import dataclass, replace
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
    Stream,
    Task,
    require,
    require_at_least,
    require_choice,
)
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.plans import Pool, Shape, balanced_classes
from mmda_jax.methods.common.pseudo_labels import (
    current_labels,
    pseudo_label_memo,
    relabel,
    selection_memo,
)
from mmda_jax.methods.common.supervised import unimodal_loss, weighted
from mmda_jax.models.classifier import CoTrainingModel
from mmda_jax.ops.masked import zero_masked
from mmda_jax.ops.normalise import l2_normalise


@dataclass(frozen=True)
class Musaco:
    """Selection, pseudo-labels and the weights of the adaptation losses.

    Attributes:
        selection_threshold: The score in [0, 1] that a source subject needs; 0 keeps all.
        merge: How the modalities' scores combine: "max" or "mean".
        threshold: The confidence that a pseudo-label needs at first. It falls by
            `threshold_drop` every `threshold_epochs`.
        relabel_epochs: Epochs between two labellings of the target.
        fused_agrees: Trust a label only if the fused head predicts it too. False is the paper's
            plain form, in which a weak but overconfident modality can do harm.
        min_confident: The confident rows that a class needs before it is trained on. With CAN's
            3, a small target trains on few classes, and the model learns that it has no others.
        match_source: Align classes against a source batch drawn for the same classes. False
            reuses the uniform source batch, which saves a quarter of the work.
        unimodal: The weight of the per-modality heads in both cross-entropies.
    """

    selection_threshold: float = 0.55
    merge: str = "max"
    threshold: float = 0.95
    threshold_drop: float = 0.01
    threshold_epochs: int = 4
    relabel_epochs: int = 4
    fused_agrees: bool = True
    min_confident: int = 1
    match_source: bool = True
    target: float = 1.0
    class_aware: float = 0.1
    class_agnostic: float = 0.5
    unimodal: float = 1.0

    def __post_init__(self) -> None:
        require_choice("merge", self.merge, ("max", "mean"))
        for name in ("selection_threshold", "threshold", "threshold_drop"):
            require(0 <= getattr(self, name) <= 1, f"{name} must be between 0 and 1.")
        require_at_least(1, self, "threshold_epochs", "relabel_epochs", "min_confident")
        require_at_least(0, self, "target", "class_aware", "class_agnostic", "unimodal")


def objective(
    settings: Musaco, model: CoTrainingModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    source, confident, doubtful = (batch.streams[s] for s in ("source", "confident", "doubtful"))
    matched = batch.streams.get("matched", source)
    embeddings = model.classifier.encode(batch.inputs, rngs)
    labelled = [z[: confident.stop] for z in embeddings]  # The plan puts these streams first.
    fused, unimodal = model.classifier.fuse(labelled, rngs), model.unimodal(labelled, rngs)

    def classification(stream: Stream) -> jax.Array:
        joint = losses.cross_entropy(stream.of(fused), stream.labels, stream.mask)
        return joint + settings.unimodal * unimodal_loss(unimodal, stream)

    def class_aware(m: int, z: jax.Array) -> jax.Array:
        sides = (matched.of(z), matched.labels, confident.of(z), confident.labels)
        intra, inter = losses.class_aware_discrepancy(
            *sides, matched.having(m), confident.having(m), classes=fused.shape[1]
        )
        return intra - inter

    def class_agnostic(m: int, z: jax.Array) -> jax.Array:
        sides = ([source.of(z)], [doubtful.of(z)])
        return losses.class_agnostic_loss(*sides, source.having(m), doubtful.having(m))

    terms = {
        "source": classification(source),
        "target": classification(confident),
        "class_aware": jnp.stack([class_aware(m, z) for m, z in enumerate(embeddings)]).sum(),
        "class_agnostic": jnp.stack([class_agnostic(m, z) for m, z in enumerate(embeddings)]).sum(),
    }
    return weighted(terms, vars(settings))


def _directions(model: CoTrainingModel, inputs: Inputs) -> list[jax.Array]:
    return [l2_normalise(z) for z in model.classifier.encode(inputs)]


def _votes(model: CoTrainingModel, inputs: Inputs) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The dominant modality's label and confidence, and the fused head's label."""
    embeddings = model.classifier.encode(inputs)
    votes = zip(
        jax.nn.softmax(model.unimodal(embeddings)), model.classifier.modalities, strict=True
    )
    cast = jnp.stack([zero_masked(p, inputs[name].present) for p, name in votes])
    dominant = losses.dominant_pseudo_labels(cast, 0.0)
    return dominant.labels, dominant.confidence, model.classifier.fuse(embeddings).argmax(1)


@partial(jax.jit, static_argnames=("settings", "subjects"))
def _select(
    settings: Musaco,
    subjects: int,
    ids: jax.Array,
    source: list[jax.Array],
    target: list[jax.Array],
) -> losses.Selection:
    def similarity(s: jax.Array, t: jax.Array) -> jax.Array:
        owners = jnp.where(s.any(1), ids, subjects)  # A row that lacks the modality has no owner.
        return losses.subject_similarities(s, owners, t, subjects=subjects)

    similarities = jnp.stack([similarity(s, t) for s, t in zip(source, target, strict=True)])
    # A modality that the target lacks would tie all subjects, so it copies one that it has.
    has = jnp.stack([t.any() for t in target])
    similarities = jnp.where(has[:, None], similarities, similarities[has.argmax()])
    return losses.select_sources(similarities, settings.selection_threshold, merge=settings.merge)


def refresh(
    settings: Musaco, source: Pool, target: Pool, memo: Memo, infer: Infer, epoch: int
) -> Memo:
    """Selects the sources before the first epoch, and relabels the target every few."""
    if epoch == 0:
        # The target's mean direction ranks subjects as its rows do, and has one shape for all.
        centres = [z.mean(0, keepdims=True) for z in infer(_directions, target.rows)]
        directions = infer(_directions, source.rows)
        scores, keep = _select(settings, len(memo["selected"]), source.domain, directions, centres)
        memo = memo | {"source_scores": np.asarray(scores), "selected": np.asarray(keep)}
    if epoch % settings.relabel_epochs:
        return memo
    labels, confidence, fused = infer(_votes, target.rows)
    confident = confidence >= losses.falling_threshold(
        epoch,
        start=settings.threshold,
        drop=settings.threshold_drop,
        every=settings.threshold_epochs,
    )
    return relabel(
        memo, epoch, labels, confident & ((fused == labels) | (not settings.fused_agrees))
    )


def plan(
    settings: Musaco,
    source: Pool,
    target: Pool,
    shape: Shape,
    classes: int,
    memo: Memo,
    rng: np.random.Generator,
) -> dict[str, Draw]:
    """Streams of one batch each, whatever the number of subjects, classes or confident rows."""
    labels, confident = current_labels(memo)
    kept, voted = memo["selected"][source.domain], target.labelled(labels)
    usable = voted.class_counts(classes, confident) >= settings.min_confident
    wanted = balanced_classes(rng, shape, usable & (source.class_counts(classes, kept) > 0))
    draws = {
        "source": source.draw(rng, shape, kept),
        "confident": voted.draw_matching(rng, wanted, labels, confident),
        "doubtful": target.draw(rng, shape, ~confident),
    }
    if settings.match_source:
        draws["matched"] = source.draw_matching(rng, wanted, np.asarray(source.labels), kept)
    return draws


def target_stages(settings: Musaco, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    source, target = Pool.of(task.sources.domains), Pool.of(task.targets)
    return adaptation_stage(
        "musaco",
        settings,
        recipe,
        task,
        objective,
        lambda previous, rngs: CoTrainingModel(previous, previous.class_heads),
        plan=partial(plan, settings, source, target, recipe.shape(task), task.sources.classes),
        memo=selection_memo(len(task.sources.domains))
        | pseudo_label_memo(recipe.train.epochs, len(target)),
        refresh=partial(refresh, settings, source, target),
    )


METHOD = Method(("subjects",), Musaco(), target_stages)
# The same adaptation from all source subjects, blended.
UDA = replace(METHOD, defaults=Musaco(selection_threshold=0.0))
