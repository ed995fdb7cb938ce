"""Times MuSACo: its step as the source subjects grow, and a whole run beside the PyTorch yardstick.

python -m benchmarks.musaco path/to/subjects.py
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.timing import alternate, import_script, seconds, stepper
from mmda_jax import Table, load_config
from mmda_jax.inputs import load_table
from mmda_jax.methods.registry import METHODS
from mmda_jax.settings import resolve
from mmda_jax.training.devices import Devices
from mmda_jax.training.trainer import StageRun
from mmda_jax.trial import Trial

STEPS, ROUNDS = 40, 7  # A round spans one relabelling of the target.
# The yardstick has no disentanglement and no class-matched source batch, and relabels each epoch.
SAME_WORK = {
    "disentangle.knife": "off",
    "disentangle.id_head": "probe",
    "disentangle.detach_fused": False,
    "musaco.match_source": False,
    "musaco.relabel_epochs": 1,
}


def with_copies(table: Table, targets: tuple[str, ...], copies: int) -> Table:
    """The table with every source subject repeated under new names."""
    is_target = np.isin(table.subjects, targets)
    rows = np.concatenate([np.flatnonzero(is_target), *[np.flatnonzero(~is_target)] * copies])
    suffix = np.repeat(
        ["", *(f"_{i}" for i in range(copies))], [is_target.sum(), *[(~is_target).sum()] * copies]
    )
    return replace(
        table,
        ids=np.char.add(table.ids[rows], suffix),
        subjects=np.char.add(table.subjects[rows], suffix),
        **{name: getattr(table, name)[rows] for name in ("labels", "recordings", "starts")},
        modalities={name: np.asarray(x)[rows] for name, x in table.modalities.items()},
    )


def adaptation_steps(copies: int, folder: Path) -> Callable[[], None]:
    """A job that takes adaptation steps with 7 * `copies` source subjects, all of them kept."""
    overrides = {"method": "musaco_uda", "train.epochs": STEPS * (ROUNDS + 1), "source.epochs": 3}
    settings = resolve(load_config("configs/musaco_watch.py", overrides).to_dict())
    table = with_copies(load_table(settings), settings.data.test_subjects, copies)
    trial, unadapted = Trial(settings, table, 0, folder, Devices.of()), METHODS["source_only"]
    fitted = next(trial.fit(unadapted, unadapted.defaults, folder))
    (stage,) = settings.method.target_stages(settings.method_settings, settings.recipe, fitted.task)
    return stepper(StageRun(stage, fitted.source[-1].model, trial.inference, 0), STEPS)


def whole_runs(yardstick: Path, name: str, seeds: list[str], folder: Path) -> None:
    """Times each command from process start to exit."""

    def timed(*command: object) -> float:
        arguments = [sys.executable, *map(str, command)]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
        return seconds(
            lambda: subprocess.run(arguments, env=environment, capture_output=True, check=True)
        )

    theirs = timed(yardstick, name, "--methods", "source_only", "musaco", "--seeds", *seeds)
    root = import_script(yardstick.with_name("tasks.py")).DATA / "dsads"
    overrides = SAME_WORK | {"seeds": ",".join(seeds), "data.root": root}
    flags = [f"--config.{key}={value}" for key, value in overrides.items()]
    program = Path(__file__).parent.parent / "run.py"
    for state in ("cold", "warm"):
        workdir = folder / f"{name}-{state}"
        ours = timed(program, f"--config=configs/musaco_{name}.py", f"--workdir={workdir}", *flags)
        print(
            f"{name}, {len(seeds)} seeds, {state} compilation cache: PyTorch {theirs:.0f} s, "
            f"mmda-jax {ours:.0f} s, ratio {theirs / ours:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path, help="the PyTorch script subjects.py")
    parser.add_argument("--data", nargs="*", choices=("watch", "dsads"), default=("watch",))
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2", "3"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        few, many = alternate(ROUNDS, *(adaptation_steps(n, Path(folder)) for n in (2, 20)))
        print(
            f"adaptation step: {1e3 * few / STEPS:.1f} ms with 14 source subjects, "
            f"{1e3 * many / STEPS:.1f} ms with 140, ratio {many / few:.2f}"
        )
        for name in options.data:
            whole_runs(options.yardstick, name, options.seeds, Path(folder))


if __name__ == "__main__":
    main()
