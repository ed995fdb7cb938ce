import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mmda_jax import losses
from mmda_jax.ops import ring
from tests import references

summed = jax.jit(jax.value_and_grad(partial(losses.decorrelation_loss, reduction="sum")))
pseudo_label = jax.jit(jax.value_and_grad(losses.pseudo_label_loss, (0, 1)))


def test_information_losses_at_zero_logits():
    labels, conditions = jnp.array([0, 3]), jnp.array([[0, 1], [2, 0]])
    task = jax.jit(jax.value_and_grad(losses.task_information_loss))
    value, gradients = task([jnp.zeros((2, 4))] * 3, labels)
    assert value == pytest.approx(3 * math.log(4))
    assert_allclose(gradients[2], (1 / 4 - np.eye(4)[labels]) / 2)
    domain = jax.jit(jax.value_and_grad(losses.domain_information_loss))
    value, gradients = domain([jnp.zeros((2, 3)), jnp.zeros((2, 2))], conditions)
    assert value == pytest.approx(math.log(3) + math.log(2))
    assert_allclose(gradients[1], [[0.25, -0.25], [-0.25, 0.25]])


@pytest.mark.parametrize(("reduction", "name"), [("sum", "sum"), ("mean", "mean_all_entries")])
def test_decorrelation_matches_the_reference(reduction, name):
    reference = references.load("seal_decorrelation")
    loss = partial(losses.decorrelation_loss, reduction=reduction, eps=0)
    with jax.enable_x64():
        value, gradient = jax.jit(jax.value_and_grad(loss))(reference["inputs"]["z"])
        assert_allclose(value, reference["outputs"][name], atol=1e-9)
        assert_allclose(gradient, reference["gradients"][name]["z"], atol=1e-9)


def test_decorrelation_of_more_columns_than_rows_matches_numpy():
    def expected(z):
        return (np.corrcoef(z.T) ** 2).sum() - z.shape[1]

    z = np.random.default_rng(0).normal(size=(4, 9))
    steps = 1e-6 * np.eye(z.size).reshape(-1, *z.shape)
    value, gradient = summed(z)
    assert value == pytest.approx(expected(z), rel=1e-5)
    slopes = [(expected(z + step) - expected(z - step)) / 2e-6 for step in steps]
    assert_allclose(gradient.ravel(), slopes, atol=1e-4)


def test_decorrelation_closed_forms():
    rescaled_copies = jnp.array([[1.0], [2.0], [4.0]]) * jnp.array([1, -2, 30, 4]) + jnp.arange(4)
    assert summed(rescaled_copies)[0] == pytest.approx(4 * 3, rel=1e-5)
    assert losses.decorrelation_loss(rescaled_copies) == pytest.approx(1 - 1 / 4, rel=1e-5)
    orthogonal = jnp.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert summed(orthogonal)[0] == pytest.approx(0, abs=1e-6)


def test_decorrelation_ignores_a_constant_column_and_a_masked_row():
    z = jnp.array([[1.0, 1, 7], [2, 3, 7], [3, 2, 7], [jnp.nan] * 3])  # r = 1/2
    value, gradient = summed(z, jnp.arange(4) < 3)
    assert value == pytest.approx(0.5, rel=1e-5)
    assert_allclose(gradient[:3, :2], summed(z[:3, :2])[1], atol=1e-6)
    assert not gradient[3].any()
    assert np.abs(gradient[:, 2]).max() < 1e-4
    for rows in (0, 1):
        value, gradient = summed(z, jnp.arange(4) < rows)
        assert value == 0
        assert jnp.isfinite(gradient).all()


def numbered_bank(conditions, filled):
    """Each of the first `filled` conditions holds one entry: its own index."""
    index = jnp.arange(filled)
    return ring.push(ring.empty_rings(conditions, 4, 1), index[:, None].astype(float), index)


