"""A manifest's column of file paths: finding such columns, and trying every file in them."""

import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from mmda_jax.core import UserError
from mmda_jax.data.clips import SUFFIXES, Clip, Clips
from mmda_jax.data.media import VIDEO_SUFFIXES
from mmda_jax.data.samples import Layout

_SOUND_WORDS = {"audio", "sound", "speech", "voice"}
_URL = re.compile(r"[a-zA-Z][\w+.-]+://")


def lists_files(cells: np.ndarray, folder: Path) -> bool:
    """Whether most of the first filled cells have a known suffix, or name a file that exists."""
    filled = cells[cells != ""][:200]
    named = [cell.lower().endswith(SUFFIXES) or os.path.isfile(folder / cell) for cell in filled]  # noqa: PTH113
    return 2 * sum(named) >= len(named) > 0


class FileColumn:
    """Decodes each row's clip once.

    Attributes:
        clips: Per row; None where the cell is empty or a video has no sound.
        layout: That of most rows, unless one was expected.
        faults: What is wrong, by row.
    """

    def __init__(
        self,
        name: str,
        cells: np.ndarray,
        folder: Path,
        starts: np.ndarray,
        ends: np.ndarray,
        rates: np.ndarray,
        expected: Layout | None,
    ) -> None:
        self.cells, self.found_any = cells, False
        sound = expected.kind == "audio" if expected else bool(_SOUND_WORDS & {*name.split("_")})
        self.clips: list[Clip | None] = [None] * len(cells)
        self.faults: dict[int, str] = {}
        found: dict[int, Layout] = {}
        # In the order of the files, so that each long one is parsed once.
        rows = sorted(np.flatnonzero(cells != "").tolist(), key=cells.__getitem__)
        for row in tqdm(rows, desc=f"checking {name}", leave=False, disable=None, delay=1):
            times = (None if np.isnan(x[row]) else float(x[row]) for x in (starts, ends, rates))
            self.clips[row] = clip = clip_at(folder / cells[row].replace("\\", "/"), sound, *times)
            if _URL.match(cells[row]):
                self.found_any, self.faults[row] = True, "it is a URL. Download the file first."
                continue
            self.found_any = self.found_any or os.path.isfile(clip.path)  # noqa: PTH113
            try:
                sample, found[row] = clip.read()
                self.clips[row] = None if sample is None else clip
            except UserError as error:
                self.faults[row] = str(error)
        self.layout = expected or next(iter(Counter(found.values()).most_common(1)), [None])[0]
        for row, layout in found.items():
            try:
                layout.require_like(self.layout or layout)
            except UserError as error:
                self.faults[row] = f"{cells[row]} does not fit this modality: {error}"

    def samples(self, rows: np.ndarray) -> Clips:
        return Clips((self.clips[row] for row in rows), self.layout)

    def windowed_files(self) -> np.ndarray:
        """Each row's file if the row is a span of it, and otherwise ""."""
        timed = self.layout is not None and self.layout.kind in ("audio", "video", "series")
        cut = [timed and c is not None and (c.start, c.end) != (None, None) for c in self.clips]
        return np.where(cut, self.cells, "")


def clip_at(
    path: Path,
    sound: bool,
    start: float | None = None,
    end: float | None = None,
    rate: float | None = None,
) -> Clip:
    """A clip that asks for sound only where the file could also give a picture."""
    return Clip(path, start, end, rate, sound and path.suffix.lower() in VIDEO_SUFFIXES)
