"""Soft pseudo-labels for a whole target, from its rows' evidence, neighbours and class shares."""

from collections.abc import Sequence

import numpy as np

BLOCK = 2048  # Neighbours are sought among at most this many rows, so the cost stays linear.
LEAST_CONTRAST = 3.0
_BALANCING_ROUNDS, _SPREADING_ROUNDS = 40, 10
_OWN_SHARE, _LIKENESS_POWER = 0.2, 8


def contrast(evidence: np.ndarray) -> np.ndarray:
    """Log-evidence [rows, classes], centred per row and scaled up if it is faint.

    A weak model still ranks its rows. Unscaled, the commonest class would win them all.
    """
    centred = evidence - evidence.mean(1, keepdims=True)
    return centred * max(LEAST_CONTRAST / (centred.std() + 1e-6), 1)


def spread(evidence: np.ndarray, embeddings: Sequence[np.ndarray], neighbours: int) -> np.ndarray:
    """Mixes each row's log-evidence with that of its mutual nearest neighbours.

    Both rows must count the other among their nearest, and a link weakens steeply with their
    angle. So a large class cannot swallow a rare one, even in a target of a few rows.
    """
    points = np.concatenate([z - z.mean(0) for z in embeddings], 1)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    result = evidence.copy()
    for rows in np.array_split(np.arange(len(points)), -(-len(points) // BLOCK)):
        cosines = points[rows] @ points[rows].T
        np.fill_diagonal(cosines, 2)  # A row is its own first neighbour.
        count = min(neighbours + 1, len(rows))
        near = np.zeros(cosines.shape, bool)
        np.put_along_axis(near, np.argpartition(-cosines, count - 1)[:, :count], True, 1)
        links = (near & near.T) * cosines.clip(0, 1) ** _LIKENESS_POWER
        links /= links.sum(1, keepdims=True)
        for _ in range(_SPREADING_ROUNDS):
            result[rows] = _OWN_SHARE * evidence[rows] + (1 - _OWN_SHARE) * (links @ result[rows])
    return result


def balance(evidence: np.ndarray, shares: np.ndarray, strength: float) -> np.ndarray:
    """Probabilities from log-likelihoods and the prior `shares`, pulled towards those shares.

    It is unbalanced optimal transport: a strength of 1 forces the shares, and below 1 clear
    evidence prevails over them, so that a target may be skewed.
    """
    prior, bias = np.log(shares + 1e-9), np.zeros(len(shares))
    for _ in range(_BALANCING_ROUNDS):
        predicted = _softmax(evidence + prior + bias).mean(0)
        bias = strength * (bias + prior - np.log(predicted + 1e-9))
    return _softmax(evidence + prior + bias)


def _softmax(x: np.ndarray) -> np.ndarray:
    # JAX would compile one for each target's size, and SciPy's import slows every command.
    odds = np.exp(x - x.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)
