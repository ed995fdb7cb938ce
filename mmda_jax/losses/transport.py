"""A3D2's optimal transport, which matches the columns of two modalities and not their rows."""

import jax
import jax.numpy as jnp

from mmda_jax.ops.precision import widen
from mmda_jax.ops.rows import kept_rows

HALVINGS, SWEEPS, TINY = 8, 20, 1e-20


def column_costs(
    anchor: jax.Array, drifting: jax.Array, mask: jax.Array | None = None
) -> jax.Array:
    """`1 - anchor^T drifting / rows`, shape [n, n]. The anchor gets no gradient.

    Args:
        anchor: Shape [rows, n].
        drifting: The same rows in another modality, shape [rows, n].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    anchor, mask = kept_rows(jax.lax.stop_gradient(anchor), mask)
    products = jnp.matmul(anchor.T, kept_rows(drifting, mask)[0], precision="highest")
    return 1 - products / jnp.maximum(mask.sum(), 1)


def optimal_plan(costs: jax.Array) -> jax.Array:
    """The cheapest plan whose rows and columns all sum to 1 / n, for costs [n, n]; no gradient.

    Sinkhorn's algorithm approaches it, with an entropy weight that starts at the costs' own
    spread and halves `HALVINGS` times. A fixed weight would blur costs that differ by 1e-3, and
    an exact solver in a host callback can deadlock on a machine with one core.
    """
    n = len(costs)
    if costs.shape != (n, n):
        raise ValueError(f"costs must be [n, n], got {costs.shape}")
    # A constant per row or column changes no plan's rank.
    costs = widen(jax.lax.stop_gradient(costs))
    costs -= costs.min(1, keepdims=True)
    costs -= costs.min(0)
    plan = jnp.exp(-costs / jnp.maximum(costs.std(), TINY))
    # Squaring a Sinkhorn plan and balancing it again halves its entropy weight.
    plan = jax.lax.fori_loop(0, HALVINGS, lambda _, p: _balance(p**2 + TINY), _balance(plan + TINY))
    # The columns sum to 1. Trim the rows that exceed it, and spread what was cut over the rest.
    plan /= jnp.maximum(plan.sum(1, keepdims=True), 1)
    rows, columns = (jax.nn.relu(1 - plan.sum(axis)) for axis in (1, 0))
    return (plan + jnp.outer(rows, columns) / (rows.sum() + TINY)) / n


def transport_loss(
    costs: jax.Array, plan: jax.Array, active: jax.Array | bool = True, *, momentum: float = 0.95
) -> tuple[jax.Array, jax.Array]:
    """Moves `plan` towards the optimal one, and returns its cost and the moved plan.

    Args:
        costs: Shape [n, n]; see `column_costs`.
        plan: The last call's plan; at first the identity divided by n.
        active: False gives zero and leaves the plan as it is.
        momentum: The share of the old plan that stays.
    """
    costs = jnp.where(active, costs, 0)
    moved = momentum * plan + (1 - momentum) * optimal_plan(costs)
    plan = jax.lax.stop_gradient(jnp.where(active, moved, plan))
    return jnp.sum(costs * plan), plan


def _balance(kernel: jax.Array) -> jax.Array:
    """Scales rows and columns in turn towards sums of 1, the columns last."""

    def sweep(_: int, scales: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        rows = 1 / jnp.matmul(kernel, scales[1], precision="highest")
        return rows, 1 / jnp.matmul(rows, kernel, precision="highest")

    rows, columns = jax.lax.fori_loop(0, SWEEPS, sweep, (jnp.ones_like(kernel[0]),) * 2)
    return rows[:, None] * kernel * columns
