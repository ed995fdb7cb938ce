"""Sensor series and feature vectors in .npy and .csv files."""

import re
import threading
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cachetools
import numpy as np

from mmda_jax.core import UserError, require
from mmda_jax.data.samples import Layout, layout_of
from mmda_jax.data.spreadsheet import SEPARATORS, column_name, numbers, parse, read_text

TIME_NAMES = ("time", "t", "seconds", "time_s", "timestamp", "time_ms", "datetime")
_NOT_NUMBERS = ("nan", "inf", "na", "n/a", "null", "none")
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+")
_PARSED_BYTES = 256 << 20


class Series(NamedTuple):
    """A file's values, its channels' names if it has any, and each step's time in seconds."""

    values: np.ndarray
    names: tuple[str, ...] = ()
    times: np.ndarray | None = None


def read_series(
    path: Path, start: float | None, end: float | None, rate: float | None
) -> tuple[np.ndarray, Layout]:
    """The array in a file, cut to [start, end) seconds if it is a series.

    `rate` is its steps per second. None takes a CSV file's time column; 0 reads the whole file.
    """
    is_npy = path.suffix.lower() == ".npy"
    values, names, times = _read_npy(path) if is_npy else _read_csv(path, path.stat().st_mtime_ns)
    if rate and values.ndim == 1:
        values = values[:, None]
    step = 0.0 if times is None or len(times) < 2 else float(np.median(np.diff(times[:1000])))
    # A longer step is likelier to be in milliseconds than to be seconds.
    known = rate or (1 / step if 0 < step < 2 else 0.0)
    if values.ndim == 2 and rate != 0 and (start is not None or end is not None):
        require(
            known > 0,
            f"start and end are set, but {path.name} has no `time` column in seconds. Add a "
            "column <modality>_rate to the manifest: steps per second, or 0 to read whole files.",
        )
        values = values[_window(None if rate else times, len(values), known, start or 0, end)]
    values = np.array(values, None if values.ndim > 2 else np.float32)
    layout = layout_of(values)
    return values, replace(layout, names=names, rate=float(f"{known:.3g}") * (values.ndim == 2))


def _window(
    times: np.ndarray | None, steps: int, rate: float, start: float, end: float | None
) -> slice:
    duration = steps / rate if times is None else times[-1] + 1 / rate
    end = duration if end is None else end
    require(end <= duration + 1 / rate, f"end is {end:g}, but the file lasts {duration:g} s.")
    if times is None:
        return slice(round(start * rate), round(end * rate))
    return slice(*np.searchsorted(times, np.array([start, end]) - 0.5 / rate))


def _read_npy(path: Path) -> Series:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise UserError(f"{path.name} is not a whole array of numbers: {error}") from error
    require(values.dtype.kind in "biuf", f"{path.name} holds {values.dtype}, not real numbers.")
    return Series(values)


# Many rows may be windows of one long file.
@cachetools.cached(
    cachetools.LRUCache(_PARSED_BYTES, getsizeof=lambda series: series.values.nbytes + 1000),
    lock=threading.Lock(),
)
def _read_csv(path: Path, modified: int) -> Series:
    text = read_text(path)
    last = next((line for line in text.splitlines()[::-1] if line.strip(SEPARATORS + " ")), "")
    require(bool(last), f"{path.name} is empty.")
    separator = next((mark for mark in SEPARATORS if mark in last), ",")
    sheet = parse(text, separator, path, last.count(separator) + 1)
    cells, lines = sheet.to_numpy(), sheet.index
    first = next((i for i, row in enumerate(cells[:50]) if _is_data(row)), None)
    if first is None:
        raise UserError(f"{path.name} has no row of plain numbers. Remove its columns of text.")
    numbered = [str(column) for column in range(cells.shape[1] - 1)]
    first += (
        cells[first, :-1].tolist() == numbered and "." in last
    )  # The header that pandas writes.
    header = [column_name(cell) for cell in cells[first - 1]] if first else []
    require(
        not (first and any(header[1:]) and any(_DECIMAL.fullmatch(c) for c in cells[first - 1])),
        f"{path.name}, row {lines[first - 1]} mixes numbers and words. Repair the file.",
    )
    cells, lines, filled = cells[first:], lines[first:], cells[first:].any(0).astype(bool)
    if any(used and not name for name, used in zip(header[1:], filled[1:], strict=False)):
        require(
            not any(header[1:]) and (separator != "," or "." in last),
            f"{path.name} has more columns than names. If its commas are decimal marks, save it "
            "with points; otherwise name every column, or none.",
        )
        header = []  # It was a title.
    if header and header[0] == "":  # The row numbers that pandas and R write.
        filled[0] = False
    clock = next((c for c, name in enumerate(header) if name in TIME_NAMES), None)
    times = None
    if clock is not None:
        filled[clock], times = False, numbers(cells[:, clock], separator)
        if np.isnan(times).all():  # Dates, which are neither a channel nor seconds.
            times = None
        else:
            rising = np.isfinite(times).all() and (np.diff(times) >= 0).all()
            require(bool(rising), f"{path.name}: its times must be numbers that never fall.")
            times = (times - times[0]) / (1000 if header[clock] == "time_ms" else 1)
    values = numbers(cells[:, filled], separator)
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise UserError(
            f"{path.name}, row {lines[row]}: {cells[:, filled][row, column]!r} is not a finite "
            "number with one clear decimal mark. Repair the file."
        )
    names = tuple(name for name, used in zip(header, filled, strict=False) if used)
    return Series(values[0] if len(values) == 1 else values, names, times)


def _is_data(row: np.ndarray) -> bool:
    words = [cell for cell in row if cell[:1].isalpha() and cell.lower() not in _NOT_NUMBERS]
    return not words and any(cell[:1].isalnum() or cell[:1] in ("-", "+", ".") for cell in row)
