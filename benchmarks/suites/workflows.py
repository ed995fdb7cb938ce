"""Runs and studies as shipped, by command and from Python, compiling everything."""

import tempfile
from collections.abc import Iterator
from functools import partial

import mmda_jax
from benchmarks.harness import ONCE, Case, Context, Job, side
from benchmarks.processes import flags, mmda
from benchmarks.trials import bundled

STUDY = "configs/studies/musaco_relabel.py"


def cases(context: Context) -> Iterator[Case]:
    for epochs in context.size((2, 20), (1,)):
        size = f"`watch`, 1 seed, {epochs} epochs"
        grid: dict[str, object] = {"seeds": "0", "train.epochs": epochs}
        subjects = grid | {"source.epochs": epochs}
        for name, overrides in (("seal_watch", grid), ("musaco_watch", subjects)):
            command = mmda(f"--config=configs/{name}.py", *flags(overrides), cold=True)
            ours = {"command": command, "Python": side(running, name, overrides)}
            if epochs > 2 or name == "seal_watch":  # The short study is short MuSACo runs.
                yield Case(f"Run of `{name}`", size, ours, large=epochs > 2, **ONCE)
        command = mmda("study", f"--config={STUDY}", *flags(subjects), cold=True)
        ours = {"command": command, "Python": side(studying, subjects)}
        yield Case("Study `musaco_relabel`", size, ours, large=epochs > 2, **ONCE)


def running(context: Context, name: str, overrides: dict[str, object]) -> Job:
    run = partial(mmda_jax.run, bundled(context, name, overrides))
    return lambda: run(tempfile.mkdtemp(dir=context.folder))


def studying(context: Context, overrides: dict[str, object]) -> Job:
    run_study = mmda_jax.run_study

    def job() -> None:
        folder = tempfile.mkdtemp(dir=context.folder)
        run_study(STUDY, folder, overrides=overrides | {"cache": f"{folder}/cache"})

    return job
