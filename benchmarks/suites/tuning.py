"""Tuning the last three layers of a pretrained encoder, beside PyTorch transformers.

Our model also has the subject setting's small class and identity heads, and our run writes
checkpoints and a report. PyTorch's saves its tuned weights and predicts the held-out samples.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

import mmda_jax
from benchmarks.harness import ONCE, Case, Context, Job, side, twin
from benchmarks.inputs import EPOCHS, TUNED, described
from benchmarks.trials import new_trial, samples, stepper, table_of
from mmda_jax.data.trunk_cache import TrunkCache
from mmda_jax.models.pretrained import PRETRAINED_ENCODERS

SIZES = {"bert": (128, 32), "wav2vec2": (24, 4)}  # Training samples, and the batch.
HELD_OUT, STEPS = 8, 2


def cases(context: Context) -> Iterator[Case]:
    for name, sizes in SIZES.items():
        (count, batch), epochs = context.size(sizes, (4, 2)), context.size(EPOCHS, 1)
        source, held_out = PRETRAINED_ENCODERS[name]().weights, context.size(HELD_OUT, 2)
        large = name != "bert"
        yield Case(
            f"Whole {epochs}-epoch run tuning `{name}`, loading, compiling and caching included",
            f"{described(name, count, varying=True)}, batch {batch}",
            side(whole_run, name, count, held_out, batch, epochs),
            twin("hub:tuning_run", name, source, count, held_out, batch, epochs),
            large=large,
            **ONCE,
        )
        yield Case(
            f"Step tuning `{name}`, trunk cached",
            described(name, batch),
            side(cached_steps, name, batch),
            twin("hub:tuning_steps", name, source, batch, STEPS),
            steps=STEPS,
            rounds=2,
            large=large,
        )
        yield Case(
            f"Filling the trunk cache of `{name}`",
            described(name, count, varying=True),
            side(filling, name, count),
            rounds=1,
            large=large,
        )


def tuning_config(name: str, batch: int, epochs: int) -> ConfigDict:
    config = mmda_jax.default_config("subjects")
    config.method = "source_only"
    config.data.update(test_subjects=("new",), test_share=0.5)
    config.modalities = {name: mmda_jax.modality(name, tuned=TUNED, head="mean")}
    config.disentangle.update(knife="off", id_head="probe", detach_fused=False)
    config.source.update(epochs=epochs, batch_size=batch)
    config.train.batch_size = batch
    return config


def whole_run(
    context: Context, name: str, count: int, held_out: int, batch: int, epochs: int
) -> Job:
    from transformers import AutoTokenizer  # noqa: F401  The twin's import is not timed either.

    config, run = tuning_config(name, batch, epochs), mmda_jax.run
    table = table_of({name: samples(name, count + held_out, varying=True)}, held_out)
    return lambda: run(config, tempfile.mkdtemp(dir=context.folder), table)


def cached_steps(context: Context, name: str, batch: int) -> Job:
    config = tuning_config(name, batch, 3 + context.rounds)
    config.source.steps_per_epoch = STEPS
    table = table_of({name: samples(name, batch + 2)}, 2)
    return stepper(new_trial(context, config, table), STEPS)


def filling(context: Context, name: str, count: int) -> Job:
    trunk, raw = PRETRAINED_ENCODERS[name](tuned=TUNED).trunk(), samples(name, count, varying=True)

    def job() -> str:
        root = Path(tempfile.mkdtemp(dir=context.folder))
        cache = TrunkCache(root, trunk, [f"{i:08}" for i in range(count)])
        cache.fill(name, raw.__getitem__)
        return f"{sum(path.stat().st_size for path in cache.paths) / count / 1e3:.0f} kB each"

    return job
