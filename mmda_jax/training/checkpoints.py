"""One stage's Orbax checkpoints."""

from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

import jax
import numpy as np
import orbax.checkpoint as ocp

from mmda_jax.core import Memo, require
from mmda_jax.training.state import TrainState

FORMAT_VERSION = 1

History = dict[str, list[float]]


class Snapshot(NamedTuple):
    """All that a stage needs to go on. Keys and plans derive from the seed and the step."""

    state: TrainState
    memo: Memo
    history: History


class Checkpoints:
    """Saves in the background and keeps the newest two. Leaving the block waits for the write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()  # Orbax fails late on a relative path.
        options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
        self.manager = ocp.CheckpointManager(self.folder, options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.manager.close()

    def save(self, snapshot: Snapshot) -> None:
        notes = {"format_version": FORMAT_VERSION, "history": snapshot.history}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(_arrays(snapshot)), notes=ocp.args.JsonSave(notes)
        )
        if not self.manager.save(int(snapshot.state.step), args=items):
            raise RuntimeError(f"{self.folder} already holds a later checkpoint.")

    def restore(self, template: Snapshot) -> Snapshot:
        """The newest snapshot, on the devices of `template`; `template` itself if there is none."""
        step = self.manager.latest_step()
        if step is None:
            return template
        notes = self.manager.restore(step, args=ocp.args.Composite(notes=ocp.args.JsonRestore()))
        version = notes["notes"]["format_version"]
        require(
            version <= FORMAT_VERSION,
            f"{self.folder} has checkpoint format {version}; upgrade mmda-jax to read it.",
        )
        items = ocp.args.Composite(arrays=ocp.args.StandardRestore(_arrays(template)))
        arrays = self.manager.restore(step, args=items)["arrays"]
        state = jax.tree.unflatten(jax.tree.structure(template.state), arrays["state"])
        memo = {name: np.asarray(array) for name, array in arrays["memo"].items()}
        return Snapshot(state, memo, notes["notes"]["history"])


def _arrays(snapshot: Snapshot) -> dict[str, object]:
    return {"state": jax.tree.leaves(snapshot.state), "memo": snapshot.memo}
