"""Log-domain reductions over the entries that a mask keeps, along the last axis."""

import jax
import jax.numpy as jnp


def log_mean_exp(x: jax.Array, mask: jax.Array) -> jax.Array:
    """`log(mean(exp(x)))` without overflow; zero if nothing counts. `mask` broadcasts to `x`."""
    count = mask.sum(-1).astype(x.dtype)
    total = jax.nn.logsumexp(_sink(x, mask), -1)
    return jnp.where(count > 0, total - jnp.log(jnp.maximum(count, 1)), 0)


def masked_log_softmax(x: jax.Array, mask: jax.Array) -> jax.Array:
    """The log-softmax over the entries that count, and zero at the others."""
    return jnp.where(mask, jax.nn.log_softmax(_sink(x, mask)), 0)


def _sink(x: jax.Array, mask: jax.Array) -> jax.Array:
    # Finite, because a row of -inf has a NaN softmax and so a NaN gradient.
    return jnp.where(mask, x, jnp.finfo(x.dtype).min / 2)
