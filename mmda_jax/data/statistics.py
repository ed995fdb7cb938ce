"""Per-channel statistics, gathered one sample at a time."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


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
    for sample in samples:
        values = np.asarray(sample, np.float64).reshape(-1, sample.shape[-1])
        # Summing from the first value keeps a small spread around a large mean exact.
        origin = values[0] if origin is None else origin
        values = values - origin
        count += len(values)
        total += values.sum(0)
        squares += np.einsum("tc,tc->c", values, values)
    offset = total / count
    deviation = np.sqrt(np.maximum(squares / count - offset**2, 0))
    return Statistics((origin + offset).astype(np.float32), deviation.astype(np.float32))
