"""Sides that are whole commands.

A child inherits its parent's peak memory, so this module must stay light.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Context, Job, Side, side

ROOT = Path(__file__).resolve().parent.parent


def python(*arguments: object, cold: bool = False) -> Side:
    """A command in an empty folder, which finds nothing cached but the suite's compiled code.

    With `cold`, that is deleted first.
    """
    return side(command, [str(argument) for argument in arguments], cold)


def mmda(*arguments: object, cold: bool = False) -> Side:
    return python(ROOT / "run.py", *arguments, cold=cold)


def flags(overrides: dict[str, object]) -> list[str]:
    return [f"--config.{key}={value}" for key, value in overrides.items()]


def command(context: Context, arguments: list[str], cold: bool) -> Job:
    cache = context.folder / "compiled"
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}

    def job() -> None:
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tempfile.mkdtemp(dir=context.folder),
            env=environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{done.stderr[-2000:]}")

    return job
