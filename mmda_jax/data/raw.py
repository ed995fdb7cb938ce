"""What the loaders of the papers' data sets share: listing and reading downloads as they unpack."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mmda_jax.core import UserError, require


def listed(folder: Path, pattern: str) -> list[Path]:
    """The sorted matches of `pattern`, less hidden files and what macOS adds to archives."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def innermost(folder: Path | None, *names: str) -> Path | None:
    """`folder`, or the folder of one of `names` in it: archives often add a level, or two."""
    for name in names:
        if folder is not None and (folder / name).is_dir():
            return innermost(folder / name, *names)
    return folder


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, whichever line ends it has."""
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read {path}: {error}. Unpack it again.") from error


def read_columns(path: Path, names: Sequence[str], separator: str = ",") -> Iterator[list[str]]:
    """The named cells of each row of a file with a header."""
    rows = csv.reader(read_lines(path), delimiter=separator)
    header = [name.strip() for name in next(rows, [])]
    for name in names:
        require(name in header, f"{path} has no column {name}; its header is {header}.")
    wanted = [header.index(name) for name in names]
    for row in filter(None, rows):
        if len(row) <= max(wanted):
            raise UserError(f"{path}, line {rows.line_num}, is cut short. Unpack it again.")
        yield [row[i].strip() for i in wanted]


def read_signal(path: Path, name: str, separator: str = ",") -> np.ndarray:
    """One column of numbers, shape [time, 1]. An empty cell is NaN."""
    try:
        values = [float(cell or "nan") for [cell] in read_columns(path, [name], separator)]
    except ValueError as error:
        raise UserError(f"Cannot read {name} in {path}: {error}.") from error
    return np.array(values, np.float32).reshape(-1, 1)
