"""Estimates memory and communication per device for a step of full-size `seal_iemocap`.

python -m benchmarks.memory

It compiles for simulated CPU devices from shapes alone, and runs no step. It writes random WavLM
and APViT files of the published sizes, and downloads BERT.
"""

import argparse
import math
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from mmda_jax import load_config
from mmda_jax.core import Batch, Domain, Input, Inputs, Modality, Sources, Stream, Task
from mmda_jax.data.columns import bucket
from mmda_jax.miniatures import weights
from mmda_jax.models.classifier import Blueprint, new_model
from mmda_jax.settings import Settings, resolve
from mmda_jax.training.devices import Devices
from mmda_jax.training.state import TrainState
from mmda_jax.training.step import Program, compile_step, start

CLASSES, WIDTH = 4, 768
# The trunks' outputs at the config's limits: 10 s of audio, 128 tokens, 8 frames of APViT tokens.
SHAPES = {"audio": (bucket(499), WIDTH), "text": (128, WIDTH), "video": (8, 145, WIDTH)}
_OPERATIONS = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"


class Collective(NamedTuple):
    """One array that a device receives in an operation."""

    operation: str
    shape: tuple[int, ...]
    bytes: int


def compiled_step(program: Program, state: TrainState, batch: Batch) -> Any:
    step: Any = compile_step(program)
    # On a CPU this pass removes the barriers of gradient checkpointing before scheduling.
    options = {"xla_disable_hlo_passes": "cse_barrier_expander"}
    return step.lower(state, batch, jax.random.key(0), np.float32(1)).compile(options)


def collectives(compiled: Any) -> list[Collective]:
    """What the compiled program exchanges. An operation inside a loop is listed once."""
    found = []
    for results, operation in re.findall(rf" = (.*?) ({_OPERATIONS})\(", compiled.as_text()):
        for bits, sizes in re.findall(r"(?:pred|[a-z]+(\d+))\[([\d,]*)\]", results):
            shape = tuple(int(size) for size in sizes.split(",") if size)
            found.append(Collective(operation, shape, math.prod(shape) * int(bits or 8) // 8))
    return found


def inputs_among(sent: list[Collective], inputs: Inputs) -> list[str]:
    """The modalities whose rows, in their own shape or flattened, pass between devices."""

    def holds_rows(c: Collective, row: tuple[int, ...]) -> bool:
        flattened = c.operation != "all-reduce" and c.shape[-1:] == (math.prod(row),)
        return flattened or c.shape[1:] == row

    return [n for n, x in inputs.items() if any(holds_rows(c, x.values.shape[1:]) for c in sent)]


def bytes_sent(sent: list[Collective], devices: int) -> float:
    """Per device and step, if the devices form a ring."""
    others = (devices - 1) / devices
    shares = {"all-reduce": 2 * others, "collective-permute": 1, "reduce-scatter": devices - 1}
    return sum(c.bytes * shares.get(c.operation, others) for c in sent)


def abstract_step(settings: Settings, devices: Devices) -> tuple[Program, TrainState, Batch]:
    """SEAL's program, with its state and batch as shapes."""
    modalities = tuple(Modality(n, ("clean", *m.shifts)) for n, m in settings.modalities.items())
    rows, clean = np.arange(1), (0,) * len(modalities)
    sources = Sources(modalities, CLASSES, (Domain("source", rows, clean, rows),))
    task = Task("", sources, (Domain("target", rows, clean),))
    (stage,) = settings.method.target_stages(settings.method_settings, settings.recipe, task)
    rngs = nnx.Rngs(0)
    tails = {n: m.encoder.tail(SHAPES[n], rngs) for n, m in settings.modalities.items()}
    model = new_model(tails, Blueprint(settings.head, CLASSES, (*SHAPES.values(),)), rngs)
    seal, programs = stage.init(model, rngs)[0], []

    def first_state() -> TrainState:
        program, state = start(stage, seal, devices)
        programs.append(program)
        return state

    state, n = jax.eval_shape(first_state), settings.recipe.train.batch_size
    ids: Any = np.zeros(n, np.int32)
    conditions: Any = np.zeros((n, len(modalities)), np.int32)
    streams = {
        "source": Stream(0, n, conditions, ids, ids, None),
        "target": Stream(n, 2 * n, conditions, ids, None, None),
    }
    shaped: Any = jax.ShapeDtypeStruct
    inputs = {
        name: Input(shaped((2 * n, *shape), np.float32), shaped((2 * n,), np.int32))
        for name, shape in SHAPES.items()
    }
    return programs[0], state, Batch(inputs, streams)


def estimate(files: Mapping[str, Path], count: int, recompute: bool) -> str:
    """One row of the table."""
    config = load_config("configs/seal_iemocap.py")
    for name, modality in config.modalities.items():
        own = {"weights": str(files[name])} if name in files else {}
        modality.encoder.update(own, dtype="float32", gradient_checkpointing=recompute)
    devices = Devices.of(jax.devices()[:count])
    program, state, batch = abstract_step(resolve(config.to_dict()), devices)
    compiled = compiled_step(program, state, batch)
    memory, sent = compiled.memory_analysis(), collectives(compiled)
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    moved = [c for c in sent if c.operation != "all-reduce"]
    cells = [
        count,
        "on" if recompute else "off",
        f"{held / 1e9:.2f}",
        f"{(held + memory.temp_size_in_bytes) / 1e9:.1f}",
        f"{bytes_sent(sent, count) / 1e6:.0f}",
        f"{bytes_sent(moved, count) / 1e6:.1f}",
        list(max(moved, key=lambda c: c.bytes).shape) if moved else "none",
        ", ".join(inputs_among(sent, batch.inputs)) or "none",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, nargs="+", default=(1, 4, 8))
    parser.add_argument("--checkpointing", nargs="+", choices=("off", "on"), default=("off", "on"))
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(options.devices))
    print(
        "| Devices | Gradient checkpointing | State and batch, GB | Peak, GB | Sent, MB "
        "| Of that outside all-reduce, MB | Largest such array | Inputs exchanged |"
    )
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "audio": weights.write_wavlm(
                Path(folder, "wavlm"), layers=12, size=weights.BASE_SPEECH
            ),
            "video": weights.write_apvit(Path(folder, "apvit"), channels=64, width=WIDTH),
        }
        for choice in options.checkpointing:
            for count in options.devices:
                print(estimate(files, count, choice == "on"), flush=True)


if __name__ == "__main__":
    main()
