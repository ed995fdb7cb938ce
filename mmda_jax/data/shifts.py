"""Synthetic shifts: what turns a clean sample into one of a target condition."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mmda_jax.core import Audio, Sample, require, require_at_least
from mmda_jax.data.readers import read_audio, require_files
from mmda_jax.data.statistics import channel_statistics

Corruption = Callable[[Any, np.random.Generator], Sample]

# Severities 1 to 5 of Kinetics50-C (Yang et al., ICLR 2024).
AUDIO_DEVIATIONS = (0.08, 0.12, 0.18, 0.26, 0.38)
BACKGROUND_DECIBELS = (1, 2, 4, 6, 8)


class Shift(Protocol):
    """A frozen dataclass of settings."""

    def corruption(self, source: Iterable[Any]) -> Corruption:
        """A `functools.partial`, so that its arguments can key the trunk cache.

        `source` yields the clean labelled samples, for shifts that are relative to them.
        """


@dataclass(frozen=True)
class SensorNoise:
    """Gaussian noise of `scale` times each channel's deviation in the source."""

    scale: float = 1.5

    def __post_init__(self) -> None:
        require_at_least(0, self, "scale")

    def corruption(self, source: Iterable[np.ndarray]) -> Corruption:
        return partial(_add_noise, deviation=self.scale * channel_statistics(source).deviation)


@dataclass(frozen=True)
class Rotation:
    """Turns every three consecutive channels about (1, 1, 1), like a sensor worn askew."""

    degrees: float = 60.0

    def corruption(self, source: Iterable[np.ndarray]) -> Corruption:
        from scipy.spatial import transform

        vector = np.full(3, self.degrees / np.sqrt(3))
        matrix = transform.Rotation.from_rotvec(vector, degrees=True).as_matrix()
        return partial(_rotate, matrix=matrix.astype(np.float32))


@dataclass(frozen=True)
class _Graded:
    severity: int = 5

    def __post_init__(self) -> None:
        require(1 <= self.severity <= 5, f"severity is {self.severity}; it must be 1 to 5.")


@dataclass(frozen=True)
class AudioNoise(_Graded):
    """Gaussian noise of a fixed deviation on the waveform."""

    def corruption(self, source: Iterable[Audio]) -> Corruption:
        return partial(_add_audio_noise, deviation=AUDIO_DEVIATIONS[self.severity - 1])


@dataclass(frozen=True)
class Background(_Graded):
    """The recording in `file`, amplified and looped or cut to the clip's length."""

    file: str = ""

    def corruption(self, source: Iterable[Audio]) -> Corruption:
        require(bool(self.file), "set its `file` to a noise recording (WAV, FLAC or Ogg).")
        path = Path(self.file).expanduser()
        require_files(path, remedy="Set its `file` to a noise recording.")
        gain = 10 ** (BACKGROUND_DECIBELS[self.severity - 1] / 20)
        return partial(_add_background, noise=read_audio(path), gain=gain)


def _add_noise(x: np.ndarray, rng: np.random.Generator, *, deviation: Any) -> np.ndarray:
    return x + deviation * rng.standard_normal(x.shape, np.float32)


def _rotate(x: np.ndarray, rng: np.random.Generator, *, matrix: np.ndarray) -> np.ndarray:
    require(x.shape[-1] % 3 == 0, f"A rotation needs channels in threes, not {x.shape[-1]}.")
    return (x.reshape(-1, 3) @ matrix.T).reshape(x.shape)


def _add_audio_noise(clip: Audio, rng: np.random.Generator, *, deviation: float) -> Audio:
    return Audio(_add_noise(clip.waveform, rng, deviation=deviation).clip(-1, 1), clip.rate)


def _add_background(clip: Audio, rng: np.random.Generator, *, noise: Audio, gain: float) -> Audio:
    import soxr

    background = np.resize(soxr.resample(noise.waveform, noise.rate, clip.rate), len(clip.waveform))
    return Audio((clip.waveform + gain * background).clip(-1, 1), clip.rate)


SHIFTS: dict[str, type] = {
    "sensor_noise": SensorNoise,
    "rotation": Rotation,
    "audio_noise": AudioNoise,
    "background": Background,
}
