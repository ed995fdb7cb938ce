"""Fixed-size ring buffers, one per condition, as pure functions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Rings(NamedTuple):
    """Entries [conditions, capacity, dim], with each ring's next slot and number of entries."""

    entries: jax.Array
    cursor: jax.Array
    filled: jax.Array


def empty_rings(conditions: int, capacity: int, dim: int) -> Rings:
    """Rings that hold nothing yet."""
    return Rings(
        jnp.zeros((conditions, capacity, dim), jnp.float32),
        jnp.zeros(conditions, jnp.int32),
        jnp.zeros(conditions, jnp.int32),
    )


def push(rings: Rings, x: jax.Array, condition: jax.Array, mask: jax.Array | None = None) -> Rings:
    """Appends each row of `x` [rows, dim] to the ring of its condition; the oldest drop out.

    Masked rows are not written, and no gradient passes.
    """
    conditions, capacity, _ = rings.entries.shape
    member = condition[:, None] == jnp.arange(conditions)
    if mask is not None:
        member &= mask[:, None]
    added = member.sum(0, dtype=jnp.int32)
    rank = jnp.sum(jnp.cumsum(member, 0) * member, 1) - 1
    # Rows that this same push would overwrite are dropped, so that no slot is written twice.
    kept = (rank >= 0) & (rank >= added[condition] - capacity)
    slot = jnp.where(kept, (rings.cursor[condition] + rank) % capacity, capacity)
    x = jax.lax.stop_gradient(x).astype(rings.entries.dtype)
    return Rings(
        rings.entries.at[condition, slot].set(x, mode="drop"),
        (rings.cursor + added) % capacity,
        jnp.minimum(rings.filled + added, capacity),
    )


def sample(rings: Rings, condition: jax.Array, uniform: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One filled slot per row, chosen by `uniform` in [0, 1), and whether the ring had any."""
    count = rings.filled[condition]
    slot = (uniform * count).astype(jnp.int32)
    return rings.entries[condition, slot], count > 0
