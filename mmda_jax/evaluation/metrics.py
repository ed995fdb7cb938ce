"""Classification scores in percent, from a confusion matrix with the truth in rows."""

from collections.abc import Callable

import numpy as np


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts [true class, predicted class]."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def _f1_per_class(confusion: np.ndarray) -> np.ndarray:
    return 200 * confusion.diagonal() / np.maximum(confusion.sum(0) + confusion.sum(1), 1)


def weighted_f1(confusion: np.ndarray) -> float:
    """F1 averaged over classes, each weighted by its number of true samples."""
    return float(np.average(_f1_per_class(confusion), weights=confusion.sum(1)))


def macro_f1(confusion: np.ndarray) -> float:
    """F1 averaged evenly over the classes that are true or predicted at least once."""
    return float(_f1_per_class(confusion)[confusion.any(0) | confusion.any(1)].mean())


def accuracy(confusion: np.ndarray) -> float:
    """The share of samples that are right."""
    return float(100 * confusion.trace() / confusion.sum())


METRICS: dict[str, Callable[[np.ndarray], float]] = {
    "weighted_f1": weighted_f1,
    "macro_f1": macro_f1,
    "accuracy": accuracy,
}
