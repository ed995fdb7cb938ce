"""The memo entries by which a method records its choices, and the report reads them."""

import numpy as np

from mmda_jax.core import Memo


def selection_memo(subjects: int) -> Memo:
    """Each source subject's score, and whether it is used. At first all are."""
    return {"source_scores": np.ones(subjects, np.float32), "selected": np.ones(subjects, bool)}


def pseudo_label_memo(epochs: int, rows: int) -> Memo:
    """Each target row's label, and whether it is trusted, in every epoch."""
    shape = (epochs, rows)
    return {"pseudo_labels": np.zeros(shape, np.int32), "confident": np.zeros(shape, bool)}


def relabel(memo: Memo, epoch: int, labels: np.ndarray, confident: np.ndarray) -> Memo:
    """A memo in which these labels hold from `epoch` on."""
    changed = {"pseudo_labels": memo["pseudo_labels"].copy(), "confident": memo["confident"].copy()}
    changed["pseudo_labels"][epoch:], changed["confident"][epoch:] = labels, confident
    return memo | changed


def current_labels(memo: Memo) -> tuple[np.ndarray, np.ndarray]:
    """The newest labels, and which of them are trusted."""
    return memo["pseudo_labels"][-1], memo["confident"][-1]
