"""SEAL's terms: separation, decorrelation, augmentation and pseudo-labels."""

import math
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp

from mmda_jax.losses.classification import cross_entropy, entropy
from mmda_jax.ops import ring
from mmda_jax.ops.masked import masked_mean, zero_masked
from mmda_jax.ops.precision import widen


def task_information_loss(
    logits: Sequence[jax.Array], labels: jax.Array, mask: jax.Array | None = None
) -> jax.Array:
    """Eq. 2, summed over modalities. Lowering it raises the bound on each I(U_m; Y).

    Args:
        logits: Each modality's task head on its task part, [rows, classes].
        labels: Class indices, shape [rows].
        mask: True for rows that count, shape [rows] or [rows, modalities]. None keeps all.
    """
    terms = [cross_entropy(one, labels, _of_modality(mask, m)) for m, one in enumerate(logits)]
    return jnp.stack(terms).sum()


def domain_information_loss(
    logits: Sequence[jax.Array], conditions: jax.Array, mask: jax.Array | None = None
) -> jax.Array:
    """Eq. 4, summed over modalities. Lowering it raises the bound on each I(V_m; D_m).

    Args:
        logits: Each modality's domain head on its domain part, [rows, its conditions].
        conditions: Each row's condition per modality, shape [rows, modalities].
        mask: True for rows that count, shape [rows] or [rows, modalities]. None keeps all.
    """
    terms = [
        cross_entropy(one, conditions[:, m], _of_modality(mask, m)) for m, one in enumerate(logits)
    ]
    return jnp.stack(terms).sum()


def _of_modality(mask: jax.Array | None, m: int) -> jax.Array | None:
    return mask if mask is None or mask.ndim == 1 else mask[:, m]


def decorrelation_loss(
    features: jax.Array,
    mask: jax.Array | None = None,
    *,
    reduction: Literal["mean", "sum"] = "mean",
    eps: float = 1e-8,
) -> jax.Array:
    """Squared Pearson correlations between distinct dimensions: one modality's term of Eq. 6.

    Args:
        features: Shape [rows, dim].
        mask: True for rows that count, shape [rows]. None keeps all.
        reduction: "sum" is Eq. 6 as printed; "mean" divides it by dim squared.
        eps: Added to each variance, so that a constant dimension adds zero.

    Returns:
        A scalar; zero when fewer than two rows count.
    """
    if features.ndim != 2:
        raise ValueError(f"features must be [rows, dim], got {features.shape}")
    rows, dim = features.shape
    divisor = {"mean": dim**2, "sum": 1}[reduction]
    features = zero_masked(widen(features), mask)
    centred = zero_masked(features - masked_mean(features, mask), mask)
    squares = jnp.square(centred).sum(0)
    norms = squares + eps * (rows if mask is None else jnp.maximum(mask.sum(), 1))
    unit = centred * jax.lax.rsqrt(norms)
    # Both Gram matrices have the same Frobenius norm, so take the smaller.
    gram = unit @ unit.T if rows < dim else unit.T @ unit
    return (jnp.square(gram).sum() - jnp.square(squares / norms).sum()) / divisor


def draw_domain_features(
    key: jax.Array, banks: Sequence[ring.Rings], rows: int
) -> tuple[list[jax.Array], jax.Array]:
    """For each row, draws a target domain and then each modality's entry from that domain's bank.

    Every F-target and U-target is equally likely, as in Eq. 7.

    Returns:
        Each modality's domain parts [rows, dim], and True for the rows that met no empty bank.
    """
    sizes = [len(bank.filled) for bank in banks]
    uniform = jax.random.uniform(key, (len(banks) + 1, rows))
    domain = 1 + (uniform[-1] * (math.prod(sizes) - 1)).astype(jnp.int32)
    conditions = jnp.unravel_index(domain, sizes)
    drawn = [ring.sample(bank, conditions[m], uniform[m]) for m, bank in enumerate(banks)]
    return [parts for parts, _ in drawn], jnp.stack([filled for _, filled in drawn]).all(0)


def augment(task_parts: Sequence[jax.Array], domain_parts: Sequence[jax.Array]) -> jax.Array:
    """The fused head's input [u_1; v_1; ...; u_M; v_M] for Eq. 7. Only u gets a gradient."""
    pairs = zip(task_parts, jax.lax.stop_gradient(domain_parts), strict=True)
    return jnp.concatenate([part for pair in pairs for part in pair], -1)


def pseudo_labels(
    unimodal_logits: jax.Array, shifted: jax.Array, present: jax.Array | None = None
) -> jax.Array:
    """Eq. 9: the mean prediction of each row's unshifted modalities, without a gradient.

    Args:
        unimodal_logits: Shape [modalities, rows, classes].
        shifted: The index of each row's shifted modality, shape [rows].
        present: False where a row lacks a modality, shape [rows, modalities].
    """
    teaches = jnp.arange(len(unimodal_logits)) != shifted[:, None]
    teaches = teaches if present is None else teaches & present
    # Python's `sum` fuses with its terms, where a reduction over so short an axis would not.
    total = sum(zero_masked(jax.nn.softmax(widen(unimodal_logits)), teaches.T))
    return jax.lax.stop_gradient(total / jnp.maximum(teaches.sum(1, keepdims=True), 1))


def pseudo_label_weights(probabilities: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """Eq. 10: the softmax over rows of minus each pseudo-label's entropy. Masked rows get zero."""
    return jax.nn.softmax(-entropy(zero_masked(probabilities, mask)), where=mask)


def pseudo_label_loss(
    unimodal_logits: jax.Array,
    fused_logits: jax.Array,
    shifted: jax.Array,
    mask: jax.Array | None = None,
) -> jax.Array:
    """Eq. 11: the unshifted modalities teach the shifted one and the fused head.

    Args:
        unimodal_logits: Shape [modalities, rows, classes], for F-target rows.
        fused_logits: Shape [rows, classes].
        shifted: The index of each row's shifted modality, shape [rows].
        mask: True for rows that count, shape [rows]. With shape [rows, modalities], a row counts
            if it has its shifted modality and another. None keeps all.
    """
    present = None
    if mask is not None and mask.ndim == 2:
        present, mask = mask, mask[jnp.arange(len(mask)), shifted] & (mask.sum(1) > 1)
    unimodal = jax.vmap(zero_masked, (0, None))(widen(unimodal_logits), mask)
    targets = pseudo_labels(unimodal, shifted, present)
    student = sum(zero_masked(unimodal, jnp.arange(len(unimodal))[:, None] == shifted))
    fused = zero_masked(widen(fused_logits), mask)
    log_p = jax.nn.log_softmax(student) + jax.nn.log_softmax(fused)
    return -pseudo_label_weights(targets, mask) @ (targets * log_p).sum(-1)
