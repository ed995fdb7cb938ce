"""Content hashes, seeds derived from them, and writes that leave no half-written file."""

import dataclasses
import functools
import hashlib
import json
import math
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from filelock import FileLock, Timeout

from mmda_jax.core import UserError, require

_SCRATCH = re.compile(r"\.[0-9a-f]{32}\.part(\..*)?")
_PLAIN = (str, bytes, int, float, type(None))


def digest(*values: object) -> str:
    """A hash of arrays, plain values and containers of them that is the same in every process."""
    result = hashlib.sha256()
    for chunk in _chunks(values):
        result.update(chunk)
    return result.hexdigest()[:32]


def _chunks(value: object) -> Iterator[bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _PLAIN):
        yield f"{value!r},".encode()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype.str}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, tuple | list):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _chunks(item)
    elif isinstance(value, Mapping):
        yield from _chunks(sorted(value.items()))
    elif isinstance(value, functools.partial):
        yield from _chunks((value.func.__name__, value.args, value.keywords))
    elif dataclasses.is_dataclass(value):
        yield from _chunks((type(value).__name__, vars(value)))
    else:
        raise TypeError(f"Cannot hash a {type(value).__name__} by its content.")


def file_digest(path: Path) -> str:
    """A hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def file_name(text: str) -> str:
    """A user's text as one harmless part of a path. It holds no dot."""
    quoted = quote(text, safe="").replace(".", "%2E")
    return quoted if len(quoted) <= 100 else f"{quoted[:60]}-{digest(text)}"


def generator(*names: object) -> np.random.Generator:
    """A random generator that depends on `names` alone, whatever else has been drawn."""
    return np.random.default_rng(int(digest(*names), 16))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path, for a file or folder, that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        if scratch.is_dir() and path.is_dir():  # A folder cannot be renamed over another.
            old = path.rename(scratch.with_name(f"{scratch.name}.old"))
            scratch.rename(path)
            shutil.rmtree(old)
        else:
            scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        error.strerror = error.strerror or " ".join(map(str, error.args))
        raise
    finally:
        _remove(scratch)


def sweep(folder: Path, idle_seconds: float = -math.inf) -> None:
    """Removes what killed processes left of their `atomic` writes in `folder`.

    Where another process may be writing, `idle_seconds` must be longer than any write.
    """
    for path in folder.glob(".*"):
        with suppress(OSError):  # Another process took it first.
            if _SCRATCH.fullmatch(path.name) and time.time() - path.stat().st_mtime >= idle_seconds:
                _remove(path)


def _remove(path: Path) -> None:
    """A failure here must not hide the one before it. `sweep` takes what is left."""
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def write_text(path: Path, text: str) -> None:
    """Replaces `path` with `text` in one step."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path, newest: int) -> dict[str, Any]:
    """A file that this library wrote, if its format version is at most `newest`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or is not from mmda-jax.") from error
    require(version <= newest, f"{path} has format {version}; upgrade mmda-jax to read it.")
    return content


def share_out(jobs: Iterable[tuple[Path, Callable[[], object]]]) -> None:
    """Runs each job under its lock file, leaving to last those that another process holds.

    Hosts and runs that share a folder so divide the work. A job must skip what is done.
    """
    taken = []
    for lock, job in jobs:
        taken.append((lock, job))
        with suppress(Timeout), FileLock(lock, blocking=False):
            job()
            taken.pop()
    for lock, job in taken:
        with FileLock(lock):
            job()
