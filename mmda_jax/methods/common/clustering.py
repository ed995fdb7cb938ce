"""CAN's pseudo-labels: spherical k-means on the target, started at the source's class means."""

import numpy as np

ROUNDS, SETTLED = 50, 0.005


def cluster(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each target row's class, and its distance `(1 - cosine) / 2` from its cluster's centre.

    An empty cluster returns to its class mean. At the end, clusters and class means are matched
    one to one at the least total distance.

    Args:
        source: Embeddings, shape [n, dim].
        labels: Their classes, shape [n].
        target: Embeddings, shape [m, dim].
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import, and few runs need it.

    classes, target = np.unique(labels), _unit(target)
    centres = means = _unit((labels == classes[:, None]) @ _unit(source))
    for _ in range(ROUNDS):
        members = _distances(target, centres).argmin(1) == np.arange(len(classes))[:, None]
        moved = np.where(members.any(1, keepdims=True), _unit(members @ target), means)
        centres, step = moved, np.diag(_distances(moved, centres)).mean()
        if step < SETTLED:
            break
    distances = _distances(target, centres)
    names = classes[linear_sum_assignment(_distances(centres, means))[1]]
    return names[distances.argmin(1)], distances.min(1)


def _unit(x: np.ndarray) -> np.ndarray:
    # A diverged model is the trainer's to report, so its NaN must not stop SciPy first.
    return np.nan_to_num(x / np.sqrt(np.sum(x**2, 1, keepdims=True) + 1e-12))


def _distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (1 - x @ y.T) / 2
