import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special

from mmda_jax.losses import (
    donsker_varadhan_bound,
    gaussian_club_bound,
    gaussian_log_likelihood,
    infonce_bound,
    likelihood_bound,
    nwj_bound,
    softmax_club_bound,
)
from tests.losses.checks import assert_matches, normal, tap, two_layers
from tests.references import load


def correlated(dim, rho, batches=400):
    x = normal(batches, 128, dim)
    return x, rho * x + (1 - rho**2) ** 0.5 * normal(batches, 128, dim, seed=1)


def log_ratios(x, y, rho):
    """log p(y_j | x_i) - log p(y_j)."""
    distances = rho**2 * (x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * rho * x @ y.T
    log_variance = jnp.log(1 - rho**2)
    return ((y**2).sum(1) - distances / (1 - rho**2) - x.shape[1] * log_variance) / 2


@jax.jit
def exact_estimates(x, y, rho):
    def one_batch(batch):
        x, y = batch
        ratios, entropy = log_ratios(x, y, rho), 1.41894 * x.shape[1]
        q = rho * x, jnp.full_like(x, jnp.log(1 - rho**2))
        unit_q = rho * x, jnp.zeros_like(x)
        return {
            "barber_agakov": likelihood_bound(gaussian_log_likelihood(y, *q), entropy),
            "unit_variance": likelihood_bound(gaussian_log_likelihood(y, *unit_q), entropy),
            "infonce": infonce_bound(ratios),
            "nwj": nwj_bound(ratios + 1),
            "nwj_unshifted": nwj_bound(ratios),
            "donsker_varadhan": donsker_varadhan_bound(ratios),
            "club": gaussian_club_bound(y, *q),
        }

    return jax.tree.map(jnp.mean, jax.lax.map(one_batch, (x, y)))


@pytest.mark.parametrize(
    ("dim", "rho", "information", "infonce", "club"),
    [(5, 0.0, 0, 0, 0), (1, 0.8, 0.5108, 0.505, 1.7778), (5, 0.5, 0.7192, 0.707, 1.6667)],
)
def test_exact_critics_and_decoders_give_the_gaussian_values(dim, rho, information, infonce, club):
    estimates = jax.tree.map(float, exact_estimates(*correlated(dim, rho), rho))
    assert estimates.pop("club") == pytest.approx(club, abs=0.05)
    expected = dict.fromkeys(["barber_agakov", "nwj", "donsker_varadhan"], information) | {
        "infonce": infonce,
        "unit_variance": dim * rho**2 / 2,
        "nwj_unshifted": information - 1 / np.e,
    }
    assert estimates == pytest.approx(expected, abs=0.03)


def test_infonce_saturates_at_the_log_of_the_batch_size():
    x, y = correlated(20, 0.9, batches=1)
    value = jax.jit(lambda x, y: infonce_bound(log_ratios(x, y, 0.9)))(x[0], y[0])
    assert value == pytest.approx(np.log(128), abs=0.03)


@pytest.mark.parametrize("bound", [infonce_bound, donsker_varadhan_bound])
def test_a_constant_added_to_the_critic_changes_nothing(bound):
    scores = normal(5, 5)
    assert jax.jit(bound)(scores + 200) == pytest.approx(float(jax.jit(bound)(scores)), abs=1e-4)


@pytest.mark.parametrize(
    ("bound", "expected"), [(nwj_bound, 3 - 2 / np.e), (donsker_varadhan_bound, 3 - np.log(2))]
)
def test_the_diagonal_is_no_negative(bound, expected):
    assert jax.jit(bound)(np.array([[2, 0], [np.log(3), 4]])) == pytest.approx(expected, abs=1e-6)


def test_scores_must_be_square():
    with pytest.raises(ValueError, match=r"\[rows, rows\]"):
        infonce_bound(normal(3, 1))


def test_a_binary_label_with_its_exact_logit():
    labels = np.arange(50_000) % 2
    logits = np.column_stack([np.zeros(50_000), 2 * (normal(50_000) + 2 * labels - 1)])
    log_likelihood = special.log_softmax(logits, 1)[np.arange(50_000), labels]
    assert jax.jit(likelihood_bound)(log_likelihood, np.log(2)) == pytest.approx(0.3368, abs=0.01)
    assert jax.jit(softmax_club_bound)(logits, labels) == pytest.approx(1, abs=0.02)


def test_softmax_club_equals_its_definition_over_pairs():
    logits, labels = normal(5, 4), np.array([0, 3, 3, 1, 3])
    pairs = special.log_softmax(logits, 1)[:, labels]
    expected = np.diag(pairs).mean() - pairs[np.eye(5) == 0].mean()
    assert jax.jit(softmax_club_bound)(logits, labels) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("bound", [infonce_bound, nwj_bound, donsker_varadhan_bound])
def test_a_trained_critic_approaches_the_information_on_held_out_data(bound):
    x, y = correlated(5, 0.5, batches=1200)
    optimizer = optax.adam(0.01)

    def estimate(w, x, y):
        return bound(x @ w["xy"] @ y.T + (x**2 @ w["xx"])[:, None] + y**2 @ w["yy"] + w["bias"])

    def step(carry, batch):
        w, state = carry
        updates, state = optimizer.update(jax.grad(lambda w: -estimate(w, *batch))(w), state)
        return (optax.apply_updates(w, updates), state), None

    w = {"xy": jnp.zeros((5, 5)), "xx": jnp.zeros(5), "yy": jnp.zeros(5), "bias": jnp.zeros(())}
    (w, _), _ = jax.lax.scan(step, (w, optimizer.init(w)), (x[:1000], y[:1000]))
    assert 0.55 < jax.jit(jax.vmap(estimate, (None, 0, 0)))(w, x[1000:], y[1000:]).mean() < 0.75


def test_infonce_matches_the_reference():
    def bound(a):
        pairs = jnp.concatenate(
            [jnp.tile(a["x"], (6, 1, 1)), jnp.tile(a["y"][:, None], (6, 1))], -1
        )
        return infonce_bound(jax.nn.softplus(two_layers(a, pairs))[..., 0])

    assert_matches(load("infonce"), "mi_lower_bound", bound)


def reference_decoder(a):
    mean, log_variance = two_layers(a, a["x"], "mean."), jnp.tanh(two_layers(a, a["x"], "logvar."))
    return a["y"], tap(a, "mean", mean), tap(a, "logvar", log_variance)


def test_club_is_the_authors_value_without_each_rows_own_pair():
    assert_matches(
        load("club"), "mi_upper_bound", lambda a: gaussian_club_bound(*reference_decoder(a)) * 5 / 6
    )


def test_the_authors_learning_loss_is_twice_the_negative_log_likelihood_without_its_constant():
    def loss(a):
        return -2 * gaussian_log_likelihood(*reference_decoder(a)).mean() - 3 * np.log(2 * np.pi)

    assert_matches(load("club"), "learning_loss", loss)
