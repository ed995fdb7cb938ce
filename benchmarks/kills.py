"""Kills SEAL and MuSACo at seeded random moments, reruns them, and compares with unbroken runs.

python -m benchmarks.kills
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from subprocess import Popen

import numpy as np

from tests.training import runs

FLAGS = ("--config.checkpoint_seconds=0.02",)
# Where a write of each kind has its scratch file or folder while it lasts.
WRITES = {
    "cache write": ("cache/trunks-*/*/*/.*.part*",),
    "checkpoint write": ("checkpoints/*/*/*/.*.part", "cache/sources/*/.*.part"),
    "report write": (".*.part.csv", ".*.part.html"),
}
ANY_TIME = "other"


def scratch(workdir: Path, kind: str) -> set[Path]:
    return {path for pattern in WRITES[kind] for path in workdir.glob(pattern)}


def kill(process: Popen, workdir: Path, kind: str, step: int, rng: np.random.Generator) -> str:
    """Kills at the first moment of that kind once `step` is saved; returns what it interrupted.

    The process is frozen for each look, so it dies in the state that was seen. "" means that
    it finished first.
    """
    stale = {name: scratch(workdir, name) for name in WRITES}
    while runs.saved_steps(workdir) < step and process.poll() is None:
        time.sleep(0.02)
    pause = 0.3 if kind == ANY_TIME else 0.004
    while True:
        time.sleep(rng.uniform(0, pause))
        process.send_signal(signal.SIGSTOP)
        if process.returncode is not None:
            return ""
        event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if event is None or event.si_code != os.CLD_STOPPED:
            return ""
        writing = [name for name in WRITES if scratch(workdir, name) - stale[name]]
        if kind in (*writing, ANY_TIME):
            process.kill()
            return kind if kind in writing else (*writing, ANY_TIME)[0]
        process.send_signal(signal.SIGCONT)


def broken_run(config: Path, workdir: Path, steps: int, seed: int) -> list[str]:
    """Kills one run up to five times, then lets it finish. Returns what each kill interrupted."""
    rng = np.random.default_rng(seed)
    kinds = rng.permutation(["checkpoint write", ANY_TIME, ANY_TIME]).tolist()
    training = zip(kinds, np.sort(rng.integers(1, steps, 3)).tolist(), strict=True)
    hits: list[str] = []
    for kind, step in [("cache write", 0), *training, ("report write", steps)]:
        with runs.started(config, workdir, *FLAGS) as process:
            if not (hit := kill(process, workdir, kind, step, rng)):
                runs.ended(process)
                return hits
        hits.append(hit)
    runs.finish(config, workdir, *FLAGS)
    return hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="at least so many per method")
    options, differing = parser.parse_args(), 0
    for method, protocol in {"seal": "grid", "musaco": "subjects"}.items():
        with tempfile.TemporaryDirectory() as name:
            config, whole = runs.config_file(Path(name), protocol), Path(name, "whole")
            runs.finish(config, whole)
            hits: list[str] = []
            same: list[bool] = []
            while len(hits) < options.kills:
                workdir = Path(name, str(len(same)))
                hits += broken_run(config, workdir, runs.saved_steps(whole), seed=len(same))
                same.append(runs.outputs(workdir) == runs.outputs(whole))
        differing += same.count(False)
        print(
            f"{method}: {len(hits)} kills {dict(Counter(hits))}; {sum(same)} of {len(same)} runs "
            "ended with the predictions and losses of the unbroken one",
            flush=True,
        )
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