def test_draws_cover_every_target_domain_evenly_and_never_the_source():
    draw = jax.jit(partial(losses.draw_domain_features, rows=50_000))
    parts, filled = draw(jax.random.key(0), [numbered_bank(3, 3), numbered_bank(2, 2)])
    domain = np.asarray(2 * parts[0] + parts[1], int).ravel()
    assert filled.all()
    assert np.count_nonzero(domain == 0) == 0
    assert_allclose(np.bincount(domain)[1:] / 50_000, 1 / 5, atol=0.01)
    _, filled = draw(jax.random.key(0), [numbered_bank(3, 2), numbered_bank(2, 2)])
    assert filled.mean() == pytest.approx(3 / 5, abs=0.01)


def test_augmenting_interleaves_and_trains_only_the_task_parts():
    u, v = [jnp.array([[1.0]]), jnp.array([[3.0]])], [jnp.array([[2.0]]), jnp.array([[4.0]])]
    assert losses.augment(u, v).tolist() == [[1, 2, 3, 4]]
    by_u, by_v = jax.grad(lambda u, v: losses.augment(u, v).sum(), (0, 1))(u, v)
    assert (np.ravel(by_u).tolist(), np.ravel(by_v).tolist()) == ([1, 1], [0, 0])


def test_pseudo_labels_match_the_reference():
    reference = references.load("seal_pseudo_label")
    inputs, outputs = reference["inputs"], reference["outputs"]
    unimodal, shifted = inputs["unimodal_logits"], inputs["shifted_modality"]
    with jax.enable_x64():
        labels = jax.jit(losses.pseudo_labels)(unimodal, shifted)
        assert_allclose(labels, outputs["pseudo_labels"], atol=1e-9)
        weights = jax.jit(losses.pseudo_label_weights)(labels)
        assert_allclose(weights, outputs["sample_weights"], atol=1e-9)
        value, gradients = pseudo_label(unimodal, inputs["fused_logits"], shifted)
        assert_allclose(value, outputs["loss"], atol=1e-9)
        for gradient, name in zip(gradients, ("unimodal_logits", "fused_logits"), strict=True):
            assert_allclose(gradient, reference["gradients"]["loss"][name], atol=1e-9)


def test_a_sure_pseudo_label_outweighs_a_uniform_one_by_the_number_of_classes():
    weights = losses.pseudo_label_weights(jnp.array([[1.0, 0, 0, 0], [0.25] * 4]))
    assert_allclose(weights, [4 / 5, 1 / 5], rtol=1e-6)


def test_pseudo_label_loss_at_zero_logits():
    value, _ = pseudo_label(jnp.zeros((3, 5, 4)), jnp.zeros((5, 4)), jnp.arange(5) % 3)
    assert value == pytest.approx(2 * math.log(4))


def test_teachers_and_masked_rows_get_no_gradient():
    rng, shifted = np.random.default_rng(0), jnp.array([0, 1, 1])
    unimodal, fused = rng.normal(size=(2, 3, 4)), rng.normal(size=(3, 4))
    unimodal[:, 2] = fused[2] = np.nan
    value, (by_unimodal, by_fused) = pseudo_label(unimodal, fused, shifted, jnp.arange(3) < 2)
    assert value == pytest.approx(pseudo_label(unimodal[:, :2], fused[:2], shifted[:2])[0])
    assert by_unimodal.any(-1).tolist() == [[True, False, False], [False, True, False]]
    assert by_fused.any(-1).tolist() == [True, True, False]
    value, gradients = pseudo_label(unimodal, fused, shifted, jnp.zeros(3, bool))
    assert value == 0
    assert not any(gradient.any() for gradient in gradients)


def test_extreme_logits_stay_finite():
    unimodal = 1e4 * jnp.array([[[1.0, -1]], [[-1, 1]]])
    value, gradients = pseudo_label(unimodal, unimodal[0], jnp.array([0]))
    assert value == pytest.approx(4e4)
    assert all(jnp.isfinite(gradient).all() for gradient in gradients)
