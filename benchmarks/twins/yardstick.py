"""Jobs on the yardstick, a folder of plain PyTorch scripts outside this repository."""

import importlib
import sys
from functools import partial
from typing import Any

from benchmarks.harness import Context, Job
from benchmarks.twins import compiled, use_device, waiting


def _script(context: Context, name: str) -> Any:
    use_device(context)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(context.yardstick))
    return importlib.import_module(name)


def grid_steps(context: Context, data: str, method: str, steps: int) -> Job:
    script = _script(context, "grid")
    grid = script.Grid(script.DATASETS[data](), 0)
    model = script.METHODS["dt" if method == "source_only" else method](grid)
    model.loss = compiled(context, model.loss)
    return waiting(context, partial(script.train, model, grid, steps))


def grid_scores(context: Context, data: str) -> Job:
    script = _script(context, "grid")
    grid = script.Grid(script.DATASETS[data](), 0)
    return partial(script.evaluate, compiled(context, script.DirectTransfer(grid)), grid)


def subject_steps(context: Context, data: str, method: str, steps: int) -> Job:
    script = _script(context, "subjects")
    task = script.Subjects(script.DATASETS[data]())
    model, (target, _) = script.Network(task), task.targets[0]
    if method != "musaco":
        rows = task.source if method == "source_only" else target
        job = partial(script.fit, compiled(context, model), task, rows, steps, 3e-4)
        return waiting(context, job)
    script.fit(model, task, task.source, context.size(90, 0), 1e-3)
    # Sources are selected once per target, which on our side falls into the warm-up.
    selected = script.select_sources(model, task, target)
    script.select_sources = lambda *_: selected
    script.group_mmd = compiled(context, script.group_mmd)
    script.EPOCHS = steps // script.STEPS_PER_EPOCH
    return waiting(context, partial(script.musaco, compiled(context, model), task, target))
