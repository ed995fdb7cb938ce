"""Daily and Sports Activities: five body-worn units, in segments of five seconds."""

from pathlib import Path

import numpy as np

from mmda_jax import Table
from mmda_jax.data.readers import read_arrays, require_root

MODALITIES = ("acc", "gyro", "mag")
SEGMENT_SECONDS = 5
CREDIT = (
    "Daily and Sports Activities, collected and labelled by Billur Barshan and Kerem Altun "
    "(UCI Machine Learning Repository, data set 256); CC BY 4.0."
)


def locate(root: Path | None) -> list[Path]:
    return require_root(root, "dsads.npz")


def prepare(root: Path | None, out: Path) -> Table:
    """Reads `dsads.npz`, whose arrays docs/data.md lists."""
    (file,) = locate(root)
    stored = read_arrays(file, *MODALITIES, "label", "subject", "segment", "class_names")
    keys = zip(stored["subject"], stored["label"], stored["segment"], strict=True)
    ids = np.array([f"p{s}_a{label + 1:02}_s{segment:02}" for s, label, segment in keys])
    return Table(
        ids=ids,
        labels=stored["label"],
        classes=tuple(stored["class_names"].tolist()),
        subjects=stored["subject"].astype(str),
        recordings=np.array([name.rsplit("_", 1)[0] for name in ids]),
        starts=SEGMENT_SECONDS * (stored["segment"] - 1),
        modalities={name: stored[name].astype(np.float32) for name in MODALITIES},
        credit=CREDIT,
    )
