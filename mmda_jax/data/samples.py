"""One modality's samples: what they are like, and sequences that read them on access."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmda_jax.core import Audio, Sample, UserError, require
from mmda_jax.storage import digest

RATE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Layout:
    """What all samples of a modality must have in common.

    Attributes:
        channels: The last axis of a series or vector; 0 for other kinds.
        names: The channels' names, if the files have a header.
        rate: A series' steps per second, if it is known.
    """

    kind: str
    channels: int = 0
    names: tuple[str, ...] = ()
    rate: float = 0.0

    def blank(self) -> Sample:
        """A short, empty sample, to stand where a missing one is masked."""
        if self.kind in ("series", "vector"):
            return np.zeros((1, self.channels) if self.kind == "series" else self.channels, "f")
        others: dict[str, Sample] = {"audio": Audio(np.zeros(1000, "f"), 1000), "text": "the"}
        return others.get(self.kind, np.zeros((8, 8, 3), np.uint8))

    def require_like(self, expected: "Layout") -> None:
        """Raises a `UserError` that names the difference, if there is one."""
        if self == expected:
            return
        require(self.kind == expected.kind, f"it is {self.kind}, not {expected.kind}.")
        require(
            self.channels == expected.channels,
            f"it has {self.channels} channels, not {expected.channels}. Save a series as "
            "[time, channels], and vectors with one length.",
        )
        require(
            self.names == expected.names or not (self.names and expected.names),
            f"its columns are {', '.join(self.names)}, not {', '.join(expected.names)}.",
        )
        require(
            abs(self.rate - expected.rate) <= RATE_TOLERANCE * expected.rate
            or not (self.rate and expected.rate),
            f"it has {self.rate:g} steps a second, not {expected.rate:g}. Resample it.",
        )


def layout_of(sample: object) -> Layout:
    """The layout of a sample, once it is known to be of a kind that encoders read, and finite."""
    if isinstance(sample, str):
        return Layout("text")
    values = sample.waveform if isinstance(sample, Audio) else sample
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise UserError(f"it is a {type(sample).__name__}, not an array of numbers, Audio or text.")
    require(values.size > 0, "it is empty.")
    require(
        values.dtype.kind != "f" or bool(np.isfinite(values).all()),
        "it holds NaN or infinity. Repair it or leave it out.",
    )
    if isinstance(sample, Audio):
        is_waveform = values.ndim == 1 and values.dtype.kind == "f"
        require(is_waveform, "its waveform must be one channel of floats in [-1, 1].")
        return Layout("audio")
    if values.ndim in (1, 2):
        return Layout(("vector", "series")[values.ndim - 1], values.shape[-1])
    require(
        values.ndim in (3, 4) and values.shape[-1] == 3 and values.dtype == np.uint8,
        f"it is {values.dtype} {list(values.shape)}. Give a vector, a series [time, channels], "
        "a uint8 image [height, width, 3] or uint8 frames [time, height, width, 3].",
    )
    return Layout(("image", "video")[values.ndim - 3])


class Stored(Sequence[Any]):
    """Samples that are read on access, and so need not fit in memory. A missing one is None."""

    layout: Layout | None = None

    @abstractmethod
    def present(self) -> np.ndarray:
        """True for each sample that is not missing."""

    @abstractmethod
    def digests(self) -> list[str]:
        """A hash of each sample's content; empty for a missing one."""


Samples = Sequence[Any] | np.ndarray


def known_sound(samples: Samples) -> bool:
    """True if the samples are one finite array, so that all are as good as the first."""
    if not isinstance(samples, np.ndarray) or samples.dtype.kind not in "biuf":
        return False
    return bool(np.isfinite([samples.min(), samples.max()]).all())


def present_in(samples: Samples) -> np.ndarray:
    if isinstance(samples, Stored):
        return samples.present()
    return np.array([sample is not None for sample in samples])


def digests_of(samples: Samples) -> list[str]:
    if isinstance(samples, Stored):
        return samples.digests()
    return ["" if sample is None else digest(sample) for sample in samples]


class Joined(Stored):
    """One sequence of samples after another."""

    def __init__(self, first: Samples, second: Samples, layout: Layout) -> None:
        self.first, self.second, self.layout = first, second, layout

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, index: Any) -> Any:
        beyond = index - len(self.first)
        return self.first[index] if beyond < 0 else self.second[beyond]

    def present(self) -> np.ndarray:
        return np.concatenate([present_in(self.first), present_in(self.second)])

    def digests(self) -> list[str]:
        return digests_of(self.first) + digests_of(self.second)
