"""The Python entry points: from a config to checked data, filled caches, or results."""

import json
import logging
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from mmda_jax import __version__
from mmda_jax.assessment import assess
from mmda_jax.core import UNLABELLED
from mmda_jax.data.audit import counts, split_notes
from mmda_jax.data.settings import SPLITS
from mmda_jax.data.split import Split
from mmda_jax.data.table import Table
from mmda_jax.evaluation.outcomes import Outcome
from mmda_jax.evaluation.report import render_report
from mmda_jax.evaluation.results import Results, build_results
from mmda_jax.evaluation.spreadsheets import loss_rows, prediction_rows, write_csv
from mmda_jax.evaluation.summary import aligned
from mmda_jax.inputs import DEFAULT_CACHE, gather
from mmda_jax.methods.registry import METHODS
from mmda_jax.models.classifier import CoTrainingModel, Model
from mmda_jax.models.pretrained.spec import PretrainedSpec
from mmda_jax.saved_model import SavedModel
from mmda_jax.settings import Settings, resolve
from mmda_jax.storage import atomic, file_name, write_json, write_text
from mmda_jax.training import hosts, stopping
from mmda_jax.training.devices import Devices
from mmda_jax.training.failures import explained
from mmda_jax.training.overlap import overlapped
from mmda_jax.trial import Fitted, Trial
from mmda_jax.workdir import locked, record_config, record_data, seed_folder

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")

log = logging.getLogger(__name__)


@stopping.handled()
@explained()
def run(config: ConfigDict, workdir: str | Path, table: Table | None = None) -> Results:
    """Trains, evaluates and reports. Called again, it goes on from its checkpoints.

    Args:
        config: From `load_config` or `default_config`.
        workdir: Receives results.json, predictions.csv, report.html, the model and more.
        table: The data. By default `config.data` says how to read it.

    Returns:
        The content of results.json.

    Raises:
        UserError: If a setting or the data is wrong.
        KeyboardInterrupt: After Ctrl-C or SIGTERM, once the step that was reached is saved.
    """
    workdir = Path(workdir).expanduser()
    cache = _cache(config, workdir / "cache")
    with hosts.interruptible():
        _devices(resolve(config.to_dict()))  # A wrong batch is refused before the data is read.
        settings, table, split = gather(config.to_dict(), cache, table)
    return conduct(settings, table, workdir, cache, split=split)


def check(config: ConfigDict, table: Table | None = None) -> str:
    """Trains nothing, and returns the counts of samples by subject, class and domain as text.

    Raises:
        UserError: Listing every problem in the data, leaks between splits included.
    """
    settings, table, split = gather(config.to_dict(), _cache(config, DEFAULT_CACHE), table)
    lines = [f"No problems in {len(table.ids):,} samples.", *split_notes(table, split)]
    for name, modality in settings.written["modalities"].items():
        lines.append(f"{name}: {table.layout(name).kind}, encoder {modality['encoder']['kind']}")
    return "\n\n".join("\n".join(x) for x in [lines, *map(aligned, counts(table, split).values())])


@stopping.handled()
@explained()
def prepare(config: ConfigDict, table: Table | None = None) -> None:
    """Only decodes, corrupts and fills the caches, for every seed."""
    cache = _cache(config, DEFAULT_CACHE)
    with hosts.interruptible():
        settings, table, split = gather(config.to_dict(), cache, table)
        for seed in settings.options.seeds:
            first = seed == settings.options.seeds[0]
            Trial(settings, table, seed, cache, Devices.of(), split=split if first else None)


@stopping.handled()
@explained()
def conduct(
    settings: Settings,
    table: Table,
    workdir: Path,
    cache: Path,
    start: SavedModel | None = None,
    split: Split | None = None,
) -> Results:
    """The body of `run`, on checked data.

    `start` is a source model that is trained already, and `split` is the first seed's.
    """
    options, devices = settings.options, _devices(settings)
    about: dict[str, Any] = {}

    def job(seed: int) -> Callable[[], tuple[Outcome, Outcome | None]]:
        first = seed == options.seeds[0]
        with hosts.interruptible():
            trial = Trial(settings, table, seed, cache, devices, start, split if first else None)
        hosts.require_alike("data or pretrained weights", trial.fingerprint)
        hosts.lead(partial(record_data, workdir, seed, table, trial.features))
        if first:
            about.update(_about(trial))
        return partial(_outcomes, trial, workdir, first and options.save_model)

    hosts.require_alike("settings", json.dumps(settings.written, sort_keys=True))
    with ExitStack() as held:
        hosts.lead(lambda: held.enter_context(locked(workdir)))
        hosts.lead(lambda: record_config(workdir, settings.written))
        pairs = list(overlapped(map(job, options.seeds), _seeds_at_once(settings, devices)))
        outcomes, unadapted = [own for own, _ in pairs], [other for _, other in pairs if other]
        results = build_results(options.method, options.metric, outcomes, unadapted, about)
        if options.report:
            hosts.lead(lambda: _write_reports(workdir, results, outcomes))
        # Last, so that it marks a finished run.
        hosts.lead(lambda: write_json(workdir / "results.json", results))
    return results


