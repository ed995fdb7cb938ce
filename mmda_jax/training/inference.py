"""Evaluation-mode passes over any number of rows, in batches of one size."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from mmda_jax.core import Encoder, Input
from mmda_jax.data.columns import EVERY_ROW
from mmda_jax.data.features import Features
from mmda_jax.data.loader import prefetch
from mmda_jax.models.classifier import Classifier
from mmda_jax.models.layers import Head
from mmda_jax.training.devices import Devices
from mmda_jax.training.state import Parts, Structure, Variables, split

ABSENT = -1  # Each modality's table of embeddings ends in a masked one.


@dataclass(frozen=True)
class Embedded:
    """Per modality, a table of distinct embeddings and each row's index in it."""

    parts: tuple[tuple[np.ndarray, np.ndarray], ...]

    def __len__(self) -> int:
        return len(self.parts[0][1])

    def at(self, positions: np.ndarray, share: slice = EVERY_ROW) -> np.ndarray:
        """The fused head's input for the rows at `positions[share]`."""
        return np.concatenate([z[index[positions[share]]] for z, index in self.parts], 1)

    def alone(self, m: int) -> "Embedded":
        """The same rows with every modality but `m` masked."""
        masked = [(z, np.full_like(index, ABSENT)) for z, index in self.parts]
        return Embedded((*masked[:m], self.parts[m], *masked[m + 1 :]))


class Inference:
    """Applies models to the rows of `features`, `batch_size` at a time."""

    def __init__(self, features: Features, devices: Devices, batch_size: int) -> None:
        self.features, self.devices, self.batch_size = features, devices, batch_size

    def apply(self, model: Parts, fn: Callable[[Any, Any], Any], rows: np.ndarray) -> Any:
        """`fn(merged model, inputs)` as NumPy arrays with one entry per row."""
        return self._map(model, fn, self.features.take, rows)

    def embed(self, classifier: Classifier, rows: np.ndarray) -> Embedded:
        """The rows' embeddings. A modality encodes a sample once per condition, in any domain."""
        features, parts = self.features, []
        for name, encoder in zip(classifier.modalities, classifier.encoders, strict=True):
            entries, index = np.unique(features.entries[name][rows], return_inverse=True)
            z = self._map(split(encoder), _encode, features.columns[name].take, entries)
            if features.present is not None:
                index[~features.present[rows, [*features.columns].index(name)]] = ABSENT
            parts.append((np.concatenate([z, np.zeros_like(z[:1])]), index))
        return Embedded(tuple(parts))

    def classify(self, classifier: Classifier, embedded: Embedded) -> np.ndarray:
        """The class probabilities of each embedded row."""
        head = split(classifier.fused)
        return self._map(head, _probabilities, embedded.at, np.arange(len(embedded)))

    def _map(
        self,
        module: Parts,
        fn: Callable[[Any, Any], Any],
        read: Callable[[np.ndarray, slice], Any],
        items: np.ndarray,
    ) -> Any:
        structure, variables = module
        variables = self.devices.replicate(variables)
        compiled = _compile(fn, structure, self.devices)
        padded = np.pad(items, (0, -len(items) % self.batch_size), mode="edge")
        chunks = padded.reshape(-1, self.batch_size)
        share = self.devices.share(self.batch_size)
        batches = prefetch(
            lambda i: self.devices.spread(read(chunks[i], share), self.batch_size),
            range(len(chunks)),
        )
        outputs = jax.device_get([compiled(variables, batch) for batch in batches])
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(items)], *outputs)


@functools.lru_cache(maxsize=128)
def _compile(fn: Callable[[Any, Any], Any], structure: Structure, devices: Devices) -> Any:
    def infer(variables: Variables, inputs: Any) -> Any:
        return fn(structure.merge(variables), inputs)

    whole = devices.replicated
    return jax.jit(infer, in_shardings=(whole, devices.by_row), out_shardings=whole)


def _encode(encoder: Encoder, x: Input) -> jax.Array:
    return encoder(x)


def _probabilities(head: Head, z: jax.Array) -> jax.Array:
    return jax.nn.softmax(head(z))
