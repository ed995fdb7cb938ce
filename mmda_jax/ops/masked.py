"""Reductions in which masked entries reach neither the value nor the gradient."""

import jax
import jax.numpy as jnp


def zero_masked(x: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`x` with zeros where `mask`, which covers its leading axes, is False.

    Selects rather than multiplies, because NaN times zero is NaN.
    """
    if mask is None:
        return x
    return jnp.where(mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)), x, 0)


def masked_mean(x: jax.Array, mask: jax.Array | None, axis: int = 0) -> jax.Array:
    """The mean along `axis` of the entries that count; zero if none does.

    `mask` covers the axes of `x` up to and including `axis`. None keeps all.
    """
    if mask is None:
        return x.mean(axis)
    total = zero_masked(x, mask).sum(axis)
    count = jnp.maximum(mask.sum(axis), 1)
    return total / count.reshape(count.shape + (1,) * (total.ndim - count.ndim))


def length_mask(lengths: jax.Array | None, steps: int) -> jax.Array | None:
    """True at each row's real time steps, shape [rows, steps]. None if nothing is padded."""
    return None if lengths is None else jnp.arange(steps) < lengths[:, None]
