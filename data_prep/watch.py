"""The built-in smartwatch recordings, cut into windows of two seconds."""

from importlib.resources import files
from pathlib import Path

import numpy as np

from mmda_jax import Table

RATE = 50
WINDOW = 2 * RATE
CREDIT = (
    "Shoulder exercises recorded and labelled by David M. Burns and colleagues "
    "(arXiv:1802.01489), from seglearn; BSD-3-Clause."
)


def prepare(root: Path | None, out: Path) -> Table:
    """The data is inside the package, so `root` is not used."""
    with (files("mmda_jax.data") / "builtin" / "watch.npz").open("rb") as file:
        stored = dict(np.load(file))
    counts = stored["length"] // WINDOW
    recording = np.repeat(np.arange(len(counts)), counts)
    position = np.concatenate([np.arange(count) for count in counts])
    first = (np.cumsum(stored["length"]) - stored["length"])[recording] + WINDOW * position
    windows = stored["signal"][first[:, None] + np.arange(WINDOW)].astype(np.float32)
    return Table(
        ids=np.array([f"r{r:03}_w{p:02}" for r, p in zip(recording, position, strict=True)]),
        labels=stored["label"][recording],
        classes=tuple(stored["class_names"].tolist()),
        subjects=stored["subject"][recording].astype(str),
        recordings=recording.astype(str),
        starts=position * WINDOW / RATE,
        modalities={"acc": windows[..., :3], "gyro": windows[..., 3:]},
        credit=CREDIT,
    )
