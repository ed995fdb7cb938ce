"""A matrix product that spends no work on padding, with shapes that do not depend on it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_SIZES = 8  # The product runs on the fewest eighths of the rows that hold all real ones.
Move = Callable[[jax.Array], jax.Array]


@jax.custom_vjp
@jax.jit  # So that equal layers are traced once.
def unpadded_product(x: jax.Array, kernel: jax.Array, real: jax.Array) -> jax.Array:
    """`x @ kernel` in the rows where `real` is True, and zeros in the others."""
    return _on_real_rows(real, lambda pack, unpack: unpack(pack(x) @ kernel))


def _forward(*arguments: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return unpadded_product(*arguments), arguments


@jax.jit
def _backward(arguments: tuple[jax.Array, ...], g: jax.Array) -> tuple[Any, ...]:
    x, kernel, real = arguments
    return _on_real_rows(
        real, lambda pack, unpack: (unpack(pack(g) @ kernel.T), pack(x).T @ pack(g), None)
    )


unpadded_product.defvjp(_forward, _backward)


def _on_real_rows(real: jax.Array, work: Callable[[Move, Move], Any]) -> Any:
    rows, place = len(real), jnp.cumsum(real) - 1
    (origin,) = jnp.nonzero(real, size=rows, fill_value=rows)

    def gather(index: jax.Array) -> Move:
        return lambda x: x.at[index].get(mode="fill", fill_value=0)

    def branch(size: int) -> Callable[[], Any]:
        return lambda: work(gather(origin[:size]), gather(jnp.where(real, place, rows)))

    unit = -(-rows // _SIZES)
    return jax.lax.switch(place[-1] // unit, [branch(n + unit) for n in range(0, rows, unit)])
