"""A miniature StressID. A task's label differs between subjects."""

from pathlib import Path

import numpy as np

from mmda_jax.miniatures import synthesis
from mmda_jax.storage import generator

TARGET = "kycf"
CLOCK = 10  # Blue rises by this much a second.
_TASKS = ("Breathing", "Video1", "Relax", "Counting1", "Stroop", "Math", "Baseline")
_SECONDS, _RATE = 8, 500


def write(root: Path, scale: int) -> None:
    # ab1c has the faults, the paper leaves out wfsl, and s1gn has only signals.
    subjects = ["ab1c", TARGET, "wfsl", "s1gn", *(f"p{i:03}" for i in range(6 * scale - 4))]
    lines = ["subject/task,binary-stress,affect3-class"]
    for s, subject in enumerate(subjects):
        for t, task in enumerate(_TASKS):
            name, label = f"{subject}_{task}", (s + t) % 2
            rng = generator(name)
            if task != "Baseline" and name != "ab1c_Video1":
                lines.append(f"{name},{label},{2 * label}")
            _write_signals(root / "Physiological" / subject / f"{name}.txt", label, rng)
            if subject != "s1gn" and name != "ab1c_Breathing":
                fps, grey = 15 if s % 2 else 5, synthesis.portrait(64, 96, rng)
                times = np.arange(_SECONDS * fps) / fps
                frames = (synthesis.tinted(grey, label, CLOCK * time) for time in times)
                synthesis.write_video(root / "Videos" / subject / f"{name}.mp4", frames, fps)
    synthesis.write_lines(root / "labels.csv", lines)
    synthesis.write_twin(root / "Physiological/ab1c/ab1c_Math.txt")


def _write_signals(path: Path, label: int, rng: np.random.Generator) -> None:
    steps = _RATE * (6 if path.stem == "ab1c_Relax" else _SECONDS)
    eda = (5000 * synthesis.conductance(label, steps, rng)).round()
    if path.stem == "ab1c_Counting1":
        eda[:] = 14876
    if path.stem == "ab1c_Stroop":
        eda[100] = np.nan
    if path.stem == "ab1c_Math":
        lines = ["RR,ECG,EDA", *(f"33102,31020,{x:g}" for x in eda)]
    else:
        lines = ["ECG,EDA,RR", *(f"31020,{x:g},33102" for x in eda)]
    synthesis.write_lines(path, lines)