def _outcomes(trial: Trial, workdir: Path, save: bool) -> tuple[Outcome, Outcome | None]:
    """One seed's outcome with the method, and without adaptation if that is asked for."""
    settings, baseline = trial.settings, METHODS["source_only"]
    folder = seed_folder(workdir, trial.seed)
    trial.curves = workdir / "curves" / f"seed-{trial.seed}" if settings.options.report else None
    tasks = trial.fit(settings.method, settings.method_settings, folder)
    outcome = assess(trial, _saving(trial, tasks, workdir / "model") if save else tasks)
    is_baseline = (settings.method, settings.method_settings) == (baseline, baseline.defaults)
    if is_baseline or not settings.options.compare:
        return outcome, None
    return outcome, assess(trial, trial.fit(baseline, baseline.defaults, folder))


def _seeds_at_once(settings: Settings, devices: Devices) -> int:
    """Two where one seed's steps leave cores idle: small encoders, on a CPU as one device."""
    small = not any(isinstance(m.encoder, PretrainedSpec) for m in settings.modalities.values())
    on_cpu = [device.platform for device in devices.mesh.devices.flat] == ["cpu"]
    return min(len(settings.options.seeds), 2) if small and on_cpu else 1


def _cache(config: ConfigDict, default: Path) -> Path:
    return Path(config.cache).expanduser() if config.cache else default


def _devices(settings: Settings) -> Devices:
    devices = Devices.of()
    devices.require_divides("train.batch_size", settings.recipe.train.batch_size)
    devices.require_divides("source.batch_size", settings.recipe.source.batch_size)
    return devices


def _saving(trial: Trial, tasks: Iterable[Fitted], place: Path) -> Iterator[Fitted]:
    """Saves each task's model as it passes. They appear in `place` once all have."""
    with ExitStack() as stack:
        with hosts.together():
            scratch = stack.enter_context(atomic(place)) if hosts.leading() else place
        for fitted in tasks:
            hosts.lead(partial(_save, trial, fitted, scratch))
            yield fitted
        hosts.lead(stack.close)


def _save(trial: Trial, fitted: Fitted, folder: Path) -> None:
    """With subjects, `folder` holds the source model and a folder for each adapted one."""
    config = dict(trial.settings.written)
    paths = {k: config["data"][k] for k in ("manifest", "root") if config["data"][k]}
    # So that adapting later finds the source data from any folder.
    config["data"] = config["data"] | {
        k: str(Path(p).expanduser().resolve()) for k, p in paths.items()
    }
    layouts = {name: trial.table.layout(name) for name in trial.settings.modalities}

    def save(model: Model, place: Path) -> None:
        saved = SavedModel(model, trial.table.classes, layouts, trial.features.statistics, config)
        saved.save(place, twin=folder)

    if trial.settings.options.protocol == "grid":
        save(trial.model_of(fitted.classifier), folder)
        return
    if not folder.exists():
        source: Any = fitted.source[-1].model if fitted.source else trial.untrained()
        heads = getattr(source, "class_heads", None)
        save(CoTrainingModel(source, heads) if heads else trial.model_of(source.classifier), folder)
    save(trial.model_of(fitted.classifier), folder / file_name(fitted.task.name))


def _write_reports(workdir: Path, results: Results, outcomes: list[Outcome]) -> None:
    write_csv(workdir / "predictions.csv", prediction_rows(outcomes, results["data"]["classes"]))
    write_csv(workdir / "losses.csv", loss_rows(outcomes))
    write_text(workdir / "report.html", render_report(results, outcomes))


def _about(trial: Trial) -> dict[str, Any]:
    settings, table, parts = trial.settings, trial.table, trial.split.parts
    notes = split_notes(table, trial.split)
    for note in notes if hosts.leading() else ():
        log.info(note)
    seen = table.labels[np.intersect1d(parts["target"], parts["test"])] != UNLABELLED
    return {
        "protocol": settings.recipe.protocol,
        "oracle": settings.method.oracle,
        "published": settings.written.get("published", {}),
        "versions": {"python": platform.python_version(), "mmda-jax": __version__}
        | {name: version(name) for name in _LIBRARIES},
        "devices": [device.device_kind for device in trial.inference.devices.mesh.devices.flat],
        "data": {
            "fingerprint": table.fingerprint(),
            "credit": table.credit,
            "classes": list(table.classes),
            "split": settings.data.split,
            "within_subjects": settings.data.within_subjects,
            "split_rule": SPLITS[settings.data.split]
            if table.splits is None
            else "As the data marks it.",
            "samples": {name: len(samples) for name, samples in parts.items()},
            "test_seen_unlabelled": bool(seen.any()),
            "notes": notes,
        },
    }
