import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mmda_jax.losses import (
    dominant_pseudo_labels,
    falling_threshold,
    identity_confusion_loss,
    select_sources,
    subject_similarities,
)
from tests.losses.checks import normal

select = jax.jit(select_sources, static_argnames="merge")
SIMILARITIES = np.array([[0.9, 0.5, 0.1, 0.3], [0.2, 0.4, 0.6, 0.3]])


def test_similarity_is_the_mean_cosine_over_all_pairs():
    source, target, ids = normal(5, 3), normal(4, 3, seed=1), np.array([2, 0, 2, 2, 0])
    cosines = 1 - cdist(source, target, "cosine")
    got = jax.jit(subject_similarities, static_argnames="subjects")(source, ids, target, subjects=3)
    np.testing.assert_allclose(
        got, [cosines[ids == 0].mean(), 0, cosines[ids == 2].mean()], atol=1e-6
    )


@pytest.mark.parametrize(
    ("threshold", "kept"),
    [(0.0, [0, 1, 2, 3]), (0.45, [0, 1, 2]), (0.55, [0, 2]), (1.0, [0, 2]), (1.5, [0, 2])],
)
def test_selection_shrinks_with_the_threshold_but_is_never_empty(threshold, kept):
    scores, keep = select(SIMILARITIES, threshold)
    np.testing.assert_allclose(scores, [1, 0.5, 1, 0.25], atol=1e-6)
    assert np.flatnonzero(keep).tolist() == kept


def test_merging_by_mean_scales_again():
    # Scaled rows (1, .5, 0) and (.5, 1, 0) have the mean (.75, .75, 0).
    scores, keep = select(np.array([[4.0, 2, 0], [2, 3, 1]]), 1.0, merge="mean")
    np.testing.assert_allclose(scores, [1, 1, 0], atol=1e-6)
    assert keep.tolist() == [True, True, False]


@pytest.mark.parametrize("merge", ["max", "mean"])
@pytest.mark.parametrize("subjects", [1, 3])
def test_tied_subjects_all_score_one(merge, subjects):
    scores, keep = select(np.full((2, subjects), 0.3), merge=merge)
    assert (scores == 1).all()
    assert keep.all()


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="'max' or 'mean'"):
        select(SIMILARITIES, merge="sum")
    with pytest.raises(ValueError, match=r"\[modalities, subjects\]"):
        select(SIMILARITIES[0])
    with pytest.raises(ValueError, match=r"\[modalities, rows, classes\]"):
        dominant_pseudo_labels(SIMILARITIES, 0.5)


def test_the_surest_modality_labels_each_row_and_ties_go_to_the_first():
    first = [[0.875, 0.125], [0.625, 0.375], [0.25, 0.75], [0.5, 0.5]]
    second = [[0.25, 0.75], [0.0, 1.0], [0.75, 0.25], [0.5, 0.5]]
    result = jax.jit(dominant_pseudo_labels)(np.array([first, second]), 0.875)
    assert result.labels.tolist() == [0, 1, 1, 0]
    assert result.modality.tolist() == [0, 1, 0, 0]
    assert result.confidence.tolist() == [0.875, 1, 0.75, 0.5]
    assert result.confident.tolist() == [True, True, False, False]


def test_the_threshold_falls_every_four_epochs():
    assert [falling_threshold(e) for e in (0, 3, 4, 19)] == pytest.approx([0.95, 0.95, 0.94, 0.91])


def test_identity_confusion_is_the_divergence_from_uniform():
    loss = jax.jit(identity_confusion_loss)
    assert loss(np.full((1, 2), 3.0)) == pytest.approx(0, abs=1e-6)
    assert loss(np.log([[0.2, 0.8]])) == pytest.approx(np.log(1.25), abs=1e-6)
