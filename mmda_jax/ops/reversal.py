"""Gradient reversal and the ramp of its strength (Ganin et al. 2016)."""

import jax
import jax.numpy as jnp


def reverse_gradient(x: jax.Array, strength: jax.Array | float) -> jax.Array:
    """`x` going forward; going back, the gradient is multiplied by `-strength`."""
    fixed = jax.lax.stop_gradient(x)
    return fixed - strength * (x - fixed)


def ramp(progress: jax.Array | float) -> jax.Array:
    """`2 / (1 + exp(-10 progress)) - 1`, which rises from 0 to nearly 1 over a stage."""
    return jnp.tanh(5 * progress)
