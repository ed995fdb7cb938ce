"""What can be said of a model on a target without the target's labels."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

COLLAPSED_SHARE = 90.0
_ENOUGH_ROWS = 10


def information(probabilities: np.ndarray) -> float:
    """H(mean prediction) - mean H(prediction), in nats: high if they are varied and sure."""
    return float(_entropy(probabilities.mean(0)) - _entropy(probabilities).mean())


def _entropy(p: np.ndarray) -> np.ndarray:
    return -(p * np.log(np.where(p > 0, p, 1))).sum(-1)


def describe(
    probabilities: np.ndarray,
    alone: Sequence[np.ndarray],
    trusted: np.ndarray | None,
    classes: Sequence[str],
    source_shares: np.ndarray,
) -> dict[str, Any]:
    """One target's figures in percent, and whether its predictions look collapsed.

    Args:
        probabilities: Shape [rows, classes].
        alone: The class that each modality predicts by itself, or -1 where a row lacks it.
        trusted: The rows that ended with a pseudo-label, if the method keeps any.
        source_shares: Of the labelled rows. A class that dominates there too is no collapse.
    """
    shares = 100 * np.bincount(probabilities.argmax(1), minlength=len(classes)) / len(probabilities)
    agreed = [(a == b)[(a >= 0) & (b >= 0)] for a, b in combinations(alone, 2)]
    pairs = np.concatenate([np.zeros(0), *agreed])
    top = shares.argmax()
    limit = max(COLLAPSED_SHARE, 100 - (100 - source_shares[top]) / 4)
    return {
        "shares": dict(zip(classes, shares.tolist(), strict=True)),
        "confidence": float(100 * probabilities.max(1).mean()),
        "agreement": float(100 * pairs.mean()) if len(pairs) else None,
        "coverage": None if trusted is None else float(100 * trusted.mean()),
        "information": information(probabilities),
        "collapsed": bool(len(probabilities) >= _ENOUGH_ROWS and shares[top] >= limit),
    }
