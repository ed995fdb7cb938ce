import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mmda_jax.methods.braid import recombine, teaching_weights
from mmda_jax.methods.common.consensus import balance, contrast, spread


@pytest.mark.parametrize("strength", [0, 0.5, 0.75, 1])
def test_balancing_like_rows_keeps_a_power_of_their_odds(strength):
    # At the fixed point the log-odds are (1 - strength) evidence + prior.
    evidence, shares = np.log(np.tile([0.9, 0.1], (4, 1))), np.array([0.25, 0.75])
    votes = balance(evidence, shares, strength)
    assert_allclose(votes[:, 0] / votes[:, 1], 9 ** (1 - strength) / 3, rtol=1e-4)


def test_clear_evidence_keeps_a_skewed_target_skewed():
    evidence = 12 * np.eye(2)[[0] * 9 + [1]]
    assert balance(evidence, np.full(2, 0.5), 0.75).argmax(1).tolist() == [0] * 9 + [1]


def test_only_mutual_neighbours_share_evidence():
    # Rows 0 and 1 are each other's nearest. Row 2's nearest is row 1, which does not return it.
    angles = np.radians([0, 10, 40, 180, 190, 220])
    points = np.stack([np.cos(angles), np.sin(angles)], 1)
    evidence = np.array([[4.0], [0], [100], [0], [0], [0]])
    # The pair keeps its sum, and its difference settles where d = 0.2 * 4 + 0.8 * shrink * d.
    link = np.cos(np.radians(10)) ** 8
    difference = 0.8 / (1 - 0.8 * (1 - link) / (1 + link))
    expected = [2 + difference / 2, 2 - difference / 2, 100]
    assert_allclose(spread(evidence, [points], 1)[:3, 0], expected)
    assert_allclose(spread(evidence, [points], 0), evidence)


def test_unlike_rows_share_nothing_though_they_are_the_nearest():
    evidence = np.eye(3)
    assert_allclose(spread(evidence, [np.eye(3)], 5), evidence)


def test_faint_evidence_still_finds_a_rare_class():
    faint = 0.05 * np.eye(2)[[0] * 8 + [1] * 2]
    shares = np.array([0.8, 0.2])
    assert not balance(faint, shares, 0.85).argmax(1).any()
    assert balance(contrast(faint), shares, 0.85).argmax(1).tolist() == [0] * 8 + [1] * 2
    assert_allclose(contrast(np.array([[10.0, 0]])), [[5, -5]])


def test_a_modality_teaches_as_far_as_it_beats_chance():
    labels = np.arange(16) % 2
    # Right in 16, 12, 10 and 8 of the rows; the last always names class 0.
    guesses = [np.where(np.arange(16) < wrong, 1 - labels, labels) for wrong in (0, 4, 6)]
    predicted = np.stack([*guesses, 0 * labels], 1)
    assert teaching_weights(predicted, labels, 2).tolist() == [1, 1, 0.25, 0]


def test_recombination_borrows_within_a_class_by_the_odds():
    labels = np.tile(np.eye(2), (200, 1))
    odds = np.stack([np.repeat([1.0, 5.0], 200), np.repeat([0.0, 1.0], 200)])
    rows = np.arange(400.0)[:, None]
    first, second = (np.ravel(x) for x in recombine(jax.random.key(0), [rows, rows], labels, odds))
    assert np.array_equal(first % 2, np.arange(400) % 2)
    assert np.mean(first >= 200) == pytest.approx(5 / 6, abs=0.06)
    assert not second[:200].any()  # These rows lack the modality, and so lend it to none.
    assert second[200:].min() >= 200
