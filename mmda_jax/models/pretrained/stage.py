"""The unit at which a pretrained network can be cut, and layers that several networks share."""

import math
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Input
from mmda_jax.ops.masked import length_mask
from mmda_jax.ops.precision import widen

Steps = TypeVar("Steps", int, jax.Array)


class Training(NamedTuple):
    """What a stage needs in training.

    Attributes:
        rngs: For dropout.
        real: False for rows that are padded frames, shape [rows]. None if there are none.
    """

    rngs: nnx.Rngs
    real: jax.Array | None = None


class Stage(nnx.Module):
    """A network's stem, one of its layers, or its end.

    Matrix products run in the compute dtype; norms, residual sums and outputs are float32.
    """

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        raise NotImplementedError

    def steps(self, steps: Steps) -> Steps | int:
        """How many time steps come out when `steps` go in."""
        return steps


class BatchNorm(nnx.BatchNorm):
    """BatchNorm with PyTorch's constants, whose statistics leave padding out."""

    def __init__(self, features: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(features, momentum=0.9, epsilon=1e-5, use_fast_variance=False, rngs=rngs)

    def normalise(
        self, x: jax.Array, training: Training | None, lengths: jax.Array | None = None
    ) -> jax.Array:
        if training is None:
            return self(x, use_running_average=True)
        mask = training.real if lengths is None else length_mask(lengths, x.shape[1])
        if mask is not None:
            mask = jnp.expand_dims(mask, range(mask.ndim, x.ndim))
        return self(x, use_running_average=False, mask=mask)


def conv2d(
    inputs: int, outputs: int, size: int, stride: int = 1, *, dtype: str, rngs: nnx.Rngs
) -> nnx.Conv:
    """A square convolution without bias, padded evenly at any stride."""
    return nnx.Conv(
        inputs,
        outputs,
        (size, size),
        stride,
        padding=size // 2,
        use_bias=False,
        dtype=dtype,
        rngs=rngs,
    )


def layer_norm(width: int, eps: float = 1e-5, *, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(width, epsilon=eps, use_fast_variance=False, rngs=rngs)


def gelu(x: jax.Array) -> jax.Array:
    """The exact GELU. `jax.nn.gelu` computes it from erfc, which takes twice as long on a CPU."""
    x = widen(x)
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


def dropout(x: jax.Array, rate: float, training: Training | None) -> jax.Array:
    return x if training is None else nnx.Dropout(rate)(x, rngs=training.rngs)
