"""The types that data, models, methods and the trainer share."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax
from flax import nnx

UNLABELLED = -1


class UserError(Exception):
    """A mistake in settings or data. The message names the cause and the remedy."""


def require(condition: bool, message: str) -> None:
    """Raises a `UserError` with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)


def require_choice(setting: str, value: str, choices: Collection[str]) -> None:
    """Raises a `UserError` that lists the choices unless `value` is one of them."""
    require(value in choices, f"{setting} is {value!r}; choose from {', '.join(choices)}.")


def require_at_least(minimum: float, settings: object, *names: str) -> None:
    """Raises a `UserError` unless each named attribute is finite and at least `minimum`."""
    for name in names:
        value = getattr(settings, name)
        require(minimum <= value < math.inf, f"{name} is {value}; it must be {minimum} or more.")


class Problems(list[str]):
    """Gathers mistakes, so that a user learns of all of them at once."""

    SHOWN = 200

    @contextmanager
    def noting(self, place: str = "") -> Iterator[None]:
        """Records a `UserError` from the block, after `place`, instead of raising it."""
        try:
            yield
        except UserError as error:
            self.append(f"{place}: {error}" if place else str(error))

    def refuse(self) -> None:
        """Raises one `UserError` that lists the problems, if there are any."""
        require(len(self) != 1, "".join(self[:1]))
        more = [f"and {len(self) - self.SHOWN:,} more."] * (len(self) > self.SHOWN)
        require(not self, "\n- ".join([f"{len(self):,} problems:", *self[: self.SHOWN], *more]))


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
        present: False where a row lacks this modality, and so holds filler. None if no row does.
    """

    values: jax.Array
    lengths: jax.Array | None = None
    present: jax.Array | None = None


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

    def preprocess(self, sample: Sample) -> np.ndarray:
        """The part of the work that is done on the host: a sample as an array [steps, ...]."""

    def apply(self, x: Input) -> Input:
        """The rest, as a traceable function of a padded batch of such arrays."""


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

    def check(self) -> None:
        """Raises a `UserError` if files that the encoder needs cannot be had. It is quick."""

    def trunk(self) -> Trunk | None:
        """The fixed front, or None if the tail reads the samples as they are."""

    def tail(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> Encoder:
        """A new tail for inputs like one of `shape`, which has no batch axis."""


class Modality(NamedTuple):
    """A modality's name and the names of its conditions. Condition 0 is clean.

    Modalities are numbered in the sorted order of their names.
    """

    name: str
    conditions: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Domain:
    """A subject, or a set of samples under one condition vector.

    Attributes:
        rows: Opaque ids. Their order says nothing about the classes.
        conditions: One index per modality; 0 is clean.
        labels: A class index or `UNLABELLED` per row, or None where labels are withheld.
    """

    name: str
    rows: np.ndarray
    conditions: tuple[int, ...]
    labels: np.ndarray | None = None

    @property
    def shifts(self) -> int:
        """The number of shifted modalities: 1 in an F-target, more in a U-target."""
        return sum(condition != 0 for condition in self.conditions)


@dataclass(frozen=True, eq=False)
class Sources:
    """The labelled domains, which are all that a source stage may see."""

    modalities: tuple[Modality, ...]
    classes: int
    domains: tuple[Domain, ...]


@dataclass(frozen=True, eq=False)
class Task:
    """One adaptation problem. It holds no target label, test row or U-target."""

    name: str
    sources: Sources
    targets: tuple[Domain, ...]


@dataclass(frozen=True, eq=False)
class Holdout:
    """What only the evaluator sees: the test domains, and the task's targets with labels."""

    tests: tuple[Domain, ...]
    targets: tuple[Domain, ...]


class Draw(NamedTuple):
    """One stream's rows for every step of an epoch. All arrays are [steps, n].

    Attributes:
        domain: Each row's index among the domains that the stream draws from.
        labels: Labels or pseudo-labels, if the stream has any.
        mask: False for filler rows. None means that all rows count.
    """

    rows: np.ndarray
    domain: np.ndarray
    labels: np.ndarray | None = None
    mask: np.ndarray | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stream:
    """One step of a `Draw`: a static span of the batch's rows, and what is known of them."""

    start: int = field(metadata={"static": True})
    stop: int = field(metadata={"static": True})
    conditions: jax.Array  # [n, modalities]
    domain: jax.Array
    known_labels: jax.Array | None
    mask: jax.Array | None
    present: jax.Array | None = None  # [n, modalities]

    def __len__(self) -> int:
        return self.stop - self.start

    def having(self, m: int) -> jax.Array | None:
        """The rows that count and have modality `m`; None if all do."""
        if self.present is None:
            return self.mask
        return self.present[:, m] if self.mask is None else self.present[:, m] & self.mask

    @property
    def labels(self) -> jax.Array:
        if self.known_labels is None:
            raise ValueError("This stream is unlabelled: its plan supplied no labels.")
        return self.known_labels

    def of(self, x: jax.Array) -> jax.Array:
        """This stream's rows of an array that covers the whole batch."""
        return x[self.start : self.stop]


class Batch(NamedTuple):
    """All streams' rows, joined so that each encoder runs once."""

    inputs: Inputs
    streams: Mapping[str, Stream]

    @property
    def present(self) -> list[jax.Array | None]:
        """Per modality, the rows of the whole batch that have it; None if all do."""
        return [self.inputs[name].present for name in sorted(self.inputs)]


Metrics = dict[str, jax.Array]
# (settings, model, batch, rngs, share of the stage that is done) -> loss, terms to log
Objective = Callable[[Any, Any, Batch, nnx.Rngs, jax.Array], tuple[jax.Array, Metrics]]
# Host-side arrays of fixed shapes that a stage carries from epoch to epoch.
Memo = dict[str, np.ndarray]
# Applies fn(model, inputs) to rows in evaluation mode and returns NumPy arrays.
Infer = Callable[[Callable[[Any, Inputs], Any], np.ndarray], Any]
Plan = Callable[[Memo, np.random.Generator], dict[str, Draw]]
Refresh = Callable[[Memo, Infer, int], Memo]


class Group(NamedTuple):
    """Parameters, and a hashable function from the stage's progress to their optimiser."""

    parameters: nnx.filterlib.Filter
    optimizer: Callable[[jax.Array], optax.GradientTransformation]


class Update(NamedTuple):
    """One gradient step, taken `repeats` times. Parameters in no group stay as they are.

    Equal updates share a compiled step, so `objective` should be a module-level function.
    """

    objective: Objective
    groups: tuple[Group, ...]
    repeats: int = 1


@dataclass(frozen=True)
class Stage:
    """A stretch of training.

    Attributes:
        settings: Frozen; everything that the functions below depend on, apart from the data.
        init: Builds this stage's model and memo from the previous model. It reads no data.
        plan: Chooses the rows of every step of one epoch.
        updates: Run in order on each batch.
        refresh: Runs before each epoch's plan, for work that needs a whole domain.
    """

    name: str
    settings: Hashable
    epochs: int
    steps_per_epoch: int
    init: Callable[[Any, nnx.Rngs], tuple[nnx.Module, Memo]]
    plan: Plan
    updates: tuple[Update, ...]
    refresh: Refresh | None = None
