"""Cross-entropy, entropy, and the bound on mutual information that they make up."""

import jax
import jax.numpy as jnp

from mmda_jax.ops.masked import masked_mean, zero_masked
from mmda_jax.ops.precision import widen


def cross_entropy(logits: jax.Array, labels: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The mean of -log softmax(logits)[label] over the rows that count; zero if none does.

    Args:
        logits: Shape [rows, classes].
        labels: Class indices, shape [rows].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    logits = zero_masked(widen(logits), mask)
    chosen = labels[..., None] == jnp.arange(logits.shape[-1])
    losses = jax.nn.logsumexp(logits, -1) - zero_masked(logits, chosen).sum(-1)
    return masked_mean(zero_masked(losses, (labels >= 0) & (labels < logits.shape[-1])), mask)


def entropy(probabilities: jax.Array) -> jax.Array:
    """The entropy over the last axis, in nats. A zero adds nothing to value or gradient."""
    p = widen(probabilities)
    return -jnp.sum(p * jnp.log(jnp.where(p > 0, p, 1)), -1)


def barber_agakov_bound(
    logits: jax.Array, labels: jax.Array, mask: jax.Array | None = None
) -> jax.Array:
    """H(label) - cross-entropy: a lower bound on I(features; label). SEAL Eqs. 1 and 3.

    H comes from the label counts. The arguments are those of `cross_entropy`.
    """
    shares = masked_mean(jax.nn.one_hot(labels, logits.shape[-1], dtype=widen(logits).dtype), mask)
    return entropy(shares) - cross_entropy(logits, labels, mask)
