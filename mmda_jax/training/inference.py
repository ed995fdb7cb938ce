"""Evaluation-mode passes over any number of rows, in batches of one size."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx

from mmda_jax.core import Encoder, Input
from mmda_jax.data.features import Features
from mmda_jax.data.loader import prefetch
from mmda_jax.models.classifier import Classifier
from mmda_jax.models.layers import Head
from mmda_jax.training.devices import Devices
from mmda_jax.training.state import Structure, Variables, split


class Inference:
    """Applies models to the rows of `features`, `batch_size` at a time."""

    def __init__(self, features: Features, devices: Devices, batch_size: int) -> None:
        self.features, self.devices, self.batch_size = features, devices, batch_size

    def apply(self, model: nnx.Module, fn: Callable[[Any, Any], Any], rows: np.ndarray) -> Any:
        """`fn(model, inputs)` as NumPy arrays with one entry per row."""
        return self._map(model, fn, self.features.take, rows)

    def embed(self, classifier: Classifier, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A look-up from positions in `rows` to fused embeddings.

        Each modality encodes a sample once per condition, however many domains show it.
        """
        tables = []
        for name, encoder in zip(classifier.modalities, classifier.encoders, strict=True):
            entries, index = np.unique(self.features.entries[name][rows], return_inverse=True)
            take = self.features.columns[name].take
            tables.append((self._map(encoder, _encode, take, entries), index))
        return lambda positions: np.concatenate([z[index[positions]] for z, index in tables], 1)

    def classify(
        self, classifier: Classifier, embedded: Callable[[np.ndarray], np.ndarray], count: int
    ) -> np.ndarray:
        """Class probabilities for the `count` positions of a look-up from `embed`."""
        return self._map(classifier.fused, _probabilities, embedded, np.arange(count))

    def _map(
        self,
        module: nnx.Module,
        fn: Callable[[Any, Any], Any],
        read: Callable[[np.ndarray], Any],
        items: np.ndarray,
    ) -> Any:
        structure, variables = split(module)
        variables = jax.device_put(variables, self.devices.replicated)
        compiled = _compile(fn, structure, self.devices)
        padded = np.pad(items, (0, -len(items) % self.batch_size), mode="edge")
        chunks = padded.reshape(-1, self.batch_size)
        batches = prefetch(lambda i: read(chunks[i]), range(len(chunks)))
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
