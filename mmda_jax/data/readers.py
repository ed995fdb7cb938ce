"""What the files in `data_prep/` share: finding a data set's files, and reading arrays."""

import zipfile
from pathlib import Path

import numpy as np

from mmda_jax.core import UserError, require


def require_files(*paths: Path, remedy: str = "Check data.root.") -> None:
    """Raises one `UserError` that names the files or folders that are missing, if any is."""
    missing = [str(path) for path in paths if not path.exists()]
    more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
    require(not missing, f"Missing: {', '.join(missing[:5])}{more}. {remedy}")


def require_root(
    root: Path | None, *names: str, origin: str = "docs/data.md says where the data comes from."
) -> list[Path]:
    """The paths of a data set's files, once `data.root` is known to be set and to hold them."""
    remedy = f"Set --config.data.root to the folder that holds {' and '.join(names)}. {origin}"
    if root is None:
        raise UserError(f"data.root is empty. {remedy}")
    require(root.is_dir(), f"data.root is {root}, which is not a folder. {remedy}")
    require_files(*(root / name for name in names), remedy=remedy)
    return [root / name for name in names]


def read_arrays(path: Path, *names: str) -> dict[str, np.ndarray]:
    """The named arrays of an .npz file. Nothing is unpickled."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            return {name: stored[name] for name in names}
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {', '.join(names)} from {path}: {error}") from error
