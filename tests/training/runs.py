"""Small runs whose images go through the trunk cache, in this process or in their own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmda_jax import modality
from mmda_jax.training.trainer import StageRun
from tests import synthetic

ROOT = Path(__file__).parents[2]
_CONFIG_FILE = """
from tests.training import runs

def get_config():
    config = runs.config("{protocol}")
    config.data.prepare = __file__
    return config

def prepare(root, out):
    return runs.table()
"""


def table():
    """The synthetic task, with a modality of images whose colour hints at the class."""
    vectors = synthetic.table()
    noise = np.random.default_rng(0).integers(0, 200, (len(vectors.ids), 7, 7, 3))
    images = (noise + 50 * np.eye(3)[vectors.labels, None, None]).astype(np.uint8)
    return replace(vectors, modalities={"left": vectors.modalities["left"], "sight": images})


def config(protocol):
    result = synthetic.config(protocol, compare=False)
    left = result.modalities.left.to_dict()
    sight = modality("image", width=8, size=7, channels=(4,))
    result.modalities = {"left": left, "sight": sight}
    return result


def first_stage(trial):
    """A fresh run of the first stage that the trial's method has."""
    method, task = trial.settings.method, trial.split.tasks[0][0]
    arguments = (trial.settings.method_settings, trial.settings.recipe)
    stages = method.source_stages(*arguments, task.sources) + method.target_stages(*arguments, task)
    return StageRun(stages[0], trial.untrained(), trial.inference, (trial.seed, task.name))


def config_file(folder, protocol):
    path = folder / f"{protocol}.py"
    path.write_text(_CONFIG_FILE.format(protocol=protocol))
    return path


@contextmanager
def started(config, workdir, *flags, devices=1, **environment):
    """The `mmda` command, which ends with the block. Its output is in `.log`."""
    environment |= {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_COMPILATION_CACHE_DIR": str(ROOT / ".pytest_cache" / "compiled"),
    }
    log = workdir.with_name(f"{workdir.name}-{time.monotonic_ns()}.log")
    arguments = [sys.executable, ROOT / "run.py", f"--config={config}", f"--workdir={workdir}"]
    with log.open("wb") as file:
        process = subprocess.Popen(
            [*arguments, *flags], env=os.environ | environment, stdout=file, stderr=file
        )
    process.log = log
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def ended(process, status=0, seconds=300):
    """Waits, checks the exit status, and returns the output."""
    process.wait(seconds)
    assert process.returncode == status, process.log.read_text()
    return process.log.read_text()


def finish(config, workdir, *flags, **options):
    with started(config, workdir, *flags, **options) as process:
        return ended(process)


def wait_until(process, condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.log.read_text()
        time.sleep(0.01)


def newest_step(folder):
    return max((int(path.name) for path in folder.glob("[0-9]*")), default=0)


def saved_steps(workdir):
    """The newest checkpoint of each stage, summed. The cache must be inside the work folder."""
    stages = [*workdir.glob("checkpoints/*/*/*/"), *workdir.glob("cache/sources/*/")]
    return sum(map(newest_step, stages))


def outputs(workdir):
    return {name: (workdir / name).read_text() for name in ("predictions.csv", "losses.csv")}


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"
