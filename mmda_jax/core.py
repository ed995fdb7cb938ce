"""The types that data, models, methods and the trainer share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax
from flax import nnx


class UserError(Exception):
    """A mistake in settings or data. The message names the cause and the remedy."""


class Audio(NamedTuple):
    """A mono float32 waveform in [-1, 1] and its samples per second."""

    waveform: np.ndarray
    rate: int


# One modality of one sample: audio, text, or an array. Arrays are a vector [channels], a series
# [time, channels], a uint8 image [height, width, 3] or uint8 frames [time, height, width, 3].
Sample = Audio | str | np.ndarray


class Input(NamedTuple):
    """One modality of a batch.

    Attributes:
        values: Shape [rows, ...]. Samples that vary in length are zero-padded along axis 1.
        lengths: Each row's real length along axis 1, or None if nothing is padded.
    """

    values: jax.Array
    lengths: jax.Array | None = None


Inputs = Mapping[str, Input]


class Trunk(Protocol):
    """An encoder's fixed front: preprocessing and frozen layers. Its outputs can be cached."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the outputs could: with weights, cut, preprocessing or precision."""

    def output_bytes(self, sample: Sample) -> int:
        """The size of the output for `sample`, without computing it."""

    def __call__(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        """One unpadded array per sample, whatever the other samples are."""


class Encoder(nnx.Module):
    """An encoder's trainable tail: maps an `Input` to embeddings [rows, width].

    Passing `rngs` means training: dropout acts and batch statistics move. Modules store no
    random state. Parameters under an attribute named `pretrained` learn at the pretrained rate.
    """

    width: int

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        raise NotImplementedError


class EncoderSpec(Protocol):
    """A frozen dataclass of settings that builds both parts of one modality's encoder."""

    @property
    def standardise(self) -> bool:
        """Whether the tail's input channels are scaled by the labelled rows' statistics."""

    def trunk(self) -> Trunk | None:
        """The fixed front, or None if the tail reads the samples as they are."""

    def tail(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> Encoder:
        """A new tail for inputs like one of `shape`, which has no batch axis."""
