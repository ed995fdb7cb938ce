import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from mmda_jax.losses import (
    Mixture,
    knife_entropy,
    knife_mutual_information,
    mixture_log_density,
    standardise,
)
from tests.losses.checks import assert_matches, normal
from tests.references import load

log_density = jax.jit(mixture_log_density)


def test_one_component_of_zeros_is_the_standard_normal():
    mixture = Mixture(np.zeros(1), np.zeros((1, 7)), np.zeros((1, 7)))
    assert log_density(np.zeros((1, 7)), mixture)[0] == pytest.approx(-0.91894 * 7, abs=1e-4)


@pytest.mark.parametrize("full", [False, True])
def test_log_density_matches_scipy(full):
    x, triangles = normal(5, 3), normal(4, 3, 3, seed=4) * full
    logits, means, scales = normal(4, seed=1), normal(4, 3, seed=2), normal(4, 3, seed=3) / 3
    whiteners = (np.eye(3) + np.tril(triangles, -1)) * np.exp(scales)[:, None]
    components = [
        stats.multivariate_normal(mean, np.linalg.inv(w.T @ w)).logpdf(x)
        for mean, w in zip(means, whiteners, strict=True)
    ]
    expected = special.logsumexp(np.transpose(components) + special.log_softmax(logits), 1)
    mixture = Mixture(logits, means, scales, triangles if full else None)
    np.testing.assert_allclose(log_density(x, mixture), expected, rtol=1e-5)


@pytest.mark.parametrize("covariance", ["diagonal", "triangular"])
@pytest.mark.parametrize("output", ["entropy", "entropy_no_tanh"])
def test_marginal_entropy_matches_the_authors_up_to_their_epsilon(covariance, output):
    def entropy(a):
        scales = jnp.tanh(a["logvar"]) if output == "entropy" else a["logvar"]
        # Their log(exp(s) + 1e-8) reweights the components and scales the whole density.
        weights = jax.nn.log_softmax(a["mixture_logits"])
        weights += jnp.log1p(1e-8 * jnp.exp(-scales)).sum(-1)
        mixture = Mixture(weights, a["means"], scales, a.get("tri"))
        return knife_entropy(a["x"], mixture) - jax.nn.logsumexp(weights)

    assert_matches(load(f"knife_marginal_{covariance}"), output, entropy)


def test_exact_densities_give_the_gaussian_mutual_information():
    x, noise = normal(50_000, 5), normal(50_000, 5, seed=1)
    y = 0.5 * x + 0.75**0.5 * noise
    marginal = Mixture(np.zeros(1), np.zeros((1, 5)), np.zeros((1, 5)))
    means = 0.5 * x[:, None]
    conditional = Mixture(np.zeros((len(x), 1)), means, np.full_like(means, -np.log(0.75) / 2))
    estimate = jax.jit(knife_mutual_information)(y, marginal, conditional)
    assert estimate == pytest.approx(0.7192, abs=0.03)


def test_points_of_another_width_are_refused():
    with pytest.raises(ValueError, match=r"\[rows, 3\]"):
        log_density(normal(5, 1), Mixture(normal(2), normal(2, 3), normal(2, 3)))


def test_standardise_gives_z_scores_and_leaves_a_constant_column_at_zero():
    x = normal(9, 3) * np.array([30, 1, 0]) + 4
    expected = np.column_stack([stats.zscore(x[:, :2]), np.zeros(9)])
    np.testing.assert_allclose(jax.jit(standardise)(x), expected, atol=1e-4)
