"""A saved model as one StableHLO program, which serves without this library."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmda_jax.core import Audio, Input, require, require_choice
from mmda_jax.data.samples import Samples
from mmda_jax.predictor import Predictor
from mmda_jax.storage import atomic, write_json

FORMAT_VERSION = 1
DEFAULT_STEPS = 1024  # For series that varied in length.
# A modality with a trunk gets room for one of these by default.
_LONGEST = {
    "audio": Audio(np.zeros(10_000, np.float32), 1000),
    "text": "the " * 126,
    "image": np.zeros((8, 8, 3), np.uint8),
    "video": np.zeros((8, 8, 8, 3), np.uint8),
}


class Export:
    """The whole network, frozen layers and standardisation included, for any batch size.

    It maps a dict of arrays to probabilities [batch, classes]. Each modality has its values,
    `<name>_lengths` if they are padded to a fixed number of steps, and `<name>_present`.

    Args:
        folder: A saved model.
        steps: For some modalities, that fixed number.
    """

    def __init__(self, folder: str | Path, steps: Mapping[str, int] | None = None) -> None:
        self.predictor, steps = Predictor(folder), steps or {}
        for name, count in steps.items():
            require_choice("A modality in --steps", name, self.predictor.modalities)
            require(count > 0, f"The steps of {name} must be 1 or more.")
        self.signature: dict[str, tuple[tuple[int, ...], np.dtype]] = {}
        saved = self.predictor.saved
        for name, shape in zip(saved.modalities, saved.model.blueprint.shapes, strict=True):
            kind, dtype, varies = saved.layouts[name].kind, np.dtype("f"), name in steps
            if self.predictor.trunks[name]:
                example = self._preprocess(name, _LONGEST[kind])
                shape, dtype, varies = example.shape, example.dtype, True
            if kind != "vector" and (varies or shape[0] is None):
                self.signature[f"{name}_lengths"] = (), np.dtype(np.int32)
                shape = (steps.get(name, shape[0]), *shape[1:])
            self.signature[name] = tuple(size or DEFAULT_STEPS for size in shape), dtype
            self.signature[f"{name}_present"] = (), np.dtype(bool)

    def write(self, path: str | Path) -> None:
        """Writes a serialised `jax.export.Exported`, and its classes and inputs as `path`.json."""
        path, (batch,) = Path(path).expanduser(), jax.export.symbolic_shape("batch")
        described = path.with_name(f"{path.name}.json")
        require(
            described.exists() or not path.exists(),
            f"{path} exists and is no earlier export. Give another --output.",
        )
        inputs = {k: jax.ShapeDtypeStruct((batch, *s), t) for k, (s, t) in self.signature.items()}
        # An accelerator's own kernels, such as fused attention, do not lower for a CPU.
        platforms = ("cpu", "cuda") if jax.default_backend() == "cpu" else None
        exported = jax.export.export(jax.jit(self._probabilities), platforms=platforms)(inputs)
        with atomic(path) as scratch:
            scratch.write_bytes(exported.serialize())
        shapes = {
            k: {"shape": ["batch", *s], "dtype": t.name} for k, (s, t) in self.signature.items()
        }
        classes = self.predictor.classes
        write_json(
            described, {"format_version": FORMAT_VERSION, "classes": classes, "inputs": shapes}
        )

    def inputs(self, samples: Mapping[str, Samples]) -> dict[str, np.ndarray]:
        """The program's arguments for raw samples: the reference for a server's preprocessing."""
        rows = len(next(iter(samples.values())))
        arrays = {k: np.zeros((rows, *shape), t) for k, (shape, t) in self.signature.items()}
        for name in self.predictor.modalities:
            for row, sample in enumerate(samples[name]):
                if (read := self.predictor.read(name, sample)) is None:
                    continue
                x, room = self._preprocess(name, read), arrays[name].shape[1]
                fits = len(x) <= room if f"{name}_lengths" in arrays else len(x) == room
                require(fits, f"A sample of {name} has {len(x)} steps; the export takes {room}.")
                arrays[name][row, : len(x)], arrays[f"{name}_present"][row] = x, True
                if f"{name}_lengths" in arrays:
                    arrays[f"{name}_lengths"][row] = len(x)
        return arrays

    def _preprocess(self, name: str, sample: Any) -> np.ndarray:
        trunk = self.predictor.trunks[name]
        return trunk.preprocess(sample) if trunk else sample

    def _probabilities(self, arrays: Mapping[str, jax.Array]) -> jax.Array:
        saved, inputs = self.predictor.saved, {}
        for name, trunk in self.predictor.trunks.items():
            x = Input(arrays[name], arrays.get(f"{name}_lengths"))
            x = trunk.apply(x) if trunk else x
            scale: Any = saved.statistics.get(name)
            values = jnp.asarray(scale.standardise(x.values)) if scale else x.values
            inputs[name] = Input(values, x.lengths, arrays[f"{name}_present"])
        return jax.nn.softmax(saved.model.classifier(inputs))
