"""Synthetic shifts: what turns a clean sample into one of a target condition."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import soxr

from mmda_jax.core import Audio, Sample, require, require_at_least
from mmda_jax.data.media import read_audio
from mmda_jax.data.readers import require_files
from mmda_jax.data.settings import DataSettings
from mmda_jax.data.statistics import channel_statistics
from mmda_jax.data.visual_shifts import ImageCorruption, PixelNoise

Corruption = Callable[[Any, np.random.Generator], Sample]

# Severities 1 to 5 of Kinetics50-C (Yang et al., ICLR 2024).
AUDIO_DEVIATIONS = (0.08, 0.12, 0.18, 0.26, 0.38)
BACKGROUND_DECIBELS = (1, 2, 4, 6, 8)


class Shift(Protocol):
    """A frozen dataclass of settings.

    Attributes:
        kinds: Those of the samples that it applies to.
        random: False spares seeding a generator for each sample, which a small one notices.
    """

    kinds: ClassVar[tuple[str, ...]]
    random: ClassVar[bool] = True

    def check(self, root: Path) -> None:
        """Raises a `UserError` if a file or package that the shift needs is missing."""

    def corruption(self, source: Iterable[Any], root: Path) -> Corruption:
        """A `functools.partial`, so that its arguments can key the trunk cache.

        `source` yields the clean labelled samples, for shifts that are relative to them.
        `root` is the folder of noise recordings.
        """


def noise_folder(data: DataSettings) -> Path:
    return Path(data.noise_root or data.root).expanduser()


@dataclass(frozen=True)
class SensorNoise(Shift):
    """Gaussian noise of `scale` times each channel's deviation in the source."""

    kinds = ("series", "vector")
    scale: float = 1.5

    def __post_init__(self) -> None:
        require_at_least(0, self, "scale")

    def corruption(self, source: Iterable[np.ndarray], root: Path) -> Corruption:
        return partial(_add_noise, deviation=self.scale * channel_statistics(source).deviation)


@dataclass(frozen=True)
class Rotation(Shift):
    """Turns every three consecutive channels about (1, 1, 1), like a sensor worn askew."""

    kinds = ("series", "vector")
    random = False
    degrees: float = 60.0

    def corruption(self, source: Iterable[np.ndarray], root: Path) -> Corruption:
        # From the unit quaternion (x, x, x, w), without the slow import of SciPy. Stored runs are
        # keyed by the matrix's bits, which the order of these operations decides.
        part = np.deg2rad(self.degrees / np.sqrt(3))
        angle = np.sqrt(part * part * 3)
        x, w = np.sin(angle / 2) / (angle or 1) * part, np.cos(angle / 2)
        a, b, c = w * w - x * x, 2 * (x * x - x * w), 2 * (x * x + x * w)
        matrix = np.array([[a, b, c], [c, a, b], [b, c, a]])
        return partial(_rotate, matrix=matrix.astype(np.float32))


@dataclass(frozen=True)
class _AudioLevel(Shift):
    """How loud a noise is.

    Attributes:
        snr_db: Each clip's power over the noise's, in decibels.
        severity: 1 to 5 sets the absolute level of Kinetics50-C instead; 0 uses `snr_db`.
    """

    kinds = ("audio",)
    snr_db: float = 5.0
    severity: int = 0

    def __post_init__(self) -> None:
        require(0 <= self.severity <= 5, f"severity is {self.severity}; it must be 0 to 5.")
        require(abs(self.snr_db) <= 200, f"snr_db is {self.snr_db}; it must be within 200 of 0.")


@dataclass(frozen=True)
class AudioNoise(_AudioLevel):
    """Gaussian noise on the waveform."""

    def corruption(self, source: Iterable[Audio], root: Path) -> Corruption:
        gain = AUDIO_DEVIATIONS[self.severity - 1] if self.severity else None
        return partial(_mix, recording=None, gain=gain, snr_db=self.snr_db)


@dataclass(frozen=True)
class Background(_AudioLevel):
    """The recording in `file`, looped or cut to each clip. A relative path starts at the root."""

    file: str = "noise.wav"

    def check(self, root: Path) -> None:
        require_files(
            root / Path(self.file).expanduser(),
            remedy="Set --config.data.noise_root to the folder that holds this noise recording, "
            "or the shift's `file` to another WAV, FLAC or Ogg file.",
        )

    def corruption(self, source: Iterable[Audio], root: Path) -> Corruption:
        path = root / Path(self.file).expanduser()
        recording = read_audio(path)
        require(bool(recording.waveform.any()), f"{path} is silent.")
        gain = 10 ** (BACKGROUND_DECIBELS[self.severity - 1] / 20) if self.severity else None
        return partial(_mix, recording=recording, gain=gain, snr_db=self.snr_db)


@dataclass(frozen=True)
class WordMask(Shift):
    """Replaces `share` of a text's words, rounded at random, by `[MASK]`."""

    kinds = ("text",)
    share: float = 0.2

    def __post_init__(self) -> None:
        require(0 <= self.share <= 1, f"share is {self.share}; it must be between 0 and 1.")

    def corruption(self, source: Iterable[str], root: Path) -> Corruption:
        return partial(_mask_words, share=self.share)


def _mask_words(text: str, rng: np.random.Generator, *, share: float) -> str:
    words = text.split()
    for i in rng.choice(len(words), int(share * len(words) + rng.random()), replace=False):
        words[i] = "[MASK]"
    return " ".join(words)


def _add_noise(x: np.ndarray, rng: np.random.Generator, *, deviation: np.ndarray) -> np.ndarray:
    return x + deviation * rng.standard_normal(x.shape, np.float32)


def _rotate(x: np.ndarray, rng: np.random.Generator, *, matrix: np.ndarray) -> np.ndarray:
    require(x.shape[-1] % 3 == 0, f"A rotation needs channels in threes, not {x.shape[-1]}.")
    return (x.reshape(-1, 3) @ matrix.T).reshape(x.shape)


def _mix(
    clip: Audio,
    rng: np.random.Generator,
    *,
    recording: Audio | None,
    gain: float | None,
    snr_db: float,
) -> Audio:
    """Adds the recording or white noise, times `gain` or else at `snr_db`, and clips the sum."""
    length = len(clip.waveform)
    if recording is None:
        noise = rng.standard_normal(length, np.float32)
    else:
        used = recording.waveform[: (length // clip.rate + 2) * recording.rate]  # It may be long.
        noise = np.resize(soxr.resample(used, recording.rate, clip.rate), length)
    if gain is None:
        ratio = np.linalg.norm(clip.waveform) / max(float(np.linalg.norm(noise)), 1e-12)
        gain = float(ratio) * 10 ** (-snr_db / 20)
    return Audio((clip.waveform + gain * noise).clip(-1, 1), clip.rate)


SHIFTS: dict[str, type] = {
    "sensor_noise": SensorNoise,
    "rotation": Rotation,
    "audio_noise": AudioNoise,
    "background": Background,
    "word_mask": WordMask,
    "pixel_noise": PixelNoise,
    "image_corruption": ImageCorruption,
}
