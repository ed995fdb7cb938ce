"""The first step of most losses: make an optional row mask explicit and apply it."""

import jax
import jax.numpy as jnp

from mmda_jax.ops.masked import zero_masked
from mmda_jax.ops.precision import widen


def kept_rows(x: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """`x` in at least float32 with masked rows zeroed, and the mask, all True if it was None."""
    if mask is None:
        return widen(x), jnp.ones(len(x), bool)
    if mask.shape != x.shape[:1]:
        raise ValueError(f"mask must be [rows] for an array of shape {x.shape}, got {mask.shape}")
    mask = jnp.asarray(mask, bool)
    return zero_masked(widen(x), mask), mask
