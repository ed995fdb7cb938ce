"""The loop that runs any method's stages."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from tqdm.auto import tqdm

from mmda_jax.core import Memo, Metrics, Stage, require
from mmda_jax.data.loader import prefetch, read_batch
from mmda_jax.storage import generator
from mmda_jax.training.checkpoints import Checkpoints, History, Snapshot
from mmda_jax.training.inference import Inference
from mmda_jax.training.state import TrainState
from mmda_jax.training.step import compile_step, start


class StageRun:
    """A stage in progress. Its randomness depends on `seed`, the stage's name and the step."""

    def __init__(
        self, stage: Stage, previous: nnx.Module, inference: Inference, seed: object
    ) -> None:
        self.stage, self.inference, self.seed = stage, inference, (seed, stage.name)
        self.total = stage.epochs * stage.steps_per_epoch
        init_seed, self.step_seed = generator(self.seed).integers(2**31, size=2).tolist()
        model, self.memo = stage.init(nnx.clone(previous), nnx.Rngs(init_seed))
        self.program, self.state = start(stage, model, inference.devices)
        self.done = 0
        self.history: History = {}
        self._unread: list[Metrics] = []

    @property
    def model(self) -> Any:
        return self.program.structure.merge(self.state.variables)

    def steps(self) -> Iterator[None]:
        """Takes the remaining steps, and yields after each without waiting for the device."""
        stage, devices = self.stage, self.inference.devices
        train_step = compile_step(self.program)
        constants = (jax.random.key(self.step_seed), np.float32(self.total))
        key, total = jax.device_put(constants, devices.replicated)
        while self.done < self.total:
            epoch, first = divmod(self.done, stage.steps_per_epoch)
            # In mid-epoch the saved memo stands: later weights would give other pseudo-labels.
            if stage.refresh and first == 0:
                self.memo = stage.refresh(self.memo, self._infer, epoch)
            plan = stage.plan(self.memo, generator(self.seed, epoch))
            rows = sum(draw.rows.shape[1] for draw in plan.values())
            devices.require_divides(f"The batch of stage {stage.name}", rows)
            read = partial(read_batch, self.inference.features, plan)
            for batch in prefetch(read, range(first, stage.steps_per_epoch)):
                self.state, metrics = train_step(self.state, batch, key, total)
                self._unread.append(metrics)
                self.done += 1
                yield

    def read_metrics(self) -> None:
        """Waits for the device and moves the logged terms into `history`."""
        first = self.done - len(self._unread) + 1
        for step, metrics in enumerate(jax.device_get(self._unread), first):
            broken = [name for name, value in metrics.items() if not np.isfinite(value)]
            require(not broken, self._diverged(", ".join(broken), step))
            for name, value in metrics.items():
                self.history.setdefault(name, []).append(float(value))
        self._unread.clear()

    def snapshot(self) -> Snapshot:
        """The state on the host, checked to be finite."""
        self.read_metrics()
        state: TrainState = jax.tree.map(np.array, self.state)
        for name, value in state.variables.items():
            require(bool(np.isfinite(value).all()), self._diverged(name, self.done))
        return Snapshot(state, self.memo, {name: [*log] for name, log in self.history.items()})

    def resume(self, snapshot: Snapshot) -> None:
        self.state = jax.device_put(snapshot.state, self.inference.devices.replicated)
        self.memo, self.history, self.done = snapshot.memo, snapshot.history, int(self.state.step)

    def _infer(self, fn: Any, rows: np.ndarray) -> Any:
        return self.inference.apply(self.model, fn, rows)

    def _diverged(self, what: str, step: int) -> str:
        return (
            f"Training diverged at step {step} of stage {self.stage.name}: {what} not finite. "
            "Lower the learning rate or that term's weight. Earlier checkpoints are kept."
        )


@dataclass(frozen=True)
class Trained:
    """A finished stage: its last model and memo, and every logged term at every step."""

    name: str
    model: Any
    memo: Memo
    history: History


def train(run: StageRun, folder: Path, checkpoint_seconds: float, title: str) -> Trained:
    """Finishes `run`, going on from the newest checkpoint in `folder` if there is one."""
    with Checkpoints(folder) as checkpoints:
        run.resume(checkpoints.restore(run.snapshot()))
        saved = shown = time.monotonic()
        with tqdm(desc=title, total=run.total, initial=run.done, leave=False, disable=None) as bar:
            for _ in run.steps():
                bar.update()
                now = time.monotonic()
                if run.done == run.total or now - saved >= checkpoint_seconds:
                    checkpoints.save(run.snapshot())
                    saved = time.monotonic()
                elif now - shown >= 1:
                    run.read_metrics()
                    bar.set_postfix(loss=f"{run.history['loss'][-1]:.3f}")
                    shown = now
    return Trained(run.stage.name, run.model, run.memo, run.history)
