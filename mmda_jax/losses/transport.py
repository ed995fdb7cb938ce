"""A3D2's optimal transport, which matches the columns of two modalities and not their rows."""

import jax
import jax.numpy as jnp
import numpy as np

from mmda_jax.ops.rows import kept_rows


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

    It is a permutation divided by n, which SciPy finds exactly on the host. Costs between unit
    features can differ by only 1e-3, which Sinkhorn's entropy would blur to a uniform plan.
    """
    n = len(costs)
    if costs.shape != (n, n):
        raise ValueError(f"costs must be [n, n], got {costs.shape}")
    # SciPy raises on NaN, which would hide the trainer's own report of a diverged run.
    finite = jnp.nan_to_num(jax.lax.stop_gradient(costs), posinf=0, neginf=0)
    result = jax.ShapeDtypeStruct((n,), jnp.int32)
    columns = jax.pure_callback(_assign, result, finite, vmap_method="sequential")
    return jax.nn.one_hot(columns, n, dtype=costs.dtype) / n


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
    costs = jnp.where(active, costs, 0)  # Equal costs also take the solver no time.
    moved = momentum * plan + (1 - momentum) * optimal_plan(costs)
    plan = jax.lax.stop_gradient(jnp.where(active, moved, plan))
    return jnp.sum(costs * plan), plan


def _assign(costs: np.ndarray) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment  # Slow to import, and few runs need it.

    return linear_sum_assignment(np.asarray(costs))[1].astype(np.int32)
