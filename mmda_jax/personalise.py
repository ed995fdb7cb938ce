"""Adapts a saved source model to more people, without repeating its training."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from mmda_jax.config import default_config, override
from mmda_jax.core import Problems, require
from mmda_jax.data.table import Table
from mmda_jax.evaluation.results import Results
from mmda_jax.experiment import conduct
from mmda_jax.files import bundled_file
from mmda_jax.inputs import DEFAULT_CACHE, load_table, split_table
from mmda_jax.methods.registry import METHODS
from mmda_jax.models.classifier import CoTrainingModel
from mmda_jax.predictor import read_for
from mmda_jax.saved_model import WEIGHTS, SavedModel
from mmda_jax.settings import Settings, resolve
from mmda_jax.storage import file_digest

_UNUSED = "(earlier targets)"
_FIXED = ("protocol", "modalities", "head", "source", "disentangle")


def adapt(
    model: str | Path,
    people: str | Path | Table,
    workdir: str | Path,
    *,
    sources: str | Path | Table | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Results:
    """Writes a model for each subject of `people` to `workdir`/model/<subject>.

    Args:
        model: The `model` folder of a run in the subject setting. It is not changed.
        people: A manifest or table. Its labels, if any, only score the result.
        sources: Labelled data, which the methods rehearse while they adapt. By default it is
            what the model trained on, where it was then.
        overrides: Settings by dotted key, such as {"method": "musaco"}.
    """
    model, workdir = Path(model).expanduser(), Path(workdir).expanduser()
    saved = SavedModel.load(model)
    require(
        isinstance(saved.model, CoTrainingModel),
        f"{model} is not a source model. Give the `model` folder of a run in the subject setting.",
    )
    require(
        not model.resolve().is_relative_to(workdir.resolve() / "model"),
        f"Adapting would replace {model}. Give another --workdir.",
    )
    config = _config(saved, sources, overrides or {})
    # The training run's cache holds the source data's trunk outputs already.
    caches = [folder for folder in (model.parent / "cache", DEFAULT_CACHE) if folder.is_dir()]
    cache = Path(config.cache).expanduser() if config.cache else [*caches, workdir / "cache"][0]
    settings = resolve(config.to_dict())
    new = (
        _in_classes(people, saved)
        if isinstance(people, Table)
        else read_for(saved, Path(people).expanduser())
    )
    old = sources if isinstance(sources, Table) else _source_table(settings, cache)
    settings, table = _join(settings, _in_classes(old, saved), new)
    written = {**settings.written, "source_model": file_digest(model / WEIGHTS)}
    return conduct(replace(settings, written=written), table, workdir, cache, saved)


def _config(saved: SavedModel, sources: object, overrides: Mapping[str, Any]) -> ConfigDict:
    """The model's settings, less those by which a received file could run code or write."""
    config = default_config("subjects")
    stored = {
        k: v for k, v in saved.config.items() if k in config and k not in ("cache", "published")
    }
    if stored["method"] in ("source_only", "oracle"):
        stored["method"] = "braid"
    defaults = config.to_dict()
    # A method may have gained settings since the model was saved.
    stored |= {name: defaults[name] | stored[name] for name in stored.keys() & METHODS.keys()}
    config = ConfigDict(defaults | stored, type_safe=False)
    config.update(seeds=tuple(config.seeds[:1]), report=True, save_model=True, probe=False)
    config.data.prepare = str(bundled_file("data_prep", config.data.prepare) or "")
    if isinstance(sources, str | Path):
        config.data.update(manifest=str(sources), prepare="")
    if sources is not None:
        config.data.update(test_subjects=(), excluded_subjects=())
    for key in overrides:
        require(key.split(".")[0] not in _FIXED, f"{key} is fixed by the trained model.")
    override(config, overrides)
    return config


def _source_table(settings: Settings, cache: Path) -> Table:
    data = settings.data
    require(
        Path(data.manifest).expanduser().is_file() or bool(data.prepare),
        "Adapting needs labelled source data"
        + (f", and {data.manifest} is not there. " if data.manifest else ". ")
        + "Give --sources=MANIFEST: the training manifest, or a part of it with every class.",
    )
    return load_table(settings, cache)


def _in_classes(table: Table, saved: SavedModel) -> Table:
    """The table with the model's class indices and modalities."""
    unknown = sorted(set(table.classes) - set(saved.classes))
    require(not unknown, f"The model has no class {', '.join(unknown)}.")
    for name in saved.modalities:
        require(name in table.modalities, f"The data lacks {name}, which the model reads.")
        if table.present[name].any():
            table.layout(name).require_like(saved.layouts[name])
    index = np.array([*map(saved.classes.index, table.classes), -1])
    modalities = {name: table.modalities[name] for name in saved.modalities}
    return replace(table, labels=index[table.labels], classes=saved.classes, modalities=modalities)


def _join(settings: Settings, old: Table, new: Table) -> tuple[Settings, Table]:
    """One table whose sources are those of `old` and whose targets are the subjects of `new`."""
    taught = (old.labels >= 0) & (old.marks != "test")
    taught &= ~np.isin(old.subjects, settings.data.test_subjects + settings.data.excluded_subjects)
    subjects = np.where(new.subjects == "", "new", new.subjects)
    # A subject that the training run held out may come back as a new one.
    taught &= ~np.isin(old.subjects, np.setdiff1d(subjects, _trained_on(settings, old)))
    twice = np.intersect1d(old.subjects[taught], subjects)
    require(
        not len(twice),
        f"Subject {', '.join(twice)} is among the model's sources. List only new people.",
    )
    old = replace(old, subjects=np.where(taught, old.subjects, _UNUSED))
    # Rows that are all marked as tests all adapt, and are all predicted.
    marked = np.isin(subjects, subjects[new.marks == "test"])
    new = replace(new, subjects=subjects, splits=np.where(marked, new.marks, "test"))
    data = replace(
        settings.data,
        test_subjects=tuple(dict.fromkeys(subjects.tolist())),
        excluded_subjects=() if taught.all() else (_UNUSED,),
    )
    return replace(settings, data=data), old.followed_by(new, "source/")


def _trained_on(settings: Settings, old: Table) -> list[str]:
    if len(set(old.subjects)) == 1:
        return old.subjects[:1].tolist()
    split = split_table(settings, old, settings.options.seeds[0], Problems())
    return [domain.name for domain in split.sources.domains]
