import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mmda_jax.losses import barber_agakov_bound, cross_entropy, entropy

LOGITS = jnp.log(jnp.array([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]))
LABELS = jnp.array([0, 1])


def test_cross_entropy_and_its_gradient_match_closed_forms():
    value, gradient = jax.jit(jax.value_and_grad(cross_entropy))(LOGITS, LABELS)
    assert value == pytest.approx(-(math.log(0.5) + math.log(0.1)) / 2)
    np.testing.assert_allclose(gradient, (np.exp(LOGITS) - np.eye(3)[LABELS]) / 2, atol=1e-7)


def test_a_masked_row_reaches_neither_value_nor_gradient():
    logits = LOGITS.at[1].set(jnp.nan)
    value, gradient = jax.jit(jax.value_and_grad(cross_entropy))(logits, LABELS, jnp.arange(2) < 1)
    assert value == pytest.approx(math.log(2))
    np.testing.assert_allclose(gradient, [[-0.5, 0.25, 0.25], [0, 0, 0]], atol=1e-7)


def test_half_precision_logits_give_a_float32_loss():
    assert cross_entropy(LOGITS.astype(jnp.bfloat16), LABELS).dtype == jnp.float32


def test_entropy_of_a_zero_probability_is_finite():
    value, gradient = jax.jit(jax.value_and_grad(entropy))(jnp.array([0.5, 0.5, 0.0]))
    assert value == pytest.approx(math.log(2))
    np.testing.assert_allclose(gradient, [math.log(2) - 1, math.log(2) - 1, 0], atol=1e-7)


def test_the_bound_is_tight_for_the_true_posterior_and_lower_for_another():
    # x ~ N(2y - 1, 1) has the exact logit 2x, and I(x; y) = 0.3368 by quadrature.
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100_000)
    x = rng.normal(2 * y - 1)
    bound = jax.jit(barber_agakov_bound)
    assert bound(np.stack([0 * x, 2 * x], 1), y) == pytest.approx(0.3368, abs=0.006)
    assert bound(np.stack([0 * x, 6 * x], 1), y) < 0.2
