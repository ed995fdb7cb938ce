"""Times a training step of every method of the subject setting, with 30 source subjects.

python -m benchmarks.methods
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.musaco import with_copies
from benchmarks.timing import alternate, stepper
from mmda_jax import load_config
from mmda_jax.inputs import load_table
from mmda_jax.methods.registry import METHODS
from mmda_jax.settings import resolve
from mmda_jax.training.devices import Devices
from mmda_jax.training.trainer import StageRun
from mmda_jax.trial import Trial

SUBJECTS, STEPS, ROUNDS = 30, 40, 5  # A round spans four epochs, with their relabelling.


def adaptation_steps(folder: Path) -> dict[str, Callable[[], None]]:
    """Per method that adapts, a job that takes `STEPS` steps from one source model."""
    targets = ("7", "8", "9", "10")
    overrides = {
        "data.test_subjects": ",".join(targets),
        "source.epochs": 3,
        "train.epochs": STEPS * (ROUNDS + 1),
    }
    settings = resolve(load_config("configs/musaco_watch.py", overrides).to_dict())
    table = load_table(settings)
    table = with_copies(table, targets, SUBJECTS // len(np.setdiff1d(table.subjects, targets)))
    trial, unadapted = Trial(settings, table, 0, folder, Devices.of()), METHODS["source_only"]
    fitted = next(trial.fit(unadapted, unadapted.defaults, folder))
    assert len(fitted.task.sources.domains) == SUBJECTS
    return {
        name: stepper(StageRun(stage, fitted.source[-1].model, trial.inference, 0), STEPS)
        for name, method in METHODS.items()
        if "subjects" in method.protocols and not method.oracle
        for stage in method.target_stages(method.defaults, settings.recipe, fitted.task)[:1]
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        jobs = adaptation_steps(Path(folder))
        times = dict(zip(jobs, alternate(ROUNDS, *jobs.values()), strict=True))
    for name, seconds in times.items():
        print(f"{name:<12}{1e3 * seconds / STEPS:6.1f} ms per step")
    print(f"CAN / MuSACo with {SUBJECTS} source subjects: {times['can'] / times['musaco']:.2f}")


if __name__ == "__main__":
    main()
