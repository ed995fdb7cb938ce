import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from mmda_jax.core import UserError
from mmda_jax.losses import Mixture, knife_entropy, knife_mutual_information
from mmda_jax.models.knife import Knife
from tests.losses.checks import assert_matches, normal, tap
from tests.references import load

OPTIMIZER = optax.adam(0.01, b1=0.5)


def build(width, subjects, **settings):
    # This generator compiles several times faster than the default one.
    key = jax.random.key(0, impl="unsafe_rbg")
    return jax.jit(lambda key: Knife(width, subjects, **settings, rngs=nnx.Rngs(key)))(key)


@jax.jit
def entropies(knife, x, ids):
    return knife_entropy(x, knife.marginal()), knife_entropy(x, knife.given_subjects(ids))


@jax.jit
def fit(knife, batches):
    def step(carry, batch):
        knife, state = carry
        updates, state = OPTIMIZER.update(
            jax.grad(lambda k: sum(entropies(k, *batch)))(knife), state
        )
        return (optax.apply_updates(knife, updates), state), None

    return jax.lax.scan(step, (knife, OPTIMIZER.init(knife)), batches)[0][0]


def fitted_entropies(knife, mixing, offset=0.0):
    """H(x) and H(x | subject) on fresh samples of `x = noise @ mixing +- offset`."""
    rng = np.random.default_rng(0)

    def draw(*shape):
        ids = rng.integers(2, size=shape)
        noise = rng.normal(size=(*shape, len(mixing)))
        return noise @ mixing + offset * (2 * ids[..., None] - 1), ids

    return np.array(entropies(fit(knife, draw(1500, 256)), *draw(20_000)))


@pytest.fixture(scope="module")
def scalar_knife():
    return build(1, 2, hidden=16, layers=1)


@pytest.mark.parametrize(("offset", "information"), [(0, 0), (1, 0.337), (2, 0.633)])
def test_fitting_recovers_the_information_about_two_subjects(scalar_knife, offset, information):
    marginal, conditional = fitted_entropies(scalar_knife, np.eye(1), offset)
    assert marginal == pytest.approx(1.419 + information, abs=0.03)
    assert conditional == pytest.approx(1.419, abs=0.03)
    assert marginal - conditional == pytest.approx(information, abs=0.03)


def test_a_narrow_gaussian_stops_at_the_tanh_floor(scalar_knife):
    np.testing.assert_allclose(fitted_entropies(scalar_knife, 0.01 * np.eye(1)), -0.081, atol=0.01)


def test_fitting_recovers_the_entropy_of_a_standard_normal():
    estimates = fitted_entropies(build(4, 2, hidden=16, layers=1), np.eye(4))
    np.testing.assert_allclose(estimates, 5.676, atol=0.05)


def test_one_full_component_recovers_the_entropy_of_correlated_dimensions():
    # The mixing has determinant 1. A diagonal component would stop 0.35 higher.
    knife = build(2, 2, components=1, hidden=16, layers=1, full=True)
    np.testing.assert_allclose(
        fitted_entropies(knife, np.array([[1, 1], [0, 1]])), 2.838, atol=0.03
    )


@pytest.mark.slow
def test_fitting_recovers_the_information_with_the_default_networks():
    estimates = fitted_entropies(build(1, 2), np.eye(1), offset=1)
    np.testing.assert_allclose(estimates, [1.756, 1.419], atol=0.03)


@pytest.mark.parametrize("covariance", ["diagonal", "triangular"])
def test_conditional_entropy_matches_the_authors_up_to_their_epsilon(covariance):
    reference = load(f"knife_conditional_{covariance}")
    full = covariance == "triangular"

    def entropy(a):
        knife = Knife(3, 4, components=2, hidden=3, layers=1, full=full, rngs=nnx.Rngs(0))
        networks = {"mixture_logits": knife.to_logits, "means": knife.to_means}
        networks |= {"logvar": knife.to_raw_scales} | ({"tri": knife.to_triangles} if full else {})
        for name, network in networks.items():
            network.norms[0].scale = nnx.Param(a[f"{name}.norm.weight"])
            network.norms[0].bias = nnx.Param(a[f"{name}.norm.bias"])
            for layer, key in [(network.linears[0], f"{name}.fc"), (network.out, f"{name}.out")]:
                layer.kernel = nnx.Param(a[f"{key}.weight"].T)
                layer.bias = nnx.Param(a[f"{key}.bias"])
        logits, means, scales, triangles = knife.conditional(a["condition"])
        scales = jnp.tanh(tap(a, "logvar", jnp.arctanh(scales)))
        # Their log(exp(s) + 1e-8) reweights the components and scales the whole density.
        weights = jax.nn.log_softmax(tap(a, "mixture_logits", logits))
        weights += jnp.log1p(1e-8 * jnp.exp(-scales)).sum(-1)
        triangles = tap(a, "tri", triangles) if full else None
        mixture = Mixture(weights, tap(a, "means", means), scales, triangles)
        return knife_entropy(a["x"], mixture) - jax.nn.logsumexp(weights, -1).mean()

    assert_matches(reference, "entropy", entropy)


@pytest.fixture(scope="module")
def wide_knife():
    return build(64, 3, hidden=8, layers=2)


@pytest.mark.parametrize("ids", [[2, 0], [2, 0, 0, 1, 2]])
def test_subject_ids_give_the_mixtures_of_their_one_hot_rows(wide_knife, ids):
    by_id = jax.jit(Knife.given_subjects)(wide_knife, np.array(ids))
    by_row = jax.jit(Knife.conditional)(wide_knife, np.eye(3)[ids])
    for got, expected in zip(by_id[:3], by_row[:3], strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)


def test_a_new_estimator_reports_almost_no_information(wide_knife):
    def estimate(knife, x, ids):
        return knife_mutual_information(x, knife.marginal(), knife.given_subjects(ids))

    assert abs(jax.jit(estimate)(wide_knife, normal(30, 64), np.arange(30) % 3)) < 0.1


@pytest.mark.parametrize("full", [False, True])
def test_two_instances_share_a_graph_and_so_a_compiled_step(full):
    graphs = []
    jax.eval_shape(
        lambda: graphs.extend(
            nnx.graphdef(Knife(3, 2, full=full, rngs=nnx.Rngs(s))) for s in (0, 1)
        )
    )
    assert graphs[0] == graphs[1]


def test_full_covariances_are_refused_when_they_would_be_huge():
    with pytest.raises(UserError, match=r"5,368,709,120 weights.*at most 80"):
        Knife(1024, 77, full=True, rngs=nnx.Rngs(0))
