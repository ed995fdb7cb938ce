"""One stage's checkpoints: a folder per step, with Orbax arrays by name and JSON notes."""

import errno
import functools
import json
import logging
import os
import re
import shutil
import sys
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import orbax.checkpoint as ocp

from mmda_jax.core import Memo, UserError, require
from mmda_jax.storage import atomic, digest, sweep, write_text
from mmda_jax.training import hosts
from mmda_jax.training.state import TrainState, by_name

FORMAT_VERSION = 1
KEPT = 2
_ONE_AT_A_TIME = threading.Lock()  # Orbax numbers its operations by one counter per process.

History = dict[str, list[float]]

log = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    """All that a stage needs to go on. Keys and plans derive from the seed and the step."""

    state: TrainState
    memo: Memo
    history: History


class Checkpoints:
    """Saves in the background and keeps the newest two. Leaving the block waits for the write.

    All hosts make the same calls. Each holds the whole state, so only the leader touches files.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()  # Orbax fails late on a relative path.
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self._writer.shutdown()
        if kind is None:  # After an error, the other hosts may be out of reach.
            self.wait()

    def save(self, snapshot: Snapshot) -> None:
        """Starts a write, once the one before it has succeeded."""
        self.wait()
        if hosts.leading():
            self._writing = self._writer.submit(self._write, snapshot)

    def wait(self) -> None:
        """Returns when the last write is complete, or raises its `OSError` on every host."""
        writing, self._writing = self._writing, None
        with hosts.together():
            if writing:
                writing.result()

    def restore(self, template: Snapshot) -> Snapshot:
        """The newest whole snapshot, as host arrays; `template` itself if there is none."""
        found = hosts.lead(self._newest)
        if found is None:
            return template
        wanted, stored = _arrays(template), found["arrays"]
        for name in sorted(wanted.keys() | stored.keys()):
            was, now = _layout(stored.get(name)), _layout(wanted.get(name))
            require(
                was == now,
                f"{self.folder} is from another model: {name} was {was} and is now {now}. "
                "Delete that folder to train the stage again.",
            )
        leaves = [stored.get(name, empty) for name, empty in _named(template).items()]
        filled = jax.tree.unflatten(jax.tree.structure(template._replace(history={})), leaves)
        return filled._replace(history=dict(found["history"]))

    def _steps(self) -> list[Path]:
        steps = (path for path in self.folder.glob("*") if path.name.isdigit())
        return sorted(steps, key=lambda path: int(path.name))

    def _write(self, snapshot: Snapshot) -> None:
        arrays, history = _arrays(snapshot), json.dumps(snapshot.history)
        notes = {"format_version": FORMAT_VERSION, "digest": digest(arrays, history)}
        place = self.folder / str(int(snapshot.state.step))
        try:
            with atomic(place) as scratch, _orbax() as orbax:
                write_text(scratch / "history.json", history)
                write_text(scratch / "notes.json", json.dumps(notes))
                orbax.save(scratch / "arrays", arrays)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise _write_error(error, place) from error
        for old in self._steps()[:-KEPT]:
            shutil.rmtree(old)

    def _newest(self) -> dict[str, Any] | None:
        sweep(self.folder)
        steps = self._steps()
        while steps:
            place = steps.pop()
            try:
                return _read(place)
            except UserError:
                raise
            except Exception as error:  # Orbax and TensorStore raise many kinds, this one too.
                aside = place.rename(
                    place.with_name(f"damaged-{place.name}-{uuid.uuid4().hex[:6]}")
                )
                log.warning(
                    "The checkpoint %s is damaged (%.100s) and is now %s. %s",
                    *(place, error, aside.name),
                    f"Going on from step {steps[-1].name}." if steps else "The stage starts again.",
                )
        return None


def _read(place: Path) -> dict[str, Any]:
    notes = json.loads((place / "notes.json").read_bytes())
    require(
        notes["format_version"] <= FORMAT_VERSION,
        f"{place} has checkpoint format {notes['format_version']}; upgrade mmda-jax to read it.",
    )
    history = (place / "history.json").read_text(encoding="utf-8")
    with _orbax() as orbax:
        # With no template, Orbax casts nothing and uses no device.
        arrays = {name: np.asarray(x) for name, x in orbax.restore(place / "arrays").items()}
    if digest(arrays, history) != notes["digest"]:
        raise ValueError("its content does not match its hash")
    return {"arrays": arrays, "history": [[*item] for item in json.loads(history).items()]}


@contextmanager
def _orbax() -> Iterator[ocp.Checkpointer]:
    """A checkpointer that waits for no other host."""
    _hide_echoes()
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    # Compressing weights saves little space, and takes longer than writing them.
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    with _ONE_AT_A_TIME, ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
        yield checkpointer


@functools.cache
def _hide_echoes() -> None:
    """Drops the tracebacks with which Orbax would bury the error that it also raises.

    It logs that error, and each array that was still in flight then finds its event loop closed.
    """
    logging.getLogger("absl").addFilter(lambda r: "_SignalingThread.run() raised" not in str(r.msg))
    show = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if unraisable.object is not None or str(unraisable.exc_value) != "Event loop is closed":
            show(unraisable)

    sys.unraisablehook = hook


def _named(snapshot: Snapshot) -> dict[str, Any]:
    return by_name(snapshot._replace(history={}))


def _arrays(snapshot: Snapshot) -> dict[str, np.ndarray]:
    """All but the empty arrays, which Orbax refuses."""
    return {name: np.asarray(x) for name, x in _named(snapshot).items() if np.size(x)}


def _layout(array: np.ndarray | None) -> str:
    return "absent" if array is None else f"{array.dtype} {list(array.shape)}"


def _write_error(error: Exception, place: Path) -> OSError:
    quoted = re.search(r"os_error_code='(\d+)'", str(error))
    code = int(quoted[1]) if quoted else getattr(error, "errno", None)
    cause = os.strerror(code) if code else str(error)
    remedy = "Earlier checkpoints are kept, and the same command goes on from them"
    return OSError(code or errno.EIO, f"{cause}. {remedy}. Cannot write", str(place))
