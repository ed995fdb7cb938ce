"""The description of a pretrained network, from which its trunk and tail are built."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mmda_jax.core import Sample
from mmda_jax.models.pretrained.loading import Part, WeightFile


class Preprocessor(Protocol):
    """Turns a sample into a network's input, [steps, ...], on the host."""

    @property
    def blank(self) -> np.ndarray:
        """Zeros in the shape and dtype of one short input."""

    def steps(self, sample: Sample) -> int:
        """The length of the input for `sample`, without computing it."""

    def __call__(self, sample: Sample) -> np.ndarray: ...


class Network(NamedTuple):
    """Preprocessing and stages, which together map a sample to features [time, channels].

    Attributes:
        preprocess: Makes the stem's input.
        stem: What precedes the layers.
        layers: What the settings `layers` and `tuned` count.
        end: What follows the last kept layer, if anything.
        file: Holds the weights.
        batch_steps: How many input steps the trunk takes at once on a CPU.
        per_frame: Whether the stages read each step as an image of its own.
    """

    preprocess: Preprocessor
    stem: Part
    layers: Sequence[Part]
    end: Sequence[Part]
    file: WeightFile
    batch_steps: int
    per_frame: bool = False


class Cut(NamedTuple):
    """A network's kept stages, divided between the trunk and the tail."""

    network: Network
    frozen: Sequence[Part]
    tuned: Sequence[Part]
