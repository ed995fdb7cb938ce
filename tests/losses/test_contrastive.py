import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mmda_jax import losses
from tests import references
from tests.losses.checks import assert_matches

PAIRS, LABELS = jnp.eye(2)[jnp.array([0, 0, 1, 1])], jnp.array([0, 0, 1, 1])


def test_pcl_matches_the_reference():
    assert_matches(
        references.load("pcl"),
        "loss",
        lambda a: losses.probabilistic_contrastive_loss(a["logits_weak"], a["logits_strong"]),
    )


@pytest.mark.parametrize(
    ("logits", "expected"),
    [(np.ones((4, 3)), math.log(7)), (1e4 * np.eye(4), math.log(1 + 6 * math.exp(-7)))],
)
def test_pcl_on_identical_and_on_distinct_rows(logits, expected):
    value, gradient = jax.value_and_grad(losses.probabilistic_contrastive_loss)(logits, logits)
    assert value == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("output", ["loss", "loss_single_view", "loss_no_labels"])
def test_supcon_matches_the_reference(output):
    def loss(a):
        views = 1 if output == "loss_single_view" else 2
        labels = np.arange(6) if output == "loss_no_labels" else a["labels"]
        features = a["features"][:, :views].reshape(6 * views, -1)
        return losses.supervised_contrastive_loss(features, np.repeat(labels, views))

    assert_matches(references.load("supcon"), output, loss)


@pytest.mark.parametrize("share", [1.0, 0.75, 0.0])
def test_a_mixed_anchor_wants_both_labels_by_their_shares(share):
    # A row's twin has the log-probability -ln(1 + 2 / e), and each other row 1 less.
    loss = losses.mixup_contrastive_loss(
        PAIRS, LABELS, 1 - LABELS, jnp.full(4, share), temperature=1
    )
    assert loss == pytest.approx(math.log(1 + 2 / math.e) + min(share, 1 - share))


def test_no_positives_give_zero():
    value, gradient = jax.value_and_grad(losses.supervised_contrastive_loss)(PAIRS, jnp.arange(4))
    assert value == 0
    assert not gradient.any()
