"""RAVDESS: acted emotional speech, with one vector of facial action units per clip."""

import re
from pathlib import Path

import numpy as np

from mmda_jax import Table
from mmda_jax.core import require, require_choice
from mmda_jax.data.clips import Clip, Clips
from mmda_jax.data.readers import read_arrays, require_files, require_root
from mmda_jax.data.spreadsheet import read_rows

CLASSES = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
CREDIT = (
    "RAVDESS, recorded and validated by Steven R. Livingstone and Frank A. Russo (PLoS ONE 13(5), "
    "2018); CC BY-NC-SA 4.0. Action units extracted with OpenFace."
)


def locate(root: Path | None) -> list[Path]:
    return require_root(root, "clips.csv", "face.npz")


def prepare(root: Path | None, out: Path) -> Table:
    """Reads `clips.csv`, the audio files that it names, and `face.npz`."""
    clips, face = locate(root)
    stored = read_arrays(face, "clip", "action_units")
    action_units = dict(zip(stored["clip"].tolist(), stored["action_units"], strict=True))
    listed = read_rows(clips, "clip", "actor", "emotion", "audio")
    for place, row in listed:
        require_choice(f"{place}: the emotion", row["emotion"].lower(), CLASSES)
        require(row["clip"] in action_units, f"{place}: {face} has no clip {row['clip']}.")
    rows = [row for _, row in listed]
    ids = np.array([row["clip"] for row in rows])
    paths = [clips.parent / row["audio"] for row in rows]
    require_files(*paths)
    return Table(
        ids=ids,
        labels=np.array([CLASSES.index(row["emotion"].lower()) for row in rows]),
        classes=CLASSES,
        subjects=np.array([row["actor"] for row in rows]),
        # A name ends in repetition and actor. The two takes of a line are near twins, and one
        # pair is identical, so they count as one recording.
        recordings=np.array([re.sub(r"-\d+(-\d+)$", r"\1", clip) for clip in ids]),
        starts=np.zeros(len(rows)),
        modalities={
            "audio": Clips(map(Clip, paths)),
            "face": np.array([action_units[clip] for clip in ids]),
        },
        credit=CREDIT,
    )
