"""The dense and convolutional layers of the networks that train from scratch."""

from dataclasses import dataclass

import jax
import numpy as np
from flax import nnx

from mmda_jax.core import Input, require, require_at_least
from mmda_jax.ops.masked import length_mask, zero_masked


class Dense(nnx.Module):
    """An affine layer with PyTorch's initial weights, uniform within 1 / sqrt(inputs).

    They are drawn on the host, because JAX would compile a sampler for each new shape.
    """

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        rng = np.random.default_rng(np.asarray(jax.random.key_data(rngs.params())))
        weights = rng.uniform(-1, 1, (inputs + 1, outputs)).astype(np.float32) * inputs**-0.5
        self.kernel = nnx.Param(jax.device_put(weights[:-1]))
        self.bias = nnx.Param(jax.device_put(weights[-1]))

    def __call__(self, x: jax.Array) -> jax.Array:
        flat = x.reshape(-1, x.shape[-1]) @ self.kernel[...] + self.bias[...]
        return flat.reshape(*x.shape[:-1], -1)


class Conv1d(nnx.Module):
    """A convolution over time with half its width of zeros on each side."""

    def __init__(self, inputs: int, outputs: int, width: int, stride: int, rngs: nnx.Rngs) -> None:
        self.width, self.stride = width, stride
        self.dense = Dense(width * inputs, outputs, rngs)

    def __call__(self, x: Input) -> Input:
        _, steps, channels = x.values.shape
        values = jax.lax.conv_general_dilated(
            zero_masked(x.values, length_mask(x.lengths, steps)),
            self.dense.kernel[...].reshape(self.width, channels, -1),
            window_strides=(self.stride,),
            padding=[(self.width // 2, self.width // 2)],
            dimension_numbers=("NWC", "WIO", "NWC"),
        )
        lengths = None if x.lengths is None else -(-x.lengths // self.stride)
        return Input(values + self.dense.bias[...], lengths)


@dataclass(frozen=True)
class HeadSpec:
    """The shape of every two-layer head."""

    hidden: int = 128
    dropout: float = 0.0

    def __post_init__(self) -> None:
        require_at_least(1, self, "hidden")
        require(0 <= self.dropout < 1, f"dropout is {self.dropout}; it must be in [0, 1).")


class Head(nnx.Module):
    """Dense, ReLU, dropout, dense. It has no batch statistics for augmented rows to skew."""

    def __init__(self, inputs: int, outputs: int, spec: HeadSpec, rngs: nnx.Rngs) -> None:
        self.hidden = Dense(inputs, spec.hidden, rngs)
        self.dropout = nnx.Dropout(spec.dropout)
        self.output = Dense(spec.hidden, outputs, rngs)

    def __call__(self, z: jax.Array, rngs: nnx.Rngs | None = None) -> jax.Array:
        hidden = jax.nn.relu(self.hidden(z))
        return self.output(self.dropout(hidden, deterministic=rngs is None, rngs=rngs))


class Embedding(nnx.Module):
    """An encoder's last layer: dense, then LayerNorm, without which SEAL does not train."""

    def __init__(self, inputs: int, width: int, rngs: nnx.Rngs) -> None:
        self.dense = Dense(inputs, width, rngs)
        self.norm = nnx.LayerNorm(width, epsilon=1e-5, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(self.dense(x))
