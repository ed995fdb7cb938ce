"""Reading of data files, with errors that name the file."""

import csv
import io
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np

from mmda_jax.core import Audio, UserError, require


def read_audio(path: Path) -> Audio:
    """A WAV, FLAC or Ogg file as mono float32 at its own rate."""
    import soundfile

    require(path.is_file(), f"The audio file {path} does not exist.")
    try:
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise UserError(f"Cannot decode {path}: {error.error_string}") from error
    require(len(channels) > 0, f"{path} holds no sound.")
    require(bool(np.isfinite(channels).all()), f"{path} holds NaN or infinite samples.")
    return Audio(channels.mean(1), rate)


class AudioFiles(Sequence[Audio]):
    """A modality whose clips stay on disk until they are needed."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = tuple(paths)
        require_files(*self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return read_audio(self.paths[index])


def require_files(*paths: Path, remedy: str = "Check data.root.") -> None:
    """Raises one `UserError` that names the files that are missing, if any is."""
    missing = [str(path) for path in paths if not path.is_file()]
    more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
    require(not missing, f"Missing: {', '.join(missing[:5])}{more}. {remedy}")


def require_root(root: Path | None, *names: str) -> list[Path]:
    """The paths of a data set's files, once `data.root` is known to be set and to hold them."""
    remedy = (
        f"Set --config.data.root to the folder that holds {' and '.join(names)}; "
        "docs/data.md says where the data comes from."
    )
    if root is None:
        raise UserError(f"data.root is empty. {remedy}")
    require_files(*(root / name for name in names), remedy=remedy)
    return [root / name for name in names]


def read_arrays(path: Path, *names: str) -> dict[str, np.ndarray]:
    """The named arrays of an .npz file. Nothing is unpickled."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            return {name: stored[name] for name in names}
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {', '.join(names)} from {path}: {error}") from error


def read_rows(path: Path, *columns: str) -> list[tuple[str, dict[str, str]]]:
    """The named cells of each row of a CSV file, with the row's place for error messages.

    The header is the first row that has all `columns`, in any letter case and with any usual
    separator. Rows above it and empty rows are passed over.
    """
    text = str(charset_normalizer.from_path(path).best())
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        lines = ([cell.strip() for cell in line] for line in reader)
        headers = ([cell.lower() for cell in line] for line in lines)
        header = next((line for line in headers if set(columns) <= set(line)), None)
        if header is None:
            continue
        rows = []
        for line in filter(any, lines):
            place, cells = f"{path}, line {reader.line_num}", dict(zip(header, line, strict=False))
            require(not any(line[len(header) :]), f"{place} has more cells than the header.")
            for column in columns:
                require(bool(cells.get(column)), f"{place}: {column} is empty.")
            rows.append((place, {column: cells[column] for column in columns}))
        return rows
    raise UserError(f"{path} has no header row with the columns {', '.join(columns)}.")
