"""StressID: one face frame a second, with the skin conductance around it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mmda_jax import Table
from mmda_jax.core import require, require_choice
from mmda_jax.data import faces, media
from mmda_jax.data.prepared import Remark
from mmda_jax.data.raw import innermost, read_signal
from mmda_jax.data.readers import require_root
from mmda_jax.data.spreadsheet import read_rows
from mmda_jax.data.store import Job, Row, Window, prepare_store

CLASSES = ("no-stress", "stress")
# The paper uses 54 of the 65 subjects. These are missing from its first author's later lists.
UNUSED = ("37ir", "7m3c", "dmbd", "hh2e", "hvpa", "ql3b", "qx2o", "r0a3", "u3v9", "uyrl", "wfsl")
BAD_SIGNAL = "r5s8_Counting3"  # The data set's authors discard its EDA.
SIZE, RATE = 100, 500
CHANNEL, WINDOW_STEPS, SEARCHED_FRAMES = "EDA", 5 * RATE, 8  # Our choices.
ORIGIN = (
    "Request StressID at https://project.inria.fr/stressid/ and unpack it; the folder is called "
    '"StressID Dataset". To try the config first, run `mmda miniature musaco_stressid FOLDER`.'
)
CREDIT = (
    "StressID, recorded by Chaptoukaev and colleagues at EURECOM and Inria (NeurIPS 2023). The "
    "labels are the participants' own ratings of each task."
)


def locate(root: Path | None) -> list[Path]:
    """The labels, and the folders of the videos and the signals."""
    root = innermost(root, "StressID Dataset")
    return require_root(root, "labels.csv", "Videos", "Physiological", origin=ORIGIN)


def prepare(root: Path | None, out: Path) -> Table:
    listing, videos, signals = locate(root)
    listed = sorted(
        [*row.values()] for _, row in read_rows(listing, "subject_task", "binary_stress")
    )
    jobs, remarks = [], []
    for name, label in listed:
        require_choice(f"{listing}: binary-stress of {name}", label, ("0", "1"))
        subject = name.partition("_")[0]
        if subject in UNUSED:
            remarks.append(Remark("Left out, as the paper does not use the subject", name))
        elif name == BAD_SIGNAL:
            remarks.append(Remark("Left out, as the data set's authors discard the signal", name))
        else:
            files = videos / subject / f"{name}.mp4", signals / subject / f"{name}.txt"
            jobs.append(Job(name, files, partial(_decode, *files, subject, int(label))))
    recipe = (SIZE, CHANNEL, WINDOW_STEPS, SEARCHED_FRAMES, listed)
    prepared = prepare_store(out, "stressid", ("video", "physio"), jobs, recipe)
    counts = {
        "labelled recordings": (len(listed), 700),
        "subjects in use": (len(set(prepared["subjects"])), 54),
    }
    return prepared.table(CLASSES, CREDIT, counts, remarks)


def _decode(video: Path, signals: Path, subject: str, label: int) -> Iterator[Row | Remark]:
    signal = read_signal(signals, CHANNEL)
    known = np.isfinite(signal)
    require(known.sum() >= WINDOW_STEPS, f"{signals} has under {WINDOW_STEPS / RATE:g} s of data.")
    values = signal[known].astype(float)
    require(np.ptp(values) > 0, f"{CHANNEL} is constant in {signals}.")
    # Each recording is standardised, as the data set's authors do. No kept window has a gap.
    signal = np.where(known, (signal - values.mean()) / values.std(), 0).astype(np.float32)
    box = faces.find_face(faces.spread_frames(video, SEARCHED_FRAMES))
    if box is None:
        yield Remark(faces.NO_FACE, video.stem)
    times = np.arange(0, media.video_duration(video) - 1e-3)
    for time, frame in zip(times.tolist(), media.frames_at(video, times), strict=True):
        name, middle = f"{video.stem}/{time:g}", round(time * RATE)
        first = min(max(middle - WINDOW_STEPS // 2, 0), len(signal) - WINDOW_STEPS)
        if middle >= len(signal):
            yield Remark("Left out, as the signal ends before the frame", name)
        elif not known[first : first + WINDOW_STEPS].all():
            yield Remark("Left out, as the signal has a gap", name)
        else:
            face = (box or faces.centre(frame)).crop(frame, SIZE)
            window = Window(signal, first, first + WINDOW_STEPS)
            yield Row(name, label, subject, video.stem, time, {"video": face, "physio": window})
