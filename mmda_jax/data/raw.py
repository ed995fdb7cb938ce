"""What the loaders of the papers' data sets share: listing and reading downloads as they unpack."""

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


def read_signal(path: Path, name: str, separator: str = ",") -> np.ndarray:
    """One column of a recorder's file, shape [time, 1]. An empty cell is NaN."""
    import pandas as pd

    try:
        column = pd.read_csv(
            path, sep=separator, usecols=lambda c: c.strip() == name, index_col=False, dtype=float
        )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {name} in {path}: {error}. Unpack it again.") from error
    require(column.shape[1] == 1, f"{path} must have one column {name}. Unpack it again.")
    return column.to_numpy(np.float32)
