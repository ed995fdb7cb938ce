"""The precision in which losses are computed."""

import jax
import jax.numpy as jnp


def widen(x: jax.Array) -> jax.Array:
    """`x` in at least float32, so that half-precision models still get full-precision losses."""
    return jnp.asarray(x, jnp.promote_types(jnp.result_type(x), jnp.float32))
