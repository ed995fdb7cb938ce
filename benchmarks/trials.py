"""Our side's plumbing: trials from configs, and jobs that take the trainer's steps."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from benchmarks.harness import Context, Job
from benchmarks.inputs import PRETRAINED, RATE, pretrained_samples
from mmda_jax import Audio, Table, load_config
from mmda_jax.core import Sample, Stage
from mmda_jax.inputs import load_table
from mmda_jax.settings import resolve
from mmda_jax.training.devices import Devices
from mmda_jax.training.trainer import StageRun
from mmda_jax.trial import Trial

# The yardstick has no disentanglement and no class-matched source batch, and relabels each epoch.
AS_YARDSTICK: dict[str, object] = {
    "disentangle.knife": "off",
    "disentangle.id_head": "probe",
    "disentangle.detach_fused": False,
    "musaco.match_source": False,
    "musaco.relabel_epochs": 1,
}


def data_root(context: Context, data: str) -> dict[str, object]:
    """The setting that finds a data set which is not built in."""
    return {"data.root": str(context.data / data)} if context.data and data != "watch" else {}


def lacking(context: Context, data: str) -> str:
    """Why a data set's rows cannot run, if they cannot."""
    found = data == "watch" or (context.data and (context.data / data).is_dir())
    return "" if found else f"Give `--data`, a folder that holds `{data}`."


def bundled(context: Context, name: str, overrides: Mapping[str, Any]) -> ConfigDict:
    root = data_root(context, name.partition("_")[2])
    return load_config(f"configs/{name}.py", root | dict(overrides))


def new_trial(context: Context, config: ConfigDict, table: Table | None = None) -> Trial:
    """Seed 0 on one device, as PyTorch has."""
    settings = resolve(config.to_dict())
    table = table or load_table(settings, context.folder)
    return Trial(settings, table, 0, context.folder, Devices.of(jax.devices()[:1]))


def stages(trial: Trial) -> tuple[tuple[Stage, ...], tuple[Stage, ...]]:
    """The method's source stages, and its stages for the first target."""
    method, arguments = (
        trial.settings.method,
        (trial.settings.method_settings, trial.settings.recipe),
    )
    task, holdout = trial.split.tasks[0]
    task = replace(task, targets=holdout.targets) if method.oracle else task
    source = method.source_stages(*arguments, trial.split.sources)
    return source, method.target_stages(*arguments, task)


def stepper(trial: Trial, steps: int, source: bool = False, source_steps: int = 0) -> Job:
    """A job that takes the next `steps` steps of a stage: planning, loading, logging and all.

    The stage is the first for the target, after `source_steps` of each source stage. With
    `source`, or if the method adapts nothing, it is the first source stage.
    """
    (before, after), model = stages(trial), trial.untrained()
    before, stage = ((), before[0]) if source or not after else (before, after[0])
    for earlier in before:
        run = StageRun(earlier, model, trial.inference, 0)
        list(islice(run.steps(), source_steps))
        model = run.model
    run = StageRun(stage, model, trial.inference, 0)
    remaining = run.steps()

    def job() -> None:
        if len(list(islice(remaining, steps))) < steps:
            raise RuntimeError("The stage ended before the benchmark did.")
        run.read_metrics()
        jax.block_until_ready(run.state)

    return job


def enough_epochs(context: Context, steps: int, per_epoch: int = 10) -> dict[str, object]:
    """Settings under which a stage outlasts a warm-up and up to 5 rounds, or `--rounds`."""
    epochs = -(-steps * (1 + max(context.rounds, 5)) // per_epoch)
    return {"train.epochs": max(epochs, 20)}


def samples(name: str, count: int, varying: bool = False) -> list[Sample]:
    raw = pretrained_samples(name, count, varying)
    return [Audio(waveform, RATE) for waveform in raw] if PRETRAINED[name][0] == "clips" else raw


def table_of(modalities: Mapping[str, Any], held_out: int, people: int = 2) -> Table:
    """Two classes and `people` source subjects. The last `held_out` rows are of subject "new"."""
    rows = np.arange(len(next(iter(modalities.values()))))
    subjects = np.where(rows < len(rows) - held_out, (rows // 2 % people).astype(str), "new")
    return Table.from_arrays(modalities, rows % 2, subjects)
