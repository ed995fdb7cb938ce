import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mmda_jax import losses
from mmda_jax.ops.reversal import reverse_gradient
from tests import references
from tests.losses.checks import assert_matches, dense, normal, tap, two_layers

SIDES = ("source", "target")


def both(arrays, name):
    return jnp.concatenate([arrays[f"{side}_{name}"] for side in SIDES])


def test_dann_matches_the_reference():
    reference = references.load("dann")

    def loss(a):
        z = reverse_gradient(both(a, "features"), reference["parameters"]["grl_coeff"])
        guesses = tap(a, "domain_logits", two_layers(a, z)[:, 0])
        return losses.domain_adversarial_loss(guesses[:5], guesses[5:])

    assert_matches(reference, "loss", loss)


def test_a_discriminator_that_cannot_tell_loses_ln_2():
    assert losses.domain_adversarial_loss(jnp.zeros(3), jnp.zeros(5)) == pytest.approx(math.log(2))


def test_the_domain_loss_drops_masked_rows_and_needs_both_sides():
    source, target = normal(4), np.array([0.5, np.nan], np.float32)
    loss = jax.value_and_grad(losses.domain_adversarial_loss, 1)
    value, gradient = loss(source, target, None, np.array([True, False]))
    assert value == pytest.approx(losses.domain_adversarial_loss(source, target[:1]))
    np.testing.assert_allclose(gradient, [jax.nn.sigmoid(0.5) / 2, 0], rtol=1e-6)
    assert loss(source, target, None, np.zeros(2, bool))[0] == 0


# The reference's entropy has 1e-5 inside its logarithm.
@pytest.mark.parametrize(("output", "atol"), [("loss", 1e-9), ("loss_entropy_weighted", 1e-5)])
def test_cdan_matches_the_reference(output, atol):
    reference = references.load("cdan")

    def loss(a):
        p = jax.nn.softmax(both(a, "logits"))
        joint = losses.multilinear_map(both(a, "features"), jax.lax.stop_gradient(p))
        guesses = two_layers(a, reverse_gradient(joint, reference["parameters"]["grl_coeff"]))[:, 0]
        weights = 1.0 if output == "loss" else losses.entropy_weights(p)
        return losses.pooled_adversarial_loss(guesses[:5], guesses[5:], weights)

    assert_matches(reference, output, loss, atol)


def test_the_multilinear_map_has_one_block_per_class():
    joint = losses.multilinear_map(np.array([[1.0, 2]] * 2), np.array([[0.25, 0.75], [0, 1]]))
    np.testing.assert_allclose(joint, [[0.25, 0.5, 0.75, 1.5], [0, 0, 1, 2]])


def test_entropy_weights_of_a_sure_and_an_unsure_row():
    raw = np.array([2, 1 + 1 / 4])
    weights = losses.entropy_weights(jnp.array([[0, 1, 0, 0], [0.25] * 4]))
    np.testing.assert_allclose(weights, raw / raw.mean(), rtol=1e-6)


def test_daln_matches_the_reference():
    reference = references.load("nuclear_wasserstein")

    def logits(a, side):
        z = reverse_gradient(a[f"{side}_features"], reference["parameters"]["grl_coeff"])
        return tap(a, f"{side}_logits", dense(a, "classifier", z))

    assert_matches(
        reference,
        "discrepancy",
        lambda a: losses.nuclear_discrepancy(*(logits(a, side) for side in SIDES)),
    )


def test_the_nuclear_discrepancy_of_one_hot_and_uniform_rows():
    sure, unsure = 1e4 * jnp.eye(2)[jnp.array([0, 0, 1, 1])], jnp.zeros((4, 2))
    value, gradients = jax.value_and_grad(losses.nuclear_discrepancy, (0, 1))(sure, unsure)
    assert value == pytest.approx(math.sqrt(2) / 4, abs=1e-6)
    assert np.isfinite(gradients).all()
    assert losses.nuclear_discrepancy(unsure, sure) == pytest.approx(-value)


@pytest.mark.parametrize(
    ("output", "divergence", "forward", "reverse"),
    [
        ("loss_kl", "kl", 1, 0),
        ("loss_reverse_kl", "kl", 0, 1),
        ("loss_jeffreys", "kl", 0.6, 0.4),
        ("loss_chi2", "chi2", 1, 0),
    ],
)
def test_f_dd_matches_the_reference(output, divergence, forward, reverse):
    def loss(a):
        s, t = (
            losses.predicted_class_scores(a[f"{side}_aux_logits"], a[f"{side}_logits"])
            for side in SIDES
        )
        gaps = [losses.f_discrepancy(*pair, divergence=divergence) for pair in ((s, t), (t, s))]
        return -forward * gaps[0] - reverse * gaps[1]

    assert_matches(references.load("f_dd"), output, loss)


@pytest.mark.parametrize("offset", [0, 1000])
def test_the_kl_discrepancy_ignores_an_offset(offset):
    gap = losses.f_discrepancy(jnp.ones(2) + offset, jnp.array([0, math.log(3)]) + offset)
    assert gap == pytest.approx(1 - math.log(2), abs=1e-4)


@pytest.mark.parametrize("divergence", ["kl", "chi2"])
def test_equal_scores_witness_no_divergence(divergence):
    assert losses.f_discrepancy(normal(9), normal(9), divergence=divergence) < 0
    gap = losses.f_discrepancy(jnp.ones(9), jnp.ones(9), divergence=divergence)
    assert gap == pytest.approx(0, abs=1e-6)
