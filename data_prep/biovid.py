"""BioVid Heat Pain, part A: each face frame, with the skin conductance of its clip."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mmda_jax import Table
from mmda_jax.core import require, require_choice
from mmda_jax.data import faces, media
from mmda_jax.data.prepared import Remark
from mmda_jax.data.raw import innermost, read_signal
from mmda_jax.data.readers import require_files, require_root
from mmda_jax.data.spreadsheet import read_rows
from mmda_jax.data.store import Job, Row, prepare_store

CLASSES = ("BL1", "PA1", "PA2", "PA3", "PA4")
# The paper drops the first 2 s. Its first author's later lists hold frames 51 to 125.
MILLISECONDS = tuple(range(2040, 5001, 40))
SIZE = 100
CHANNEL, RATE, SIGNAL_STEPS, SEARCHED_FRAMES = "gsr", 512, (1024, 2816), 3  # Our choices.
ORIGIN = (
    "Request part A at https://www.nit.ovgu.de/BioVid.html and unpack its archives into one "
    "folder. To try the config first, run `mmda miniature musaco_biovid FOLDER`."
)
CREDIT = (
    "BioVid Heat Pain Database, part A, recorded by Walter, Werner and colleagues at the "
    "universities of Ulm and Magdeburg (2013). The labels are the heat levels that were applied."
)


def locate(root: Path | None) -> list[Path]:
    """The list of samples, and the folders of the videos and the signals."""
    names = ("starting_point", "video", "biosignals_filtered")
    folders = require_root(innermost(root, "PartA"), *names, origin=ORIGIN)
    start, videos, signals = (innermost(folder, folder.name) or folder for folder in folders)
    require_files(start / "samples.csv", remedy=ORIGIN)
    return [start / "samples.csv", videos, signals]


def prepare(root: Path | None, out: Path) -> Table:
    listing, videos, signals = locate(root)
    rows = read_rows(listing, "sample_name", "subject_name", "class_name")
    listed = sorted([*row.values()] for _, row in rows)
    jobs = []
    for name, subject, level in listed:
        require_choice(f"{listing}: the class of {name}", level, CLASSES)
        files = videos / subject / f"{name}.mp4", signals / subject / f"{name}_bio.csv"
        jobs.append(Job(name, files, partial(_decode, *files, subject, CLASSES.index(level))))
    recipe = (MILLISECONDS, SIZE, CHANNEL, SIGNAL_STEPS, SEARCHED_FRAMES, listed)
    prepared = prepare_store(out, "biovid", ("video", "physio"), jobs, recipe)
    counts = {
        "subjects": (len(set(prepared["subjects"])), 87),
        "clips": (len(set(prepared["recordings"])), 8_700),
    }
    return prepared.table(CLASSES, CREDIT, counts)


def _decode(video: Path, signals: Path, subject: str, label: int) -> Iterator[Row | Remark]:
    first, stop = SIGNAL_STEPS
    signal = read_signal(signals, CHANNEL, "\t")[first:stop]
    require(len(signal) == stop - first, f"{signals} is shorter than {stop / RATE:g} s.")
    require(bool(np.isfinite(signal).all()), f"{signals} has gaps in {CHANNEL}.")
    times = np.array(MILLISECONDS) / 1000
    require(media.video_duration(video) > times[-1], f"{video} is shorter than {times[-1]:g} s.")
    searched = np.linspace(times[0], times[-1], SEARCHED_FRAMES)
    box = faces.find_face(media.frames_at(video, searched))
    if box is None:
        yield Remark(faces.NO_FACE, video.stem)
    for time, frame in zip(MILLISECONDS, media.frames_at(video, times), strict=True):
        samples = {"video": (box or faces.centre(frame)).crop(frame, SIZE), "physio": signal}
        yield Row(f"{video.stem}/{time}", label, subject, video.stem, time / 1000, samples)
