"""How `mmda check` and `mmda predict` grow with a manifest: `python -m benchmarks.manifests`.

Each row is a file of its own with a series of 250 steps and 6 channels. Every command is a fresh
process, so its start-up is included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from mmda_jax.evaluation.spreadsheets import write_csv

CONFIG = "--config=configs/manifest_subjects.py"


def mmda(folder: Path, *arguments: str) -> str:
    """Runs a command, and returns its CPU time and peak memory."""
    program = Path(__file__).parent.parent / "run.py"
    process = subprocess.Popen(
        [sys.executable, program, *arguments], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"mmda {' '.join(arguments)} failed.")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 100_000])
    sizes, rng = sorted(parser.parse_args().rows), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for i in range(sizes[-1]):
            np.save(folder / f"{i}.npy", rng.standard_normal((250, 6), np.float32) + i % 2)
        for size in sizes:
            rows = ([f"c{i % 2}", f"s{i % 5}", f"{i}.npy"] for i in range(size))
            write_csv(folder / f"{size}.csv", [["label", "subject", "motion"], *rows])
        quick = ["--config.source.epochs=1", "--config.method=source_only", "--config.report=false"]
        mmda(folder, CONFIG, f"--config.data.manifest={sizes[0]}.csv", "--workdir=work", *quick)
        for size in sizes:
            checked = mmda(folder, "check", CONFIG, f"--config.data.manifest={size}.csv")
            predicted = mmda(
                folder,
                "predict",
                "--model=work/model",
                f"--manifest={size}.csv",
                "--output=out.csv",
            )
            print(f"{size:,} rows: check {checked}; predict {predicted}", flush=True)


if __name__ == "__main__":
    main()
