"""Every encoder's forward pass. The twin has the same weights and must give the same features."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from benchmarks.harness import Case, Context, Job, side, twin
from benchmarks.inputs import WIDTH, batch_of, described
from benchmarks.trials import samples
from mmda_jax.core import Input
from mmda_jax.miniatures import weights
from mmda_jax.models.pretrained import PRETRAINED_ENCODERS
from mmda_jax.models.pretrained.tail import HEADS
from mmda_jax.models.registry import ENCODERS

# One preprocessed sample, for each encoder that trains from scratch and each head over time.
SHAPES = {
    "conv": (100, 3),
    "cnn_lstm": (1792, 1),
    "vector": (768,),
    "spectrogram": (300, 64),
    "image": (1, 32, 32, 3),
    **dict.fromkeys(HEADS, (50, 768)),
}
BATCHES = {"bert": 32, "cav_mae_audio": 2}  # The other pretrained encoders get 4 samples.
CONVERTED = ("cav_mae_audio", "cav_mae_visual", "apvit", "cnn14")


def cases(context: Context) -> Iterator[Case]:
    for name, sample in SHAPES.items():
        for batch in context.size((48, 512), (4,)):
            shape = (batch, *sample)
            yield Case(
                f"`{name}` {'head' if name in HEADS else 'encoder'}, forward",
                " x ".join(map(str, shape)),
                side(scratch_forward, name, shape),
                twin("scratch:forward", name, shape),
                verify=True,
                large=batch > 48,
            )
    for name, kind in PRETRAINED_ENCODERS.items():
        is_random = name in (*CONVERTED, "wavlm")
        source = str(context.folder / name.partition("_")[0]) if is_random else kind().weights
        small = BATCHES.get(name, 4)
        for count in context.size((small, 8 * small), (1,)):
            yield Case(
                f"`{name}` encoder, forward from raw samples",
                described(name, count),
                side(pretrained_forward, name, source, count),
                twin(f"{'converted' if name in CONVERTED else 'hub'}:forward", name, source, count),
                setup=side(write_weights, name, Path(source)) if is_random else None,
                rounds=3,
                verify=True,
                large=count > small,
            )


def scratch_forward(context: Context, name: str, shape: tuple[int, ...]) -> Job:
    """Also writes the weights for the twin."""
    if name in HEADS:
        encoder = HEADS[name](shape[-1], WIDTH, rngs=nnx.Rngs(0))
    else:
        encoder = ENCODERS[name]().tail(shape[1:], nnx.Rngs(0))
    graph, state = nnx.split(encoder)
    named: Any = {".".join(map(str, path)): x[...] for path, x in nnx.to_flat_state(state)}
    np.savez(context.folder / f"{name}.npz", **named)
    leaves, tree = jax.tree.flatten(state)
    x = jax.device_put(batch_of(shape, name == "image"))

    @jax.jit
    def forward(leaves: list[jax.Array], x: jax.Array) -> jax.Array:
        return nnx.merge(graph, jax.tree.unflatten(tree, leaves))(Input(x))

    return lambda: forward(leaves, x).block_until_ready()


def write_weights(context: Context, name: str, path: Path) -> None:
    """Random weights of the published size, since speed does not depend on their values."""
    if path.exists():
        return
    if name == "wavlm":
        weights.write_wavlm(path, layers=12, size=weights.BASE_SPEECH)
    elif name == "apvit":
        weights.write_apvit(path, channels=64, width=768)
    elif name == "cnn14":
        weights.write_cnn14(path, channels=64)
    else:
        weights.write_cav_mae(path, width=768)


def pretrained_forward(context: Context, name: str, source: str, count: int) -> Job:
    """Preprocessing and all layers, from raw samples to features on the host."""
    trunk = PRETRAINED_ENCODERS[name](source, tuned=0, head="lstm", dtype="float32").trunk()
    batch = samples(name, count)
    return lambda: trunk(batch)
