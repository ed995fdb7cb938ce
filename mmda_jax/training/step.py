"""The jitted training step."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from mmda_jax.core import Batch, Metrics, Stage, Update
from mmda_jax.training.devices import Devices
from mmda_jax.training.state import Structure, TrainState, Variables, parameter_names, split

Names = tuple[str, ...]
Step = Callable[[TrainState, Batch, jax.Array, jax.Array], tuple[TrainState, Metrics]]


@dataclass(frozen=True)
class Program:
    """All that a step's compiled code depends on. Seeds and targets with equal programs share it.

    Attributes:
        members: The parameters of each update's groups.
    """

    structure: Structure
    settings: Hashable
    updates: tuple[Update, ...]
    members: tuple[tuple[Names, ...], ...]
    devices: Devices


def start(stage: Stage, model: nnx.Module, devices: Devices) -> tuple[Program, TrainState]:
    """The stage's program, and a first state that shares no buffer with `model`."""
    structure, variables = split(model)
    members = tuple(_members(model, update) for update in stage.updates)
    program = Program(structure, stage.settings, stage.updates, members, devices)
    return program, _compile_start(program)(devices.replicate(variables))


def _members(model: nnx.Module, update: Update) -> tuple[Names, ...]:
    members = tuple(parameter_names(model, group.parameters) for group in update.groups)
    seen: set[str] = set()
    for group, names in zip(update.groups, members, strict=True):
        if not names:
            raise ValueError(f"The filter {group.parameters} matches no parameter.")
        if shared := seen.intersection(names):
            raise ValueError(f"{min(shared)} is in two groups of one update.")
        seen.update(names)
    return members


@functools.lru_cache(maxsize=32)
def _compile_start(program: Program) -> Callable[[Variables], TrainState]:
    def first_state(variables: Variables) -> TrainState:
        optimizers = [
            [
                group.optimizer(jnp.zeros(())).init({name: variables[name] for name in names})
                for group, names in zip(update.groups, members, strict=True)
            ]
            for update, members in zip(program.updates, program.members, strict=True)
        ]
        # The step donates its state, so the previous stage's arrays must not be in it.
        return TrainState(jax.tree.map(jnp.copy, variables), optimizers, jnp.zeros((), jnp.int32))

    return jax.jit(first_state, out_shardings=program.devices.replicated)


@functools.lru_cache(maxsize=32)
def compile_step(program: Program) -> Step:
    """(state, batch, the stage's key, its number of steps) -> new state, logged terms.

    The losses see the global batch; the compiler adds the communication that this needs.
    """

    def train_step(
        state: TrainState, batch: Batch, key: jax.Array, steps: jax.Array
    ) -> tuple[TrainState, Metrics]:
        rngs, progress = nnx.Rngs(jax.random.fold_in(key, state.step)), state.step / steps
        variables, optimizers = state.variables, list(state.optimizers)
        written: Variables = {}
        metrics: Metrics = {}
        for u, update in enumerate(program.updates):
            for _ in range(update.repeats):
                trained, optimizers[u], written, logged = _descend(
                    program, u, variables, optimizers[u], batch, rngs(), progress
                )
                variables, written = variables | trained, written | trained
                metrics |= logged
        # Only the last pass keeps what it wrote to batch statistics and banks.
        return TrainState(written, optimizers, state.step + 1), metrics

    whole, by_row = program.devices.replicated, program.devices.by_row
    batch: Any = Batch(by_row, whole)  # type: ignore[arg-type]
    return jax.jit(
        train_step, in_shardings=(whole, batch, whole, whole), out_shardings=whole, donate_argnums=0
    )


def _descend(
    program: Program,
    u: int,
    variables: Variables,
    optimizers: list[Any],
    batch: Batch,
    key: jax.Array,
    progress: jax.Array,
) -> tuple[Variables, list[Any], Variables, Metrics]:
    """One pass of update `u`: new parameters, optimiser states, all variables as written, terms."""
    update = program.updates[u]

    def objective(groups: list[Variables]) -> tuple[jax.Array, tuple[Variables, Metrics]]:
        model = program.structure.merge(functools.reduce(dict.__or__, groups, variables))
        loss, terms = update.objective(program.settings, model, batch, nnx.Rngs(key), progress)
        return loss, (split(model)[1], {"loss": loss, **terms})

    groups = [{name: variables[name] for name in names} for names in program.members[u]]
    gradients, (written, terms) = jax.grad(objective, has_aux=True)(groups)
    trained: Variables = {}
    states = []
    for group, old, gradient, state in zip(
        update.groups, groups, gradients, optimizers, strict=True
    ):
        change, state = group.optimizer(progress).update(gradient, state, old)
        trained |= optax.apply_updates(old, change)  # type: ignore[arg-type]
        states.append(state)
    return trained, states, written, terms
