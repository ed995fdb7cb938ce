"""The Python entry point: from a config to a work folder with results."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from mmda_jax import __version__
from mmda_jax.core import require, require_choice
from mmda_jax.data.protocols import SPLITS
from mmda_jax.data.table import Table
from mmda_jax.evaluation.report import render_report
from mmda_jax.evaluation.results import Results, build_results
from mmda_jax.evaluation.spreadsheets import loss_rows, prediction_rows, write_csv
from mmda_jax.files import load_function
from mmda_jax.methods.registry import METHODS
from mmda_jax.settings import Settings, resolve
from mmda_jax.storage import write_text
from mmda_jax.training.devices import Devices
from mmda_jax.trial import Trial
from mmda_jax.workdir import locked, record_config, seed_folder, write_json

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


def run(config: ConfigDict, workdir: str | Path, table: Table | None = None) -> Results:
    """Trains, evaluates and reports. Called again, it goes on from its checkpoints.

    Args:
        config: From `load_config` or `default_config`.
        workdir: Receives results.json, predictions.csv, losses.csv, config.json and report.html.
        table: The data. By default `config.data.prepare` reads it.

    Returns:
        The content of results.json.

    Raises:
        UserError: If a setting or the data is wrong.
    """
    settings, workdir, devices = resolve(config.to_dict()), Path(workdir).expanduser(), Devices.of()
    options, recipe = settings.options, settings.recipe
    devices.require_divides("train.batch_size", recipe.train.batch_size)
    devices.require_divides("source.batch_size", recipe.source.batch_size)
    table = table or load_table(settings)
    for name in settings.modalities:
        require_choice("A key of modalities", name, table.modalities)
    cache = Path(options.cache).expanduser() if options.cache else workdir / "cache"
    baseline = METHODS["source_only"]
    is_baseline = (settings.method, settings.method_settings) == (baseline, baseline.defaults)

    with locked(workdir):
        record_config(workdir, settings.written)
        outcomes, unadapted = [], []
        for seed in options.seeds:
            trial = Trial(settings, table, seed, cache, devices)
            folder = seed_folder(workdir, seed, trial.fingerprint)
            outcomes.append(trial.evaluate(settings.method, settings.method_settings, folder))
            if options.compare and not is_baseline:
                unadapted.append(trial.evaluate(baseline, baseline.defaults, folder))
        results = build_results(options.method, options.metric, outcomes, unadapted, _about(trial))
        write_csv(workdir / "predictions.csv", prediction_rows(outcomes, table.classes))
        write_csv(workdir / "losses.csv", loss_rows(outcomes))
        write_text(workdir / "report.html", render_report(results, outcomes))
        write_json(workdir / "results.json", results)  # Last, so that it marks a finished run.
    return results


def load_table(settings: Settings) -> Table:
    """Runs the `prepare` function that the settings name."""
    data = settings.data
    require(bool(data.prepare), "data.prepare is empty; name a Python file with prepare(root).")
    root = Path(data.root).expanduser() if data.root else None
    require(root is None or root.is_dir(), f"data.root is {root}, which is not a folder.")
    table = load_function(data.prepare, "prepare")(root)
    require(isinstance(table, Table), f"{data.prepare}: prepare() must return a Table.")
    return table


def _about(trial: Trial) -> dict[str, Any]:
    settings, holdouts = trial.settings, [holdout for _, holdout in trial.split.tasks]
    return {
        "protocol": settings.recipe.protocol,
        "oracle": settings.method.oracle,
        "versions": {"python": platform.python_version(), "mmda-jax": __version__}
        | {name: version(name) for name in _LIBRARIES},
        "devices": [device.device_kind for device in trial.inference.devices.mesh.devices.flat],
        "data": {
            "fingerprint": trial.table.fingerprint(),
            "credit": trial.table.credit,
            "classes": list(trial.table.classes),
            "split": settings.data.split,
            "split_rule": SPLITS[settings.data.split],
            "samples": {
                "source": len(trial.labelled),
                "target": sum(len(d.rows) for holdout in holdouts for d in holdout.targets),
                "test": sum(len(holdout.tests[0].rows) for holdout in holdouts),
            },
        },
    }
