"""From settings to checked data: finding the inputs, reading the table, and splitting it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmda_jax.core import Modality, Problems, UserError, require, require_choice
from mmda_jax.data.audit import split_problems
from mmda_jax.data.manifest import read_manifest
from mmda_jax.data.protocols import PROTOCOLS
from mmda_jax.data.shifts import noise_folder
from mmda_jax.data.split import Split
from mmda_jax.data.table import Table
from mmda_jax.files import load_file, load_function
from mmda_jax.settings import Settings, resolve

DEFAULT_CACHE = Path("runs", "cache")
SMALL_IMAGE = 64  # Up to this side, pretrained networks have little to look at.


def gather(
    config: Mapping[str, Any], cache: Path, table: Table | None = None
) -> tuple[Settings, Table, Split]:
    """The settings with an encoder for every modality, the table, and its first seed's split.

    Raises:
        UserError: Listing every missing input before any long work, or else every fault in the
            data and its split.
    """
    settings, problems = resolve(config), Problems()
    _check_modalities(settings, problems)
    if table is None:
        with problems.noting():
            _locate(settings)
    problems.refuse()
    with problems.noting():
        table = table or _read_table(settings, cache, problems)
        settings = resolve(_with_default_modalities(config, table))
        if config.get("by_kind"):
            _check_modalities(settings, problems)
        # Rows that were dropped as faulty can leave a split that fails for that reason alone.
        with suppress(UserError) if problems else problems.noting():
            split = split_table(settings, table, settings.options.seeds[0], problems)
    problems.refuse()
    assert table is not None
    return settings, table, split


def load_table(settings: Settings, cache: Path) -> Table:
    """Reads the manifest, or runs `prepare`. A faulty row is a `UserError`."""
    problems = Problems()
    table = _read_table(settings, cache, problems)
    problems.refuse()
    return table


def _read_table(settings: Settings, cache: Path, problems: Problems) -> Table:
    data = settings.data
    if data.manifest:
        by_subject = settings.options.protocol == "subjects"
        return read_manifest(
            Path(data.manifest).expanduser(),
            problems,
            required=("label", "subject") if by_subject else ("label",),
            ignored=data.ignored_columns,
            skip_bad_rows=data.skip_bad_rows,
        )
    table = load_function(data.prepare, "prepare")(_root(settings), cache / "prepared")
    require(isinstance(table, Table), f"{data.prepare}: prepare() must return a Table.")
    return table


def split_table(settings: Settings, table: Table, seed: int, problems: Problems) -> Split:
    """The protocol's split for one seed. Its leaks go to `problems`."""
    require(bool(settings.modalities), "modalities is empty; give each modality an encoder.")
    protocol, modalities = settings.options.protocol, []
    real = table.conditions if protocol == "grid" else {}
    for name, modality in settings.modalities.items():
        require_choice("A key of modalities", name, table.modalities)
        require(
            not (real and modality.shifts),
            f"The data names real shifts, so modalities.{name} cannot add synthetic ones.",
        )
        shifts = sorted(set(real[name].tolist()) - {""}) if name in real else modality.shifts
        modalities.append(Modality(name, ("clean", *shifts)))
    split = PROTOCOLS[protocol](table, tuple(modalities), settings.data, seed)
    problems.extend(split_problems(table, split, settings.data, protocol))
    return split


def _root(settings: Settings) -> Path | None:
    return Path(settings.data.root).expanduser() if settings.data.root else None


def _locate(settings: Settings) -> None:
    data = settings.data
    require(
        bool(data.manifest or data.prepare),
        "There is no data. Set --config.data.manifest to a CSV file with one row per sample.",
    )
    if data.prepare and (locate := load_file(data.prepare, "prepare").get("locate")):
        locate(_root(settings))


def _check_modalities(settings: Settings, problems: Problems) -> None:
    for name, modality in settings.modalities.items():
        with problems.noting(f"modalities.{name}.encoder"):
            modality.encoder.check()
        for condition, shift in modality.shifts.items():
            with problems.noting(f"modalities.{name}.shifts.{condition}"):
                shift.check(noise_folder(settings.data))


def _with_default_modalities(config: Mapping[str, Any], table: Table) -> dict[str, Any]:
    """The config with an entry from `by_kind` for each modality that it does not list."""
    modalities, by_kind = dict(config["modalities"]), config.get("by_kind", {})
    for name in table.modalities if by_kind else ():
        if name in modalities or not table.present[name].any():
            continue
        kind = table.layout(name).kind
        if kind == "image" and max(table.first(name).shape) <= SMALL_IMAGE:
            kind = "small_image"
        require(kind in by_kind, f"by_kind has no entry {kind} for the modality {name}.")
        modalities[name] = by_kind[kind] | ({"shifts": {}} if table.conditions else {})
    return {**config, "modalities": modalities, "by_kind": {}}
