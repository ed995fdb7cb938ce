"""Kernel discrepancies between source and target features."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mmda_jax.ops.kernels import KERNELS, multi_gaussian_kernel, squared_distances
from mmda_jax.ops.masked import masked_mean, zero_masked
from mmda_jax.ops.rows import kept_rows

MIN_BANDWIDTH = 1e-5


class ClassDiscrepancy(NamedTuple):
    """Mean squared MMD between equal classes and between different ones. Minimise intra - inter."""

    intra: jax.Array
    inter: jax.Array


def mmd(
    source: jax.Array,
    target: jax.Array,
    source_mask: jax.Array | None = None,
    target_mask: jax.Array | None = None,
    *,
    bandwidth: jax.Array | float | None = None,
    unbiased: bool = False,
) -> jax.Array:
    """The squared multi-kernel maximum mean discrepancy (Long et al. 2015).

        k(x, y) = sum over j = -2..2 of exp(-|x - y|^2 / (bandwidth 2^j))
        MMD = mean k(source, source) + mean k(target, target) - 2 mean k(source, target)

    Transfer-Learning-Library's value is the unbiased one plus 2 / (n - 1), with a bandwidth that
    also averages over each row's zero distance to itself.

    Args:
        source: Shape [n, dim].
        target: Shape [m, dim].
        source_mask: True for source rows that count, shape [n]. None keeps all.
        target_mask: The same for the target, shape [m].
        bandwidth: By default the mean squared distance between distinct rows of both sides
            together, at least 1e-5 and without gradient.
        unbiased: Leave out each row's kernel with itself. The result can then be negative.

    Returns:
        A scalar; zero if either side has no row, or fewer than two when `unbiased`.
    """
    source, source_mask = kept_rows(source, source_mask)
    target, target_mask = kept_rows(target, target_mask)
    means = _mean_kernels(source, target, source_mask[None], target_mask[None], bandwidth)
    counts = jnp.stack([source_mask.sum(), target_mask.sum()])
    within = jnp.diag(means)
    if unbiased:
        within = (counts * within - KERNELS) / jnp.maximum(counts - 1, 1)
    enough = counts.min() >= (2 if unbiased else 1)
    return jnp.where(enough, within.sum() - 2 * means[0, 1], 0)


def class_aware_discrepancy(
    source: jax.Array,
    source_labels: jax.Array,
    target: jax.Array,
    target_labels: jax.Array,
    source_mask: jax.Array | None = None,
    target_mask: jax.Array | None = None,
    *,
    classes: int,
) -> ClassDiscrepancy:
    """The contrastive domain discrepancy of Kang et al. 2019, for one layer or modality.

        D[c, e] = mmd(source rows of class c, target rows of class e)
        intra = mean of D[c, c]        inter = mean of D[c, e] over c != e

    A class counts if both sides have a row of it; rows of other classes are masked. One bandwidth,
    from all rows that count, serves every pair of classes, so one Gram matrix is enough. The
    authors' code takes a bandwidth per pair and clips each exponent to at least 1e-5.

    Args:
        source: Shape [n, dim].
        source_labels: Integers, shape [n].
        target: Shape [m, dim].
        target_labels: Integers, usually pseudo-labels, shape [m].
        source_mask: True for source rows that count, shape [n]. None keeps all.
        target_mask: The same for the target, shape [m].
        classes: The number of classes; static under `jax.jit`.

    Returns:
        Both means. `intra` is zero if no class counts, and `inter` unless two do.
    """
    source, source_mask = kept_rows(source, source_mask)
    target, target_mask = kept_rows(target, target_mask)
    source_groups = (source_labels == jnp.arange(classes)[:, None]) & source_mask
    target_groups = (target_labels == jnp.arange(classes)[:, None]) & target_mask
    shared = source_groups.any(1) & target_groups.any(1)
    means = _mean_kernels(
        source, target, source_groups & shared[:, None], target_groups & shared[:, None]
    )
    within = jnp.diag(means)
    pairs = within[:classes, None] + within[classes:] - 2 * means[:classes, classes:]
    different = shared[:, None] & shared & ~jnp.eye(classes, dtype=bool)
    return ClassDiscrepancy(
        masked_mean(jnp.diag(pairs), shared), masked_mean(pairs.ravel(), different.ravel())
    )


def class_agnostic_loss(
    source: Sequence[jax.Array],
    target: Sequence[jax.Array],
    source_mask: jax.Array | None = None,
    target_mask: jax.Array | None = None,
) -> jax.Array:
    """MuSACo's class-agnostic alignment, reconstructed: the sum of `mmd` over modalities.

    Args:
        source: Per modality, features of shape [n, dim].
        target: Per modality, features of shape [m, dim] of rows with no confident pseudo-label.
        source_mask: True for source rows that count, shape [n]. None keeps all.
        target_mask: The same for the target, shape [m].

    Returns:
        A scalar; zero if either side has no row.
    """
    terms = [mmd(s, t, source_mask, target_mask) for s, t in zip(source, target, strict=True)]
    return jnp.stack(terms).sum()


def _mean_kernels(
    source: jax.Array,
    target: jax.Array,
    source_groups: jax.Array,
    target_groups: jax.Array,
    bandwidth: jax.Array | float | None = None,
) -> jax.Array:
    """The mean kernel between every two groups, the source's first.

    A side's groups are masks [groups, rows]. Rows in no group have no effect.
    """
    if source.ndim != 2 or source.shape[1:] != target.shape[1:]:
        raise ValueError(
            f"source and target must be [n, dim] and [m, dim], got {source.shape}, {target.shape}"
        )
    groups = jax.scipy.linalg.block_diag(source_groups, target_groups)
    mask = groups.any(0)
    points = jnp.concatenate([source, target])
    points = zero_masked(points - jax.lax.stop_gradient(masked_mean(points, mask)), mask)
    if bandwidth is None:
        # The mean squared distance between distinct points is twice their total variance.
        spread = 2 * jnp.sum(points**2) / jnp.maximum(mask.sum() - 1, 1)
        bandwidth = jax.lax.stop_gradient(jnp.maximum(spread, MIN_BANDWIDTH))
    kernel = multi_gaussian_kernel(squared_distances(points, points), bandwidth)
    weights = groups.astype(points.dtype) / jnp.maximum(groups.sum(1, keepdims=True), 1)
    return jnp.linalg.multi_dot([weights, kernel, weights.T], precision="highest")
