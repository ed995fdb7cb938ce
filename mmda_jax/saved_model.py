"""A trained model as a folder: JSON settings and safetensors weights, and no training sample."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import safetensors.numpy
from flax import nnx

from mmda_jax import __version__
from mmda_jax.core import EncoderSpec, UserError, require
from mmda_jax.data.samples import Layout
from mmda_jax.data.statistics import Statistics
from mmda_jax.models.classifier import Blueprint, CoTrainingModel, Model, new_class_heads, new_model
from mmda_jax.models.layers import HeadSpec
from mmda_jax.models.pretrained.files import model_files
from mmda_jax.models.pretrained.spec import PretrainedSpec
from mmda_jax.settings import build, build_encoder
from mmda_jax.storage import file_name, read_json, write_json

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_EXAMPLE_STEPS = 16  # For a tail whose inputs vary in length; no weight depends on it.


@dataclass(frozen=True)
class SavedModel:
    """All that turns raw samples into class probabilities.

    Attributes:
        model: The classifier and, in a source model that can still adapt, its class heads.
        config: The run's settings as JSON. Its encoders name the pretrained files to load.
    """

    model: Model
    classes: tuple[str, ...]
    layouts: Mapping[str, Layout]
    statistics: Mapping[str, Statistics]
    config: Mapping[str, Any]

    @property
    def modalities(self) -> tuple[str, ...]:
        return self.model.classifier.modalities

    def encoder(self, name: str) -> EncoderSpec:
        return _encoder(self.config, name)

    def save(self, folder: Path, twin: Path | None = None) -> None:
        """Writes a new folder. Pretrained files that the model in `twin` has are linked to it."""
        folder.mkdir(parents=True, exist_ok=True)
        sections = {}
        for name in self.modalities:
            encoder, section = self.encoder(name), dict(self.config["modalities"][name]["encoder"])
            if isinstance(encoder, PretrainedSpec):
                section["weights"] = _copy(encoder.source(), folder, name, twin)
            sections[name] = self.config["modalities"][name] | {"encoder": section}
        arrays = {name: np.asarray(v[...]) for name, v in _variables(self.model).items()}
        for name in self.statistics.keys() & self.modalities:
            arrays |= {f"{name}.{k}": v for k, v in self.statistics[name]._asdict().items()}
        (folder / WEIGHTS).write_bytes(
            safetensors.numpy.save({k: np.array(v, order="C") for k, v in arrays.items()})
        )
        shapes = zip(self.modalities, self.model.blueprint.shapes, strict=True)
        description = {
            "format_version": FORMAT_VERSION,
            "library_version": __version__,
            "classes": self.classes,
            "inputs": {name: asdict(self.layouts[name]) | {"shape": s} for name, s in shapes},
            "adaptable": isinstance(self.model, CoTrainingModel),
            "config": {**self.config, "modalities": sections},
        }
        write_json(folder / DESCRIPTION, description)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Reads a folder. It runs no code from it, and opens no file outside it."""
        for name in (DESCRIPTION, WEIGHTS):
            require((folder / name).is_file(), f"{folder} is no saved model: it has no {name}.")
            _inside(folder, name)
        stored = read_json(folder / DESCRIPTION, FORMAT_VERSION)
        try:
            return cls._restore(folder, stored, safetensors.numpy.load_file(folder / WEIGHTS))
        except (KeyError, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise UserError(f"The model in {folder} is damaged ({error!r}).") from error

    @classmethod
    def _restore(cls, folder: Path, stored: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        config, inputs, rngs = stored["config"], stored["inputs"], nnx.Rngs(0)
        encoders, layouts, statistics = {}, {}, {}
        for name, described in inputs.items():
            section = config["modalities"][name]["encoder"]
            if isinstance(_encoder(config, name), PretrainedSpec):
                section["weights"] = str(_inside(folder, section.get("weights", "")))
            shape = tuple(size or _EXAMPLE_STEPS for size in described["shape"])
            encoders[name] = _encoder(config, name).tail(shape, rngs)
            layouts[name] = build(Layout, {k: v for k, v in described.items() if k != "shape"}, "")
            if _encoder(config, name).standardise:
                statistics[name] = Statistics(*(arrays[f"{name}.{k}"] for k in Statistics._fields))
        shapes = tuple(tuple(described["shape"]) for described in inputs.values())
        head, classes = build(HeadSpec, config["head"], "head."), tuple(stored["classes"])
        model = new_model(encoders, Blueprint(head, len(classes), shapes), rngs)
        if stored["adaptable"]:
            model = CoTrainingModel(model, new_class_heads(model, rngs))
        for name, variable in _variables(model).items():
            array, wanted = arrays[name], variable[...]
            require(
                (array.shape, array.dtype) == (wanted.shape, wanted.dtype),
                f"{folder / WEIGHTS} has {name} as {array.dtype} {list(array.shape)}, not "
                f"{wanted.dtype} {list(wanted.shape)}.",
            )
            variable.set_value(jax.device_put(array))
        return cls(model, classes, layouts, statistics, config)


def _encoder(config: Mapping[str, Any], name: str) -> EncoderSpec:
    return build_encoder(config["modalities"][name]["encoder"], f"modalities.{name}.encoder.")


def _variables(model: Model) -> dict[str, nnx.Variable]:
    found = ((path, node) for path, node in nnx.iter_graph(model) if isinstance(node, nnx.Variable))
    return {"/".join(map(str, path)): variable for path, variable in found}


def _copy(source: Path, folder: Path, modality: str, twin: Path | None) -> str:
    """Brings a pretrained model's files into `folder`, and returns their place in it."""
    place = Path(f"pretrained.{file_name(modality)}")
    (folder / place).mkdir()
    for file in model_files(source):
        try:
            (folder / place / file.name).hardlink_to((twin or folder) / place / file.name)
        except OSError:  # There is no twin, or the file system has no links.
            shutil.copyfile(file, folder / place / file.name)
    return (place / source.name if source.is_file() else place).as_posix()


def _inside(folder: Path, name: str) -> Path:
    path, root = (folder / name).resolve(), folder.resolve()
    require(
        root in path.parents and all(root in f.resolve().parents for f in model_files(path)),
        f"The model in {folder} names {name!r}, which leads outside that folder.",
    )
    require(path.exists(), f"The model in {folder} lacks {name}.")
    return path
