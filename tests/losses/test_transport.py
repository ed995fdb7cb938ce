from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mmda_jax import losses
from mmda_jax.ops.normalise import l2_normalise
from tests.losses.checks import normal

ANCHOR = jnp.eye(4)
DRIFTING = jnp.roll(ANCHOR, 1, axis=1)


def test_shifted_columns_are_matched_by_the_shift():
    costs = losses.column_costs(ANCHOR, DRIFTING)
    plan = losses.optimal_plan(costs)
    np.testing.assert_allclose(plan, DRIFTING / 4, atol=1e-7)
    assert (costs * plan).sum() == pytest.approx(0.75)


def test_the_plan_is_the_best_permutation_even_when_costs_barely_differ():
    costs = 1 + 1e-3 * normal(5, 5)
    best = min(permutations(range(5)), key=lambda order: costs[range(5), order].sum())
    assert tuple(jax.jit(losses.optimal_plan)(costs).argmax(1)) == best


@pytest.mark.parametrize("rows", [1, 3, 24])
def test_the_plan_is_feasible_and_nearly_as_cheap_as_scipys_exact_one(rows):
    costs = losses.column_costs(*l2_normalise(normal(2, rows, 256)))
    plan, costs = np.float64(jax.jit(losses.optimal_plan)(costs)), np.float64(costs) - 1
    np.testing.assert_allclose([plan.sum(0), plan.sum(1)], 1 / 256, rtol=1e-5)
    best, uniform = costs[linear_sum_assignment(costs)].mean(), costs.mean()
    assert 0.98 < (uniform - (costs * plan).sum()) / (uniform - best) < 1.001


def test_the_first_step_moves_the_plan_a_twentieth_and_only_the_drifting_side():
    def loss(anchor, drifting):
        return losses.transport_loss(losses.column_costs(anchor, drifting), jnp.eye(4) / 4)

    (value, plan), gradients = jax.value_and_grad(loss, (0, 1), has_aux=True)(ANCHOR, DRIFTING)
    assert value == pytest.approx(0.9875)
    np.testing.assert_allclose([plan.sum(0), plan.sum(1)], 0.25, rtol=1e-6)
    assert not gradients[0].any()
    np.testing.assert_allclose(gradients[1], -plan / 4, atol=1e-7)


def test_an_inactive_term_is_zero_and_keeps_its_plan():
    value, plan = losses.transport_loss(normal(4, 4), DRIFTING / 4, False)
    assert value == 0
    np.testing.assert_array_equal(plan, DRIFTING / 4)


def test_masked_rows_cost_nothing_and_a_diverged_cost_stays_visible():
    padded = [jnp.vstack([x, jnp.full(4, jnp.nan)]) for x in (ANCHOR, DRIFTING)]
    np.testing.assert_allclose(losses.column_costs(*padded, jnp.arange(5) < 4), 1 - DRIFTING / 4)
    assert np.isnan(losses.transport_loss(losses.column_costs(*padded), ANCHOR / 4)[0])
