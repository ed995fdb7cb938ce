"""What domain critics are trained on: DANN, CDAN, DALN and f-DD.

None of these reverses a gradient. Pass the critic's input through `ops.reversal.reverse_gradient`.
"""

import math

import jax
import jax.numpy as jnp

from mmda_jax.losses.classification import entropy
from mmda_jax.ops.masked import masked_mean
from mmda_jax.ops.precision import widen
from mmda_jax.ops.rows import kept_rows

DIVERGENCES = ("kl", "chi2")


def domain_adversarial_loss(
    source: jax.Array,
    target: jax.Array,
    source_mask: jax.Array | None = None,
    target_mask: jax.Array | None = None,
) -> jax.Array:
    """DANN's loss (Ganin et al. 2016): `(BCE(source, 1) + BCE(target, 0)) / 2`.

    Args:
        source: The discriminator's logit for each source row, shape [n].
        target: The same for the target, shape [m].
        source_mask: True for source rows that count, shape [n]. None keeps all.
        target_mask: The same for the target, shape [m].

    Returns:
        A scalar; zero if either side has no row.
    """
    source, source_mask = kept_rows(source, source_mask)
    target, target_mask = kept_rows(target, target_mask)
    total = masked_mean(jax.nn.softplus(-source), source_mask)
    total += masked_mean(jax.nn.softplus(target), target_mask)
    return jnp.where(source_mask.any() & target_mask.any(), total / 2, 0)


def pooled_adversarial_loss(
    source: jax.Array, target: jax.Array, weights: jax.Array | float = 1.0
) -> jax.Array:
    """CDAN's loss (Long et al. 2018): the mean of `weights * BCE` over both sides' rows together.

    Args:
        source: The discriminator's logit for each source row, shape [n].
        target: The same for the target, shape [m].
        weights: Shape [n + m], the source's first; see `entropy_weights`.
    """
    return jnp.mean(weights * jax.nn.softplus(widen(jnp.concatenate([-source, target]))))


def entropy_weights(probabilities: jax.Array) -> jax.Array:
    """`1 + exp(-entropy)` for each row of [rows, classes], scaled to mean 1 and without gradient.

    Transfer-Learning-Library adds 1e-5 inside the entropy's logarithm; this does not.
    """
    weights = 1 + jnp.exp(-entropy(jax.lax.stop_gradient(probabilities)))
    return weights / weights.mean()


def multilinear_map(features: jax.Array, probabilities: jax.Array) -> jax.Array:
    """Each row's outer product, flattened to [rows, classes * dim] with one block per class."""
    return (probabilities[:, :, None] * features[:, None]).reshape(len(features), -1)


def nuclear_discrepancy(source_logits: jax.Array, target_logits: jax.Array) -> jax.Array:
    """DALN's discrepancy (Chen et al. 2022): `(|P_source|_* - |P_target|_*) / rows`.

    P is the softmax of logits [rows, classes], and `|P|_*` the sum of its singular values. The
    gradient is finite at any rank, but unique only at full rank.
    """
    if source_logits.shape != target_logits.shape:
        raise ValueError(
            f"both sides must have one shape, got {source_logits.shape}, {target_logits.shape}"
        )
    probabilities = jax.nn.softmax(widen(jnp.stack([source_logits, target_logits])))
    source, target = jnp.linalg.svd(probabilities, compute_uv=False).sum(-1)
    return (source - target) / len(source_logits)


def predicted_class_scores(auxiliary_logits: jax.Array, logits: jax.Array) -> jax.Array:
    """f-DD's witness: each row's auxiliary logit at the class that `logits` predict; [rows]."""
    return jnp.take_along_axis(auxiliary_logits, logits.argmax(-1, keepdims=True), -1)[:, 0]


def f_discrepancy(source: jax.Array, target: jax.Array, *, divergence: str = "kl") -> jax.Array:
    """f-DD's lower bound on a divergence between two domains (Wang and Mao 2024).

        kl:    mean(source) - log mean exp(target)
        chi2:  mean(source) - mean(target) - var(target) / 4

    Args:
        source: A critic's score for each source row, shape [n].
        target: The same for the target, shape [m]. Its variance divides by m.
        divergence: "kl" or "chi2"; static. Swap the sides for the reverse divergence.
    """
    if divergence not in DIVERGENCES:
        raise ValueError(f"divergence must be one of {DIVERGENCES}, got {divergence!r}")
    source, target = widen(source), widen(target)
    if divergence == "kl":
        return source.mean() - jax.nn.logsumexp(target) + math.log(len(target))
    return source.mean() - target.mean() - target.var() / 4
