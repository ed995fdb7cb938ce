"""Small encoders that train from scratch, for sensor series and ready features."""

from dataclasses import dataclass
from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Encoder, Input, Trunk, require, require_at_least
from mmda_jax.models.layers import Conv1d, Dense, Embedding
from mmda_jax.models.sequence import Lstm
from mmda_jax.ops.masked import length_mask, masked_mean, zero_masked

KERNEL = 5
SERIES = ("time", "channels")


class ConvEncoder(Encoder):
    """Convolutions of stride 2, then the mean over time."""

    def __init__(self, channels: tuple[int, ...], width: int, rngs: nnx.Rngs) -> None:
        self.width = width
        self.convs = nnx.List(Conv1d(a, b, KERNEL, 2, rngs) for a, b in pairwise(channels))
        self.embedding = Embedding(channels[-1], width, rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        for conv in self.convs:
            x = _relu(conv(x))
        real = length_mask(x.lengths, x.values.shape[1])
        return self.embedding(masked_mean(x.values, real, axis=1))


class CnnLstmEncoder(Encoder):
    """MuSACo's physiological network: two pooled convolutions, then an LSTM's final state."""

    def __init__(self, channels: int, stride: int, hidden: int, width: int, rngs: nnx.Rngs) -> None:
        self.width = width
        self.first = Conv1d(channels, 16, KERNEL, stride, rngs)
        self.second = Conv1d(16, 32, KERNEL, 1, rngs)
        self.lstm = Lstm(32, hidden, rngs=rngs)
        self.embedding = Embedding(hidden, width, rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        for conv in (self.first, self.second):
            x = _max_of_pairs(_relu(conv(x)))
        return self.embedding(self.lstm(x.values, x.lengths)[1])


class VectorEncoder(Encoder):
    """One hidden layer over a vector of features."""

    def __init__(self, channels: int, hidden: int, width: int, rngs: nnx.Rngs) -> None:
        self.width = width
        self.hidden = Dense(channels, hidden, rngs)
        self.embedding = Embedding(hidden, width, rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        return self.embedding(jax.nn.relu(self.hidden(x.values)))


def _relu(x: Input) -> Input:
    # Its gradient needs only a mask. That of `jax.nn.relu` takes a tenth more of a CPU's step.
    return x._replace(values=jnp.where(x.values <= 0, 0, x.values))


def _max_of_pairs(x: Input) -> Input:
    """Halves the time axis. The values are not negative, so padding with zeros never wins."""
    rows, steps, channels = x.values.shape
    values = zero_masked(x.values, length_mask(x.lengths, steps))
    pairs = jnp.pad(values, ((0, 0), (0, steps % 2), (0, 0))).reshape(rows, -1, 2, channels)
    lengths = None if x.lengths is None else (x.lengths + 1) // 2
    return Input(jnp.maximum(pairs[:, :, 0], pairs[:, :, 1]), lengths)


@dataclass(frozen=True)
class ScratchSpec:
    """Settings of all encoders that train from scratch."""

    width: int = 256
    standardise: bool = True

    def __post_init__(self) -> None:
        require_at_least(2, self, "width")

    def check(self) -> None:
        """It needs no file."""

    def trunk(self) -> Trunk | None:
        return None


def _channels(shape: tuple[int, ...], axes: tuple[str, ...]) -> int:
    require(
        len(shape) == len(axes),
        f"this encoder reads [{', '.join(axes)}], but a sample has shape {list(shape)}.",
    )
    return shape[-1]


@dataclass(frozen=True)
class ConvSpec(ScratchSpec):
    """Settings of `ConvEncoder`: one convolution per entry of `channels`."""

    channels: tuple[int, ...] = (32, 64, 64)

    def tail(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> Encoder:
        return ConvEncoder((_channels(shape, SERIES), *self.channels), self.width, rngs)


@dataclass(frozen=True)
class CnnLstmSpec(ScratchSpec):
    """Settings of `CnnLstmEncoder`. The LSTM runs over time / (4 * stride) steps."""

    stride: int = 2
    hidden: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "stride", "hidden")

    def tail(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> Encoder:
        return CnnLstmEncoder(_channels(shape, SERIES), self.stride, self.hidden, self.width, rngs)


@dataclass(frozen=True)
class VectorSpec(ScratchSpec):
    """Settings of `VectorEncoder`."""

    hidden: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "hidden")

    def tail(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> Encoder:
        return VectorEncoder(_channels(shape, ("channels",)), self.hidden, self.width, rngs)
