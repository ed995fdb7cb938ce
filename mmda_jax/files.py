"""Finding and loading the Python files of `configs/` and `data_prep/`, or a user's own."""

import runpy
from pathlib import Path
from typing import Any

from mmda_jax.core import UserError, require

_PACKAGE = Path(__file__).parent
# A wheel carries both folders inside the package; a checkout has them beside it.
_BUNDLED = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent


def find_file(path: str | Path) -> Path:
    """`path` itself if it exists, or else the bundled file of that name."""
    for candidate in (Path(path).expanduser(), _BUNDLED / path):
        if candidate.is_file():
            return candidate
    folder = Path(path).parent
    beside = sorted(file.name for file in (_BUNDLED / folder).glob("*.py") if folder.name)
    hint = f" In {folder}/ there are: {', '.join(beside)}." if beside else ""
    raise UserError(f"The file {path} does not exist.{hint}")


def bundled_file(folder: str, path: str) -> Path | None:
    """The library's own file in `folder` that `path` names, if there is one."""
    return {f"{folder}/{file.name}": file for file in (_BUNDLED / folder).glob("*.py")}.get(path)


def load_file(path: str | Path, name: str) -> dict[str, Any]:
    """Runs the Python file at `path`, which must define the function `name`; returns its names."""
    file = find_file(path)
    require(file.suffix == ".py", f"{path} must be a Python file that defines {name}().")
    defined = runpy.run_path(str(file))
    require(name in defined, f"{path} must define {name}().")
    return defined


def load_function(path: str | Path, name: str) -> Any:
    """Runs the Python file at `path` and returns its function `name`."""
    return load_file(path, name)[name]
