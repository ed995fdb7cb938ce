"""Lengths and moments whose gradients stay finite at zero."""

import jax
import jax.numpy as jnp

from mmda_jax.ops.masked import masked_mean, zero_masked
from mmda_jax.ops.precision import widen


def l2_normalise(x: jax.Array) -> jax.Array:
    """`x / sqrt(sum(x^2) + 1e-12)` along the last axis. A plain norm has a NaN gradient at 0."""
    x = widen(x)
    return x * jax.lax.rsqrt(jnp.sum(x**2, -1, keepdims=True) + 1e-12)


def moments(x: jax.Array, mask: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
    """The mean and variance over the rows that count, dividing by their number; zeros if none."""
    x = zero_masked(widen(x), mask)
    mean = masked_mean(x, mask)
    return mean, masked_mean((x - mean) ** 2, mask)
