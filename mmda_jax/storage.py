"""Content hashes, seeds derived from them, and writes that leave no half-written file."""

import dataclasses
import functools
import hashlib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np


def digest(*values: object) -> str:
    """A hash of arrays, plain values and containers of them that is the same in every process."""
    result = hashlib.sha256()
    for chunk in _chunks(values):
        result.update(chunk)
    return result.hexdigest()[:32]


def _chunks(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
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
    elif isinstance(value, np.generic):
        yield from _chunks(value.item())
    elif isinstance(value, str | bytes | int | float | None):
        yield f"{value!r},".encode()
    else:
        raise TypeError(f"Cannot hash a {type(value).__name__} by its content.")


def generator(*names: object) -> np.random.Generator:
    """A random generator that depends on `names` alone, whatever else has been drawn."""
    return np.random.default_rng(int(digest(*names), 16))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` once the block has finished without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replaces `path` with `text` in one step."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
