"""A stage in progress, and the loop that takes any method's stage to its end."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from tqdm.auto import tqdm

from mmda_jax.core import Batch, Draw, Memo, Metrics, Objective, Stage, UserError
from mmda_jax.data.loader import prefetch, read_batch
from mmda_jax.storage import generator
from mmda_jax.training import hosts, stopping
from mmda_jax.training.checkpoints import Checkpoints, History, Snapshot
from mmda_jax.training.inference import Inference
from mmda_jax.training.state import TrainState, by_name
from mmda_jax.training.step import compile_step, start

PAUSE_SECONDS = 1.0  # The loop waits for the device, and for the other hosts, about this often.


class Diverged(UserError):
    """Something is not finite. `suspect` is the step whose update may have caused that."""

    def __init__(self, stage: Stage, step: int, what: str, suspect: int) -> None:
        super().__init__(
            f"Training diverged at step {step} of stage {stage.name}: {what} not finite. "
            "Lower the learning rate or that term's weight. Earlier checkpoints are kept."
        )
        self.suspect = suspect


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
        return self.program.structure.merge(self.inference.devices.local(self.state.variables))

    def steps(self) -> Iterator[None]:
        """Takes the remaining steps, and yields after each without waiting for the device."""
        stage, devices = self.stage, self.inference.devices
        train_step = compile_step(self.program)
        constants = (jax.random.key(self.step_seed), np.float32(self.total))
        key, total = devices.replicate(constants)
        while self.done < self.total:
            epoch, first = divmod(self.done, stage.steps_per_epoch)
            # In mid-epoch the saved memo stands: later weights would give other pseudo-labels.
            if stage.refresh and first == 0:
                self.memo = stage.refresh(self.memo, self._infer, epoch)
            plan = stage.plan(self.memo, generator(self.seed, epoch))
            rows = sum(draw.rows.shape[1] for draw in plan.values())
            devices.require_divides(f"The batch of stage {stage.name}", rows)
            read = partial(self._read, plan, rows)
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
            if broken:
                raise Diverged(self.stage, step, ", ".join(broken), step - 1)
            for name, value in metrics.items():
                self.history.setdefault(name, []).append(float(value))
        self._unread.clear()

    def snapshot(self) -> Snapshot:
        """The state on the host, checked to be finite."""
        self.read_metrics()
        state: TrainState = jax.tree.map(np.array, self.state)
        for name, value in by_name(state).items():
            if not np.isfinite(value).all():
                raise Diverged(self.stage, self.done, name, self.done)
        return Snapshot(state, self.memo, {name: [*log] for name, log in self.history.items()})

    def resume(self, snapshot: Snapshot) -> None:
        # Copied, because the step donates its state and a CPU device would share the memory.
        self.state = self.inference.devices.replicate(jax.tree.map(np.array, snapshot.state))
        self.memo, self.done, self._unread = snapshot.memo, int(snapshot.state.step), []
        self.history = {name: [*log] for name, log in snapshot.history.items()}

    def _read(self, plan: dict[str, Draw], rows: int, step: int) -> Batch:
        devices = self.inference.devices
        inputs, streams = read_batch(self.inference.features, plan, step, devices.share(rows))
        return Batch(devices.spread(inputs, rows), streams)

    def _infer(self, fn: Any, rows: np.ndarray) -> Any:
        variables = self.inference.devices.local(self.state.variables)
        return self.inference.apply((self.program.structure, variables), fn, rows)


@dataclass(frozen=True)
class Trained:
    """A finished stage: its last model and memo, and every logged term at every step."""

    name: str
    model: Any
    memo: Memo
    history: History


def train(
    run: StageRun,
    folder: Path,
    checkpoint_seconds: float,
    title: str,
    record: Callable[[History], None] = lambda history: None,
) -> Trained:
    """Finishes `run`, going on from the newest checkpoint in `folder` if there is one.

    Args:
        record: Is given the history at every checkpoint, on the leading host.

    Raises:
        Stopped: After a signal, once the step that was reached is on disk.
    """
    with stopping.deferred(), Checkpoints(folder) as checkpoints:
        good = checkpoints.restore(run.snapshot())
        run.resume(good)
        signal = 0
        try:
            for signal in _until_checkpoints(run, checkpoint_seconds, title):
                good = run.snapshot()
                checkpoints.save(good)
                if signal or run.done == run.total:
                    break
                hosts.lead(lambda: record(run.history))
        except Diverged as error:
            raise _blame(run, good, error) from None
    hosts.lead(lambda: record(run.history))
    if signal := signal or int(hosts.gather(stopping.received()).max()):
        raise stopping.Stopped(signal)
    return Trained(run.stage.name, run.model, run.memo, run.history)


def _until_checkpoints(run: StageRun, checkpoint_seconds: float, title: str) -> Iterator[int]:
    """Takes steps. Whenever a checkpoint is due, yields the signal that any host has got, or 0.

    Hosts' clocks and signals differ, so at each pause they agree on the step of the next.
    """
    alone, period = jax.process_count() == 1, min(PAUSE_SECONDS, checkpoint_seconds)
    saved = paused = time.monotonic()
    stride, pause = 1, run.done + 1
    hidden = None if hosts.leading() else True
    with tqdm(desc=title, total=run.total, initial=run.done, leave=False, disable=hidden) as bar:
        for _ in run.steps():
            bar.update()
            if run.done < min(pause, run.total) and not (alone and stopping.received()):
                continue
            run.read_metrics()
            bar.set_postfix(loss=f"{run.history['loss'][-1]:.3f}", refresh=False)
            now = time.monotonic()
            fitting = int(stride * min(period / max(now - paused, 1e-6), 4))
            signals, due, strides = hosts.gather(
                stopping.received(), now - saved >= checkpoint_seconds, max(fitting, 1)
            ).T
            if signals.any() or due.any() or run.done == run.total:
                yield int(signals.max())
                saved = time.monotonic()
            stride, paused = int(strides.min()), time.monotonic()
            pause = run.done + stride


def _blame(run: StageRun, good: Snapshot, error: Diverged) -> Diverged:
    """Finds the terms whose gradient spoilt the weights, if any did, by replaying from `good`.

    Checking gradients only now keeps the check out of every healthy step.
    """
    program, terms = run.program, [term for term in run.history if term != "loss"]
    run.resume(good)
    if error.suspect <= run.done:
        return error
    for _ in itertools.islice(run.steps(), error.suspect - run.done - 1):
        pass
    before = run.snapshot()

    def spoils(term: str) -> bool:
        updates = (u._replace(objective=partial(_only, term, u.objective)) for u in program.updates)
        run.program = replace(program, updates=tuple(updates))
        run.resume(before)
        next(run.steps())
        return not all(np.isfinite(x).all() for x in jax.device_get(jax.tree.leaves(run.state)))

    if not spoils("loss"):
        return error
    culprits = ", ".join(filter(spoils, terms)) or "loss"
    return Diverged(run.stage, error.suspect, f"the gradient of {culprits} is", error.suspect)


def _only(term: str, objective: Objective, *arguments: Any) -> tuple[jax.Array, Metrics]:
    loss, terms = objective(*arguments)
    return jnp.asarray({"loss": loss, **terms}.get(term, 0), jnp.float32), terms
