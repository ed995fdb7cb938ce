"""Wrist physiology under induced stress: Empatica E4 files, cut into windows of 20 seconds."""

import tarfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmda_jax import Table, UserError
from mmda_jax.core import require, require_choice
from mmda_jax.data.readers import require_root
from mmda_jax.data.spreadsheet import read_rows

SENSORS = ("ACC", "BVP", "EDA", "HR", "TEMP")
CLASSES = ("rest", "stress")
COLUMNS = ("subject", "recording", "start_s", "end_s", "label")
WINDOW_SECONDS = 20  # The shortest tasks last 26 s.
CREDIT = (
    "Wearable Device Dataset from Induced Stress and Structured Exercise Sessions, collected by "
    "Hongn, Bosch, Prado, Ferrández and Bonomini (PhysioNet); ODC-By 1.0. The stress and rest "
    "spans are model-labelled from the protocol's tags, and no person has checked them."
)


class Signal(NamedTuple):
    """One E4 file: when it starts, its samples per second, and its values [time, channels]."""

    start: datetime
    rate: float
    values: np.ndarray

    def window(self, origin: datetime, seconds: float) -> np.ndarray | None:
        """The window that begins `seconds` after `origin`; None unless all of it was recorded."""
        first = round((seconds - (self.start - origin).total_seconds()) * self.rate)
        stop = first + round(WINDOW_SECONDS * self.rate)
        return self.values[first:stop] if first >= 0 and stop <= len(self.values) else None


def locate(root: Path | None) -> list[Path]:
    return require_root(root, "e4.tar.xz", "segments.csv")


def prepare(root: Path | None, out: Path) -> Table:
    """Reads the recordings in `e4.tar.xz` and the labelled spans in `segments.csv`."""
    archive, segments = locate(root)
    signals = dict(_read_signals(archive))
    rows, windows = [], []
    for subject, recording, start, end, label in _read_segments(segments):
        for sensor in SENSORS:
            require((recording, sensor) in signals, f"{archive} lacks {recording}/{sensor}.csv.")
        # Spans count from the start of the EDA file; the heart rate starts 10 s later.
        origin = signals[recording, "EDA"].start
        for time in np.arange(start, end - WINDOW_SECONDS + 1e-6, WINDOW_SECONDS):
            cut = [signals[recording, sensor].window(origin, time) for sensor in SENSORS]
            if all(values is not None for values in cut):
                span = f"{recording}_{start:g}"
                rows.append((f"{recording}_{time:g}", CLASSES.index(label), subject, span, time))
                windows.append(cut)
    require(bool(rows), f"No span in {segments} holds {WINDOW_SECONDS} s of all sensors.")
    ids, labels, subjects, spans, starts = map(np.array, zip(*rows, strict=True))
    columns = zip(SENSORS, zip(*windows, strict=True), strict=True)
    modalities = {sensor.lower(): np.stack(column) for sensor, column in columns}
    # Skin conductance differs a hundredfold between people, so only its ratios compare.
    modalities["eda"] = np.log(modalities["eda"] + 0.01)
    return Table(ids, labels, CLASSES, subjects, spans, starts, modalities, CREDIT)


def _read_signals(archive: Path) -> Iterator[tuple[tuple[str, str], Signal]]:
    """Each sensor file by recording and sensor. Nothing is unpacked to disk."""
    place = str(archive)
    try:
        with tarfile.open(archive) as members:
            for member in members:
                path, place = Path(member.name), f"{member.name} in {archive}"
                if path.stem in SENSORS and (file := members.extractfile(member)):
                    start, rate, *lines = file.read().decode().splitlines()
                    values = np.loadtxt(lines, np.float32, delimiter=",", ndmin=2)
                    began = datetime.fromisoformat(start.split(",")[0])
                    yield (
                        (path.parent.name, path.stem),
                        Signal(began, float(rate.split(",")[0]), values),
                    )
    except (tarfile.TarError, EOFError, ValueError) as error:
        raise UserError(f"Cannot read {place}: {error}") from error


def _read_segments(path: Path) -> Iterator[tuple[str, str, float, float, str]]:
    for place, row in read_rows(path, *COLUMNS):
        require_choice(f"{place}: the label", row["label"].lower(), CLASSES)
        try:
            start, end = float(row["start_s"]), float(row["end_s"])
        except ValueError as error:
            raise UserError(f"{place}: start_s and end_s must be plain numbers.") from error
        yield row["subject"], row["recording"], start, end, row["label"].lower()
