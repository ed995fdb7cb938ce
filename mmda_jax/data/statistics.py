"""Per-channel statistics, gathered a few samples at a time."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

_AT_ONCE = 32


class Statistics(NamedTuple):
    """The mean and standard deviation of each channel, which is an array's last axis."""

    mean: np.ndarray
    deviation: np.ndarray

    def standardise(self, x: np.ndarray) -> np.ndarray:
        """A channel that was constant is only centred."""
        return (x - self.mean) / np.where(self.deviation > 0, self.deviation, 1)


def channel_statistics(samples: Iterable[np.ndarray]) -> Statistics:
    """Statistics over all axes but the last of all `samples`."""
    count = 0
    origin: Any = None
    total: Any = 0.0
    squares: Any = 0.0
    channels = (sample.reshape(-1, sample.shape[-1]).T for sample in samples)
    while some := list(islice(channels, _AT_ONCE)):
        # NumPy is slow along a short last axis, so the steps go there.
        values = np.ascontiguousarray(np.concatenate(some, axis=1), np.float64)
        # Summing from the first value keeps a small spread around a large mean exact.
        origin = values[:, 0].copy() if origin is None else origin
        values -= origin[:, None]
        count += values.shape[1]
        total += values.sum(1)
        squares += np.einsum("ct,ct->c", values, values)
    offset = total / count
    deviation = np.sqrt(np.maximum(squares / count - offset**2, 0))
    return Statistics((origin + offset).astype(np.float32), deviation.astype(np.float32))
