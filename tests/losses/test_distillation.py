import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mmda_jax import losses
from tests.losses.checks import normal


def test_a_sure_teacher_is_ln_2_from_an_unsure_student_and_learns_nothing():
    divergence = jax.value_and_grad(losses.teacher_divergence, (0, 1))
    value, (_, student) = divergence(jnp.array([1e4, -1e4]), jnp.zeros(2))
    assert value == pytest.approx(math.log(2))
    np.testing.assert_allclose(student, [-0.5, 0.5])
    assert not divergence(jnp.array([1.0, 0]), jnp.zeros(2))[1][0].any()


def test_mixup_cross_entropy_weighs_both_labels():
    logits, share = jnp.log(jnp.array([[0.25, 0.75]])), jnp.array([0.1])
    loss = losses.mixup_cross_entropy(logits, jnp.array([0]), jnp.array([1]), share)
    assert loss == pytest.approx(-0.1 * math.log(0.25) - 0.9 * math.log(0.75))


def test_restyled_rows_take_the_other_domains_moments():
    domain = np.array([0] * 5 + [1] * 4 + [2, 1])
    x = normal(11, 3) * (1 + domain[:, None]) + 4 * domain[:, None]
    x[-1] = np.nan
    styled = np.asarray(losses.restyle(x, domain, np.arange(11) < 10, domains=4))
    np.testing.assert_allclose(styled[0, :5], x[:5], atol=1e-5)
    np.testing.assert_allclose(styled[1, :5].mean(0), x[5:9].mean(0), atol=1e-5)
    np.testing.assert_allclose(styled[1, :5].std(0), x[5:9].std(0), rtol=1e-3)
    # Domain 2 has one row and domain 3 none, so neither has a style.
    np.testing.assert_allclose(styled[2:, :10], [x[:10]] * 2)
    np.testing.assert_allclose(styled[:, 9], [x[9]] * 4)
    assert not styled[:, -1].any()
