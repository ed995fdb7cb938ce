"""MuSACo's source selection, pseudo-labels and identity term.

Zeeshan et al., arXiv 2508.12522. The formulas are reconstructed from the abstract and supplement.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mmda_jax.ops.masked import masked_mean
from mmda_jax.ops.normalise import l2_normalise
from mmda_jax.ops.precision import widen
from mmda_jax.ops.rows import kept_rows


class Selection(NamedTuple):
    """Per source subject, its merged score in [0, 1] and whether it is kept."""

    scores: jax.Array
    keep: jax.Array


class DominantLabels(NamedTuple):
    """Per row, the label, whether it is confident, its probability and the modality giving it."""

    labels: jax.Array
    confident: jax.Array
    confidence: jax.Array
    modality: jax.Array


def subject_similarities(
    source: jax.Array, subject_ids: jax.Array, target: jax.Array, *, subjects: int
) -> jax.Array:
    """Each source subject's mean cosine to the target, over all pairs of rows, in one modality.

    Args:
        source: Embeddings of all source subjects, shape [n, dim].
        subject_ids: The subject of each source row, shape [n].
        target: Embeddings of the target, shape [m, dim].
        subjects: The number of source subjects; static under `jax.jit`.

    Returns:
        Shape [subjects]; zero for a subject with no row.
    """
    cosines = jnp.matmul(l2_normalise(source), l2_normalise(target).mean(0), precision="highest")
    counts = jnp.bincount(subject_ids, length=subjects)
    return jax.ops.segment_sum(cosines, subject_ids, subjects) / jnp.maximum(counts, 1)


def select_sources(
    similarities: jax.Array, threshold: jax.Array | float = 0.55, *, merge: str = "max"
) -> Selection:
    """Scales each modality's similarities to [0, 1], merges them and keeps `score >= threshold`.

    A modality in which all subjects tie, within 1e-8, gives each of them 1. The best subject
    scores exactly 1 and is always kept.

    Args:
        similarities: Shape [modalities, subjects].
        threshold: The lowest score that is kept.
        merge: "max" over modalities, or their "mean" scaled to [0, 1] again; static.
    """
    if similarities.ndim != 2:
        raise ValueError(f"similarities must be [modalities, subjects], got {similarities.shape}")
    if merge not in ("max", "mean"):
        raise ValueError(f"merge must be 'max' or 'mean', got {merge!r}")
    scaled = _min_max(widen(similarities))
    scores = scaled.max(0) if merge == "max" else _min_max(scaled.mean(0))
    return Selection(scores, scores >= jnp.minimum(threshold, 1))


def dominant_pseudo_labels(
    probabilities: jax.Array, threshold: jax.Array | float
) -> DominantLabels:
    """Labels each row by the modality that is surest about it. Ties go to the lowest index.

    Args:
        probabilities: Each modality's class probabilities, shape [modalities, rows, classes].
        threshold: A row is confident if its top probability is at least this.
    """
    if probabilities.ndim != 3:
        raise ValueError(
            f"probabilities must be [modalities, rows, classes], got {probabilities.shape}"
        )
    tops = jax.lax.stop_gradient(widen(probabilities)).max(-1)
    modality, confidence = tops.argmax(0), tops.max(0)
    labels = jnp.take_along_axis(probabilities.argmax(-1), modality[None], 0)[0]
    return DominantLabels(labels, confidence >= threshold, confidence, modality)


def falling_threshold(
    epoch: int, *, start: float = 0.95, drop: float = 0.01, every: int = 4
) -> float:
    """The confidence that a pseudo-label needs: `start - drop * floor(epoch / every)`, from 0."""
    return start - drop * (epoch // every)


def identity_confusion_loss(logits: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The mean `KL(uniform || softmax(logits))`: zero when the head cannot tell subjects apart.

    Args:
        logits: The output of a frozen identity head, shape [rows, subjects].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    logits, mask = kept_rows(logits, mask)
    return masked_mean(-jax.nn.log_softmax(logits).mean(-1) - math.log(logits.shape[-1]), mask)


def _min_max(x: jax.Array) -> jax.Array:
    low, high = x.min(-1, keepdims=True), x.max(-1, keepdims=True)
    # Measured down from the top, so that no rounding can leave the best just under 1.
    scaled = 1 - (high - x) / jnp.maximum(high - low, 1e-8)
    return jnp.where(high - low < 1e-8, 1, jnp.maximum(scaled, 0))
