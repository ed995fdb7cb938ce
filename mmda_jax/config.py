"""Configs as users write them: defaults, loading, and overrides from the command line."""

import difflib
import functools
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from mmda_jax.core import UserError, require, require_choice
from mmda_jax.data.protocols import PROTOCOLS
from mmda_jax.data.settings import DataSettings
from mmda_jax.data.shifts import SHIFTS
from mmda_jax.files import load_function
from mmda_jax.methods.common.schedule import Optimizer, Schedule
from mmda_jax.methods.common.source_stage import Disentangle
from mmda_jax.methods.registry import METHODS
from mmda_jax.models.layers import HeadSpec
from mmda_jax.models.registry import ENCODERS
from mmda_jax.settings import Options, defaults_of


def default_config(protocol: str) -> ConfigDict:
    """Every setting of the "grid" or the "subjects" protocol. It refuses keys that it lacks."""
    require_choice("protocol", protocol, PROTOCOLS)
    grid = protocol == "grid"
    schedule = Schedule() if grid else Schedule(batch_size=32, optimizer=Optimizer(final_scale=0.2))
    options = Options(
        protocol, method="seal" if grid else "musaco", metric="weighted_f1" if grid else "macro_f1"
    )
    sections = asdict(options) | {
        "data": defaults_of(DataSettings),
        "modalities": {},
        "by_kind": {},
        "published": {},
        "head": asdict(HeadSpec()),
        "train": asdict(schedule),
    }
    if not grid:
        sections |= {"source": sections["train"], "disentangle": asdict(Disentangle())}
    for name, method in METHODS.items():
        if protocol in method.protocols:
            sections[name] = asdict(method.defaults)  # type: ignore[call-overload]
    return ConfigDict({key: _fresh(value) for key, value in sections.items()}).lock()


def _fresh(value: Any) -> Any:
    """A copy, since a ConfigDict would tie two sections made from one dict."""
    return {k: _fresh(v) for k, v in value.items()} if isinstance(value, dict) else value


def modality(
    encoder: str, shifts: Mapping[str, Mapping[str, Any]] | None = None, **settings: Any
) -> dict[str, Any]:
    """An entry of `config.modalities`: an encoder with its settings, and shifts by name."""
    return {
        "encoder": _section("encoder", ENCODERS, encoder, settings),
        "shifts": _fresh(shifts or {}),
    }


def shift(kind: str, **settings: Any) -> dict[str, Any]:
    """An entry of a modality's `shifts`."""
    return _section("shift", SHIFTS, kind, settings)


def default_modalities(shifted: bool = False) -> dict[str, Any]:
    """For `config.by_kind`: an encoder for each kind of sample and, if asked, a noise for it."""

    def noise(kind: str) -> dict[str, Any]:
        return {"noise": shift(kind)} if shifted else {}

    # The top layers of a speech recogniser keep little but the words, so it is cut in the middle.
    speech = {"layers": 6, "tuned": 0, "head": "mean_std", "max_seconds": 30.0}
    return {
        "audio": modality("wav2vec2", noise("audio_noise"), **speech),
        "image": modality("resnet", noise("pixel_noise"), tuned=0),
        "small_image": modality("image", noise("pixel_noise")),
        "series": modality("conv", noise("sensor_noise")),
        "text": modality("bert", noise("word_mask"), tuned=0, head="mean"),
        "vector": modality("vector", noise("sensor_noise")),
        "video": modality("resnet", noise("pixel_noise"), tuned=0, head="mean_std"),
    }


def _section(
    what: str, kinds: Mapping[str, type], kind: str, settings: dict[str, Any]
) -> dict[str, Any]:
    require_choice(f"The {what}", kind, kinds)
    return {"kind": kind} | defaults_of(kinds[kind]) | settings


def load_config(path: str | Path, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The file's `get_config()`, with overrides such as {"train.epochs": 5}.

    A bundled name such as "configs/seal_watch.py" works from any folder.
    """
    get_config = load_function(path, "get_config")
    try:
        config = get_config()
    except (AttributeError, KeyError, TypeError) as error:  # How a ConfigDict refuses a value.
        raise UserError(f"{path}: {error.args[0]}") from error
    require(isinstance(config, ConfigDict), f"{path}: get_config() must return a ConfigDict.")
    override(config, overrides or {})
    return config.lock()


def override(config: ConfigDict, values: Mapping[str, Any]) -> None:
    """Sets dotted keys in place. Text is read as the type that the setting has."""
    for key, value in values.items():
        known = flatten(config.to_dict())
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1, cutoff=0.5)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise UserError(f"There is no setting {key}.{hint}")
        if key.endswith(".kind") and key.startswith(("modalities.", "by_kind.")):
            _change_kind(config, key, value, known[key])
            continue
        try:
            parsed = _parse(value, known[key]) if isinstance(value, str) else value
            config.update_from_flattened_dict({key: parsed})
        except (ValueError, TypeError) as error:
            raise UserError(f"{key} takes a value like {known[key]!r}, not {value!r}.") from error


def _change_kind(config: ConfigDict, key: str, kind: str, current: str) -> None:
    """Another kind of encoder or shift has other settings, so it starts from its defaults."""
    *path, name, _ = key.split(".")
    if kind != current:
        what, kinds = ("shift", SHIFTS) if path[-1] == "shifts" else ("encoder", ENCODERS)
        functools.reduce(ConfigDict.__getitem__, path, config)[name] = _section(
            what, kinds, kind, {}
        )


def _parse(text: str, current: Any) -> Any:
    if isinstance(current, bool):
        return bool(["false", "true"].index(text.lower()))
    if isinstance(current, tuple):
        items = [item.strip(" '\"") for item in text.strip("()[] ").split(",")]
        return tuple(_parse(item, current[0] if current else "") for item in items if item)
    return type(current)(text)


def flatten(sections: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in sections.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat
