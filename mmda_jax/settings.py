"""A config as the library uses it: checked, and frozen into dataclasses."""

import dataclasses
import typing
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from mmda_jax.core import EncoderSpec, UserError, require, require_at_least, require_choice
from mmda_jax.data.features import ModalitySettings
from mmda_jax.data.protocols import PROTOCOLS
from mmda_jax.data.settings import DataSettings
from mmda_jax.data.shifts import SHIFTS
from mmda_jax.evaluation.metrics import METRICS
from mmda_jax.methods.common.method import Method, Recipe
from mmda_jax.methods.common.schedule import Schedule
from mmda_jax.methods.common.source_stage import Disentangle
from mmda_jax.methods.registry import METHODS
from mmda_jax.models.layers import HeadSpec
from mmda_jax.models.registry import ENCODERS

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The top-level settings.

    Attributes:
        compare: Also train `source_only`, and report it beside the method.
        cache: The folder for source stages and trunk outputs, which runs can share. Empty means
            `cache` inside the work folder.
        checkpoint_seconds: The time between checkpoints. A finished stage is always saved.
        report: False writes no report.html, predictions.csv, losses.csv or training curves.
        save_model: False writes no `model` folder.
        probe: Also measure how well a fresh linear probe names the source subjects.
    """

    protocol: str
    method: str
    metric: str
    seeds: tuple[int, ...] = (0,)
    compare: bool = True
    cache: str = ""
    checkpoint_seconds: float = 60.0
    report: bool = True
    save_model: bool = True
    probe: bool = False

    def __post_init__(self) -> None:
        require_choice("protocol", self.protocol, PROTOCOLS)
        names = [name for name, method in METHODS.items() if self.protocol in method.protocols]
        require(
            self.method in names,
            f"method is {self.method!r}; the {self.protocol} protocol has {', '.join(names)}.",
        )
        require_choice("metric", self.metric, METRICS)
        require(
            0 < len(self.seeds) == len(set(self.seeds)), "seeds must be distinct, at least one."
        )
        require_at_least(0, self, "checkpoint_seconds")


@dataclass(frozen=True)
class Settings:
    """One run's settings. `written` is the config as JSON, less other methods' sections."""

    options: Options
    data: DataSettings
    modalities: Mapping[str, ModalitySettings]
    head: HeadSpec
    recipe: Recipe
    method_settings: Hashable
    written: Mapping[str, Any]

    @property
    def method(self) -> Method:
        return METHODS[self.options.method]


def resolve(config: Mapping[str, Any]) -> Settings:
    """Checks every setting of a config that is given as nested dicts."""
    top = [field.name for field in dataclasses.fields(Options)]
    options = build(Options, {key: config[key] for key in top if key in config}, "")
    sections = ["data", "modalities", "head", "train"]
    sections += ["source", "disentangle"] if options.protocol == "subjects" else []
    _require_known("", config, [*top, *sections, "by_kind", "published", *METHODS])
    for kind, section in config.get("by_kind", {}).items():
        _modality(section, f"by_kind.{kind}.")
    recipe = Recipe(
        options.protocol,
        build(Schedule, config["train"], "train."),
        build(Schedule, config.get("source", config["train"]), "source."),
        build(Disentangle, config.get("disentangle", {}), "disentangle."),
    )
    method, defaults = options.method, METHODS[options.method].defaults
    return Settings(
        options,
        build(DataSettings, config["data"], "data."),
        {
            name: _modality(section, f"modalities.{name}.")
            for name, section in sorted(config["modalities"].items())
        },
        build(HeadSpec, config["head"], "head."),
        recipe,
        build(type(defaults), vars(defaults) | config.get(method, {}), f"{method}."),
        {key: value for key, value in config.items() if key == method or key not in METHODS},
    )


def defaults_of(cls: type) -> dict[str, Any]:
    """A flat dataclass's defaults, which need not be valid together."""
    return {field.name: field.default for field in dataclasses.fields(cls)}


def build(cls: type[T], values: Mapping[str, Any], prefix: str) -> T:
    """The dataclass `cls` from `values`, with errors that name a setting as `prefix` + its key."""
    types = typing.get_type_hints(cls)
    _require_known(prefix, values, [field.name for field in dataclasses.fields(cls)])  # type: ignore[arg-type]
    fields = {key: _convert(types[key], value, prefix + key) for key, value in values.items()}
    try:
        return cls(**fields)
    except UserError as error:
        raise UserError(f"In {prefix[:-1]}: {error}" if prefix else error) from error


def _convert(kind: Any, value: Any, name: str) -> Any:
    if dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
        return build(kind, value, f"{name}.")  # type: ignore[arg-type]
    if typing.get_origin(kind) is tuple:
        require(isinstance(value, tuple | list), f"{name} must be a tuple, not {value!r}.")
        return tuple(_convert(typing.get_args(kind)[0], item, name) for item in value)
    if type(value) is int and kind in (float, str):  # Such as subject 8.
        return kind(value)
    require(isinstance(value, kind), f"{name} must be of type {kind.__name__}, not {value!r}.")
    return value


def _modality(section: Mapping[str, Any], prefix: str) -> ModalitySettings:
    _require_known(prefix, section, ("encoder", "shifts"))
    shifts = sorted(section.get("shifts", {}).items())
    return ModalitySettings(
        build_encoder(section.get("encoder", {}), f"{prefix}encoder."),
        {name: _of_kind(SHIFTS, shift, f"{prefix}shifts.{name}.") for name, shift in shifts},
    )


def build_encoder(section: Mapping[str, Any], prefix: str) -> EncoderSpec:
    """The encoder that a section names by its `kind`."""
    return _of_kind(ENCODERS, section, prefix)


def _of_kind(kinds: Mapping[str, type], section: Mapping[str, Any], prefix: str) -> Any:
    require_choice(f"{prefix}kind", section.get("kind", ""), kinds)
    return build(kinds[section["kind"]], {k: v for k, v in section.items() if k != "kind"}, prefix)


def _require_known(prefix: str, keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        require(key in known, f"There is no setting {prefix}{key}; there are {', '.join(known)}.")
