"""Side-by-side timing, and access to the PyTorch yardstick."""

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from types import ModuleType

import jax

from mmda_jax.training.trainer import StageRun


def seconds(job: Callable[[], object]) -> float:
    """How long one call takes."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def alternate(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """Each job's median seconds. They take turns, so a drifting machine slows all alike.

    A first round, which compiles and warms caches, is not counted.
    """
    times = [[seconds(job) for job in jobs] for _ in range(rounds + 1)]
    return [statistics.median(of_job) for of_job in zip(*times[1:], strict=True)]


def stepper(run: StageRun, steps: int) -> Callable[[], None]:
    """A job that takes the trainer's next `steps` steps: planning, loading, logging and all."""
    remaining: Iterator[None] = run.steps()

    def job() -> None:
        if len(list(islice(remaining, steps))) < steps:
            raise RuntimeError("The stage ended before the benchmark did.")
        run.read_metrics()
        jax.block_until_ready(run.state)

    return job


def import_script(path: Path) -> ModuleType:
    """Imports a script that imports its neighbours."""
    sys.path.insert(0, str(path.resolve().parent))
    return importlib.import_module(path.stem)
