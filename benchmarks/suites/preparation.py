"""Preparing the miniature of each paper's data set, at one and ten times its size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ONCE, Case, Context, Job, side
from benchmarks.processes import mmda
from mmda_jax.files import load_function
from mmda_jax.miniatures import MINIATURES

NAMES = ("seal_iemocap", "seal_kinetics50", "musaco_biovid", "musaco_stressid", "musaco_bah")


def cases(context: Context) -> Iterator[Case]:
    yield Case(
        "`mmda prepare`", "`watch`", mmda("prepare", "--config=configs/seal_watch.py"), **ONCE
    )
    for name in NAMES:
        for scale in context.size((1, 10), (1,)):
            root = context.folder / f"{name}-{scale}"
            yield Case(
                f"Preparing the miniature of `{name}`",
                f"scale {scale}",
                side(preparing, name, root),
                setup=side(write, name, root, scale),
                large=scale > 1,
                **ONCE,
            )


def write(context: Context, name: str, root: Path, scale: int) -> None:
    MINIATURES[name].write(root, scale)


def preparing(context: Context, name: str, root: Path) -> Job:
    """The larger imports are not timed."""
    import av  # noqa: F401
    import tensorflow_datasets as tfds

    tfds.features.Text()  # The package imports its parts on use.
    prepare = load_function(f"data_prep/{name.partition('_')[2]}.py", "prepare")
    return lambda: f"{len(prepare(root, Path(tempfile.mkdtemp(dir=context.folder))).ids):,} samples"
