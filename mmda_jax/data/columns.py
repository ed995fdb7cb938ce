"""One modality's encoder inputs, addressed by entry: a sample under one condition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mmda_jax.core import Input

Read = Callable[[np.ndarray], Sequence[np.ndarray]]

EVERY_ROW = slice(None)
SHORTEST_BUCKET = 16
_READ_AT_ONCE = 64


class Column(Protocol):
    @property
    def shape(self) -> tuple[int | None, ...]:
        """One input's shape, with None for a length that varies."""

    def take(self, entries: np.ndarray, share: slice = EVERY_ROW) -> Input:
        """The inputs of `entries[share]` as host arrays, padded as those of all `entries` are."""


@dataclass(frozen=True, eq=False)
class ResidentColumn:
    """Inputs of one shape that fit in memory."""

    values: Any

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.values.shape[1:]

    def take(self, entries: np.ndarray, share: slice = EVERY_ROW) -> Input:
        return Input(self.values.take(entries[share], 0))


@dataclass(frozen=True, eq=False)
class StreamedColumn:
    """Inputs that are read batch by batch. `lengths` has each entry's, if they vary."""

    read: Read
    shape: tuple[int | None, ...]
    lengths: np.ndarray | None

    def take(self, entries: np.ndarray, share: slice = EVERY_ROW) -> Input:
        longest = 0 if self.lengths is None else int(self.lengths[entries].max())
        return stacked(self.read(entries[share]), self.shape, longest)


def stacked(arrays: Sequence[np.ndarray], shape: tuple[int | None, ...], longest: int) -> Input:
    """The arrays as a batch. Unless all have `shape`, zeros fill it to the bucket of `longest`."""
    if all(array.shape == shape for array in arrays):
        return Input(np.stack(arrays))  # type: ignore[arg-type]
    _, *step = arrays[0].shape
    steps = bucket(longest, SHORTEST_BUCKET if len(step) < 2 else 1)  # Frames are costly.
    values: Any = np.zeros((len(arrays), steps, *step), arrays[0].dtype)
    for row, array in zip(values, arrays, strict=True):
        row[: len(array)] = array
    lengths: Any = np.array([len(array) for array in arrays], np.int32)
    return Input(values, lengths)


def bucket(length: int, shortest: int = SHORTEST_BUCKET) -> int:
    """The next of 16, 24, 32, 48, 64, ...: few shapes to compile, and under a third of padding."""
    power = max(1 << (length - 1).bit_length(), shortest)
    return power * 3 // 4 if power > shortest and length <= power * 3 // 4 else power


def stream(read: Read, entries: np.ndarray) -> Iterator[np.ndarray]:
    """The arrays of `entries`, without holding more than a few at once."""
    for start in range(0, len(entries), _READ_AT_ONCE):
        yield from read(entries[start : start + _READ_AT_ONCE])
