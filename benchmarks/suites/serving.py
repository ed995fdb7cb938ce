"""Start-up, and checking, predicting and adapting on a manifest, by command and from Python.

Each row of a manifest is a file of its own, with a series of 250 steps and 6 channels.
"""

import tempfile
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import mmda_jax
from benchmarks.harness import ONCE, Case, Context, Job, side
from benchmarks.inputs import batch_of
from benchmarks.processes import flags, mmda, python
from mmda_jax import Export, Predictor, load_config
from mmda_jax.evaluation.spreadsheets import write_csv

CONFIG, SHAPE, TRAINING_ROWS = "configs/manifest_subjects.py", (250, 6), 100
SAMPLE = "1 series, `conv`"


def cases(context: Context) -> Iterator[Case]:
    folder, trained = context.folder, side(write_inputs, TRAINING_ROWS)
    model = f"--model={folder / 'work' / 'model'}"
    yield Case("`mmda --help`", "", mmda("--help"))
    yield Case(
        "Importing `Predictor`", "", python("-c", "from mmda_jax import Predictor"), rounds=1
    )
    yield Case("Loading a `Predictor`", "`conv`", side(loading), setup=trained, **ONCE)
    yield Case("Predicting once loaded, `Predictor`", SAMPLE, side(predicting), setup=trained)
    yield Case("Predicting once loaded, exported", SAMPLE, side(exported), setup=trained)
    for rows in context.size((100, 10_000, 100_000), (100,)):
        manifest = folder / f"{rows}.csv"
        sized = partial(
            Case, size=f"{rows:,} rows", setup=side(write_inputs, rows), large=rows > 100, **ONCE
        )
        check = mmda("check", f"--config={CONFIG}", f"--config.data.manifest={manifest}")
        predict = mmda("predict", model, f"--manifest={manifest}", "--output=out.csv")
        for work, command, job in (("Checking", check, checking), ("Predicting", predict, listing)):
            yield sized(
                work=f"{work} a manifest", ours={"command": command, "Python": side(job, rows)}
            )
    overrides: dict[str, object] = {"train.epochs": context.size(20, 1)}
    arguments = [model, f"--manifest={folder / 'new.csv'}", "--workdir=new", *flags(overrides)]
    yield Case(
        "Adapting a saved model to a new person",
        f"{TRAINING_ROWS} rows",
        {"command": mmda("adapt", *arguments, cold=True), "Python": side(adapting, overrides)},
        setup=trained,
        **ONCE,
    )


def write_inputs(context: Context, rows: int) -> None:
    """Writes a manifest of `rows`, another of a new person, and a briefly trained model."""
    folder, rng, header = context.folder, np.random.default_rng(0), ["label", "subject", "motion"]
    for i in range(rows + TRAINING_ROWS):
        np.save(folder / f"{i}.npy", rng.standard_normal(SHAPE, np.float32) + i % 2)
    new = (["", "new", f"{i}.npy"] for i in range(TRAINING_ROWS))
    write_csv(folder / "new.csv", [header, *new])
    for count in {rows, TRAINING_ROWS}:
        known = ([f"c{i % 2}", f"s{i % 5}", f"{i + TRAINING_ROWS}.npy"] for i in range(count))
        write_csv(folder / f"{count}.csv", [header, *known])
    if not (folder / "work").exists():
        brief = {"source.epochs": 1, "method": "source_only", "report": False}
        brief["data.manifest"] = str(folder / f"{TRAINING_ROWS}.csv")
        mmda_jax.run(load_config(CONFIG, brief), folder / "work")


def loading(context: Context) -> Job:
    return partial(Predictor, context.folder / "work" / "model")


def predicting(context: Context) -> Job:
    return partial(Predictor(context.folder / "work" / "model"), motion=batch_of(SHAPE, False))


def exported(context: Context) -> Job:
    export, path = Export(context.folder / "work" / "model"), context.folder / "exported"
    export.write(path)
    program = jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)
    sample = {"motion": [batch_of(SHAPE, False)]}
    return lambda: np.asarray(program(export.inputs(sample)))


def checking(context: Context, rows: int) -> Job:
    overrides = {"data.manifest": f"{context.folder / str(rows)}.csv", "cache": str(context.folder)}
    config, check = load_config(CONFIG, overrides), mmda_jax.check
    return lambda: bool(check(config))  # Text would be shown as the row's note.


def listing(context: Context, rows: int) -> Job:
    folder = context.folder
    predictor = Predictor(folder / "work" / "model")
    return partial(predictor.predict_manifest, folder / f"{rows}.csv", folder / "out.csv")


def adapting(context: Context, overrides: dict[str, object]) -> Job:
    folder = context.folder
    adapt = partial(mmda_jax.adapt, folder / "work" / "model", folder / "new.csv")
    return lambda: adapt(tempfile.mkdtemp(dir=folder), overrides=overrides)
