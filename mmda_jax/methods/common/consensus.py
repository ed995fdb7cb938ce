"""Soft pseudo-labels for a whole target, from its rows' evidence, neighbours and class shares."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

BLOCK = 2048  # Neighbours are sought among at most this many rows, so the cost stays linear.
_BALANCING_ROUNDS, _SPREADING_ROUNDS = 40, 3


def spread(evidence: np.ndarray, embeddings: Sequence[np.ndarray], neighbours: int) -> np.ndarray:
    """Mixes each row's log-evidence, half and half, with that of its mutual nearest neighbours.

    Both rows must count the other among their nearest, so a large class cannot swallow a rare one.
    """
    points = np.concatenate([z - z.mean(0) for z in embeddings], 1)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    result = evidence.copy()
    for rows in np.array_split(np.arange(len(points)), -(-len(points) // BLOCK)):
        distances = -points[rows] @ points[rows].T
        np.fill_diagonal(distances, -np.inf)  # A row is its own first neighbour.
        count = min(neighbours + 1, len(rows))
        near = np.zeros(distances.shape, bool)
        np.put_along_axis(near, np.argpartition(distances, count - 1)[:, :count], True, 1)
        links = (near & near.T).astype(np.float32)
        links /= links.sum(1, keepdims=True)
        for _ in range(_SPREADING_ROUNDS):
            result[rows] = (evidence[rows] + links @ result[rows]) / 2
    return result


def balance(evidence: np.ndarray, shares: np.ndarray, strength: float) -> np.ndarray:
    """Probabilities from log-evidence, with a bias per class that pulls towards `shares`.

    It is unbalanced optimal transport: a strength of 1 forces the shares, and below 1 clear
    evidence prevails over them, so that a target may be skewed.
    """
    bias = np.zeros(len(shares))
    for _ in range(_BALANCING_ROUNDS):
        predicted = softmax(evidence + bias, 1).mean(0)
        bias = strength * (bias + np.log(shares + 1e-9) - np.log(predicted + 1e-9))
    return softmax(evidence + bias, 1)
