"""One modality's encoder inputs, addressed by entry: a sample under one condition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mmda_jax.core import Input

Read = Callable[[np.ndarray], Sequence[np.ndarray]]

SHORTEST_BUCKET = 16
_READ_AT_ONCE = 64


class Column(Protocol):
    def take(self, entries: np.ndarray) -> Input:
        """The inputs of `entries`, as host arrays."""


@dataclass(frozen=True, eq=False)
class ResidentColumn:
    """Inputs of one shape that fit in memory."""

    values: np.ndarray

    def take(self, entries: np.ndarray) -> Input:
        return Input(self.values.take(entries, 0))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class StreamedColumn:
    """Inputs that are read batch by batch, and padded to a bucket if their lengths vary."""

    read: Read
    ragged: bool

    def take(self, entries: np.ndarray) -> Input:
        arrays = self.read(entries)
        if not self.ragged:
            return Input(np.stack(arrays))  # type: ignore[arg-type]
        lengths = np.array([len(array) for array in arrays], np.int32)
        shape = (len(arrays), bucket(int(lengths.max())), *arrays[0].shape[1:])
        values = np.zeros(shape, arrays[0].dtype)
        for row, array in zip(values, arrays, strict=True):
            row[: len(array)] = array
        return Input(values, lengths)  # type: ignore[arg-type]


def bucket(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, ...: few shapes to compile, and under a third of padding."""
    power = max(1 << (length - 1).bit_length(), SHORTEST_BUCKET)
    return power * 3 // 4 if power > SHORTEST_BUCKET and length <= power * 3 // 4 else power


def stream(read: Read, entries: np.ndarray) -> Iterator[np.ndarray]:
    """The arrays of `entries`, without holding more than a few at once."""
    for start in range(0, len(entries), _READ_AT_ONCE):
        yield from read(entries[start : start + _READ_AT_ONCE])
