"""What the audio encoders share: resampling, and a limit on duration."""

from dataclasses import dataclass

import numpy as np
import soxr

from mmda_jax.core import Audio, Sample, UserError, require_at_least
from mmda_jax.models.pretrained.spec import PretrainedSpec


@dataclass(frozen=True)
class AudioSpec(PretrainedSpec):
    """Settings of an encoder for clips of any length.

    Attributes:
        max_seconds: Keep only the start of longer clips; 0 keeps all.
    """

    max_seconds: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, self, "max_seconds")


@dataclass(frozen=True)
class Resampler:
    """Audio at `rate`, cut to `max_seconds` (unless 0) and zero-padded to `min_samples`."""

    rate: int
    min_samples: int
    max_seconds: float = 0.0

    def length(self, sample: Sample) -> int:
        audio = _as_audio(sample)
        length = int(len(audio.waveform) * self.rate / audio.rate + 0.5)
        if self.max_seconds:
            length = min(length, round(self.max_seconds * self.rate))
        return max(length, self.min_samples)

    def __call__(self, sample: Sample) -> np.ndarray:
        waveform, rate = _as_audio(sample)
        waveform = np.asarray(waveform, np.float32)
        if rate != self.rate:
            waveform = soxr.resample(waveform, rate, self.rate)
        length = self.length(sample)
        return np.pad(waveform[:length], (0, max(length - len(waveform), 0)))


def _as_audio(sample: Sample) -> Audio:
    if not isinstance(sample, Audio):
        raise UserError(
            f"This encoder reads audio, got {type(sample).__name__}. Choose one that suits the "
            "modality."
        )
    return sample
