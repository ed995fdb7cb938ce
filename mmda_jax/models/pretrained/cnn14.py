"""CNN14 of PANNs (Kong et al., 2020)."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax.core import Input, Sample, UserError
from mmda_jax.models.pretrained.audio import AudioSpec, Resampler
from mmda_jax.models.pretrained.files import converted_file
from mmda_jax.models.pretrained.loading import Part, WeightFile, under
from mmda_jax.models.pretrained.network import Network
from mmda_jax.models.pretrained.spec import EVERYTHING
from mmda_jax.models.pretrained.stage import BatchNorm, Stage, Steps, Training, conv2d, dropout
from mmda_jax.ops.masked import length_mask, masked_mean, zero_masked
from mmda_jax.ops.precision import widen

_BANDS, _MIN_FRAMES, _BLOCKS = 64, 32, 6
_BLOCK_NAMES = {"conv1": "conv1", "norm1": "bn1", "conv2": "conv2", "norm2": "bn2"}
_IGNORED = r"(spectrogram_extractor|logmel_extractor|fc_audioset)\."
# The shape of a file's mel matrix tells its sampling rate, FFT size and top frequency.
_MEL_MATRIX = "logmel_extractor.melW"
_FRONT_ENDS: dict[tuple[int, ...], tuple[int, int, int]] = {
    (513, _BANDS): (32000, 1024, 14000),
    (257, _BANDS): (16000, 512, 8000),
}


@dataclass(frozen=True)
class Cnn14(AudioSpec):
    """CNN14 on sounds, at 32 or 16 kHz. A layer is a block of two convolutions.

    The network pools over time itself, so the head sees a sequence of one step.
    """

    tuned: int = EVERYTHING

    def source(self) -> Path:
        return converted_file(self.weights, "https://zenodo.org/record/3987831")

    def network(self) -> Network:
        dtype = self.compute_dtype
        whole = self.layers in (0, _BLOCKS)  # fc1 fits only the last block
        file = WeightFile(self.source(), "module.", _IGNORED if whole else rf"{_IGNORED}|fc1\.")
        mel_shape = file.shape(_MEL_MATRIX)
        if mel_shape not in _FRONT_ENDS:
            raise UserError(
                f"{file.path} has {_MEL_MATRIX!r} in shape {list(mel_shape)}. Use the weights of "
                "Cnn14 or Cnn14_16k."
            )
        first = file.shape("conv_block1.conv1.weight")[0]
        widths = [1] + [first * 2**i for i in range(_BLOCKS)]
        return Network(
            preprocess=LogMel(*_FRONT_ENDS[mel_shape], self.max_seconds),
            stem=Part(BandNorm, {"norm": "bn0"}),
            layers=[
                Part(
                    partial(ConvBlock, *channels, dtype, last=i == _BLOCKS),
                    under(f"conv_block{i}", _BLOCK_NAMES),
                )
                for i, channels in enumerate(pairwise(widths), start=1)
            ],
            end=[Part(partial(ClipPooling, widths[-1], whole, dtype), {"dense": "fc1"})],
            file=file,
            batch_steps=512,
        )


class LogMel:
    """A Slaney mel spectrogram in decibels, [time, 64], at 100 frames a second."""

    def __init__(self, rate: int, fft: int, top_frequency: int, max_seconds: float) -> None:
        from transformers.audio_utils import mel_filter_bank, window_function

        self._hop = rate // 100
        self._resample = Resampler(rate, (_MIN_FRAMES - 1) * self._hop, max_seconds)
        self._window = window_function(fft, "hann")
        self._filters = mel_filter_bank(
            fft // 2 + 1, _BANDS, 50, top_frequency, rate, norm="slaney", mel_scale="slaney"
        )

    @property
    def blank(self) -> np.ndarray:
        return np.zeros((_MIN_FRAMES, _BANDS), np.float32)

    def steps(self, sample: Sample) -> int:
        return 1 + self._resample.length(sample) // self._hop

    def __call__(self, sample: Sample) -> np.ndarray:
        from transformers.audio_utils import spectrogram

        return spectrogram(
            self._resample(sample),
            self._window,
            len(self._window),
            self._hop,
            power=2.0,
            mel_filters=self._filters,
            log_mel="dB",
        ).T


class BandNorm(Stage):
    """BatchNorm of each mel band and, in training, SpecAugment."""

    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.norm = BatchNorm(_BANDS, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        values = self.norm.normalise(x.values, training, x.lengths)
        if training is not None:
            rows, steps, _ = values.shape
            lengths = jnp.full(rows, steps) if x.lengths is None else x.lengths
            times = _stripes(training.rngs, lengths, steps, 64)
            bands = _stripes(training.rngs, jnp.full(rows, _BANDS), _BANDS, 8)
            values = jnp.where(times[:, :, None] | bands[:, None], 0, values)
        return Input(values[..., None], x.lengths)


def _stripes(rngs: nnx.Rngs, lengths: jax.Array, size: int, limit: int) -> jax.Array:
    """True on two random stripes narrower than `limit` inside each row, shape [rows, size]."""
    shape, room = (len(lengths), 2, 1), lengths[:, None, None]
    widths = jax.random.randint(rngs.dropout(), shape, 0, jnp.minimum(limit, room))
    starts = jax.random.randint(rngs.dropout(), shape, 0, room - widths)
    offsets = jnp.arange(size) - starts
    return ((offsets >= 0) & (offsets < widths)).any(1)


class ConvBlock(Stage):
    """Two convolutions on [rows, time, mel, channels], then pooling in all blocks but the last."""

    def __init__(
        self, inputs: int, outputs: int, dtype: str, *, last: bool, rngs: nnx.Rngs
    ) -> None:
        self.pool = 1 if last else 2
        self.conv1 = conv2d(inputs, outputs, 3, dtype=dtype, rngs=rngs)
        self.norm1 = BatchNorm(outputs, rngs=rngs)
        self.conv2 = conv2d(outputs, outputs, 3, dtype=dtype, rngs=rngs)
        self.norm2 = BatchNorm(outputs, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        maps, mask = x.values, length_mask(x.lengths, x.values.shape[1])
        for conv, norm in ((self.conv1, self.norm1), (self.conv2, self.norm2)):
            maps = nnx.relu(norm.normalise(conv(zero_masked(maps, mask)), training, x.lengths))
        window = (self.pool, self.pool)
        maps = dropout(nnx.avg_pool(maps, window, window), 0.2, training)
        return Input(maps, None if x.lengths is None else self.steps(x.lengths))

    def steps(self, steps: Steps) -> Steps:
        return steps // self.pool


class ClipPooling(Stage):
    """The mean over mel, the maximum plus the mean over time, and the embedding layer."""

    def __init__(self, width: int, embed: bool, dtype: str, *, rngs: nnx.Rngs) -> None:
        self.dense = nnx.Linear(width, width, dtype=dtype, rngs=rngs) if embed else None

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        mask = length_mask(x.lengths, x.values.shape[1])
        frames = zero_masked(x.values.mean(2), mask)  # Never negative, so zeros cannot win.
        clip = dropout(frames.max(1) + masked_mean(frames, mask, axis=1), 0.5, training)
        if self.dense is not None:
            clip = dropout(nnx.relu(widen(self.dense(clip))), 0.5, training)
        return Input(clip[:, None])

    def steps(self, steps: Steps) -> int:
        return 1
