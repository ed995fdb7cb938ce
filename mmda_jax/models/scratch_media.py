"""Encoders for sound and small images that train from scratch, and so need no download."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import jax
import numpy as np
from flax import nnx

from mmda_jax.core import Encoder, Input, Sample, Trunk, require_at_least
from mmda_jax.models.layers import Dense, Embedding
from mmda_jax.models.pretrained.cnn14 import LogMel
from mmda_jax.models.pretrained.images import Frames
from mmda_jax.models.pretrained.network import Preprocessor
from mmda_jax.models.scratch import ConvSpec, ScratchSpec
from mmda_jax.ops.masked import length_mask, masked_mean


@dataclass(frozen=True)
class PreprocessingTrunk:
    """A trunk that has no layers."""

    preprocessor: Preprocessor
    fingerprint: str

    def output_bytes(self, sample: Sample) -> int:
        return self.preprocessor.steps(sample) * self.preprocessor.blank[0].nbytes

    def __call__(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        return [self.preprocess(sample) for sample in samples]

    def preprocess(self, sample: Sample) -> np.ndarray:
        return self.preprocessor(sample)

    def apply(self, x: Input) -> Input:
        return x


@dataclass(frozen=True)
class SpectrogramSpec(ConvSpec):
    """`ConvEncoder` on a log-mel spectrogram of a clip's first `max_seconds`; 0 keeps all."""

    max_seconds: float = 30.0

    def trunk(self) -> Trunk:
        name = f"log-mel at 16 kHz, {self.max_seconds} s"
        return PreprocessingTrunk(LogMel(16_000, 512, 8000, self.max_seconds), name)


class SmallImageEncoder(Encoder):
    """Convolutions of stride 2 on each frame, then the mean over frames."""

    def __init__(self, size: int, channels: tuple[int, ...], width: int, rngs: nnx.Rngs) -> None:
        self.width = width
        self.convs = nnx.List(Dense(9 * a, b, rngs) for a, b in pairwise((3, *channels)))
        side = -(-size // 2 ** len(channels))
        self.embedding = Embedding(side * side * channels[-1], width, rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        rows, steps, *frame = x.values.shape
        values = x.values.reshape(-1, *frame) / 64 - 2
        for conv in self.convs:
            kernel = conv.kernel[...].reshape(3, 3, values.shape[-1], -1)
            values = jax.lax.conv_general_dilated(
                values, kernel, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            values = jax.nn.relu(values + conv.bias[...])
        frames = values.reshape(rows, steps, -1)
        return self.embedding(masked_mean(frames, length_mask(x.lengths, steps), axis=1))


@dataclass(frozen=True)
class SmallImageSpec(ScratchSpec):
    """Settings of `SmallImageEncoder`, which reads images or frames resized to `size` a side."""

    standardise: bool = False
    size: int = 32
    channels: tuple[int, ...] = (16, 32, 32)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "size")

    def trunk(self) -> Trunk:
        return PreprocessingTrunk(Frames(self._resize, 0), f"frames of {self.size} pixels")

    def tail(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> Encoder:
        return SmallImageEncoder(self.size, self.channels, self.width, rngs)

    def _resize(self, image: np.ndarray) -> np.ndarray:
        from PIL import Image

        return np.asarray(Image.fromarray(image).resize((self.size, self.size)))
