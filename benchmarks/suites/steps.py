"""The steps of SEAL and MuSACo, input pipeline included."""

import statistics
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.harness import Case, Context, Job, side, twin
from benchmarks.inputs import batch_of
from benchmarks.suites.evaluation import pretrained_grid
from benchmarks.trials import (
    AS_YARDSTICK,
    bundled,
    enough_epochs,
    lacking,
    new_trial,
    stepper,
    table_of,
)
from mmda_jax import load_config

SOURCE_STEPS = 90  # Enough for pseudo-labels and clusters to be like a trained model's.


def cases(context: Context) -> Iterator[Case]:
    for data in ("watch", "dsads"):
        yield step_case(context, "SEAL step", f"seal_{data}", {}, "grid_steps")
        yield step_case(
            context,
            "MuSACo adaptation step, relabelling every epoch",
            f"musaco_{data}",
            AS_YARDSTICK,
            "subject_steps",
        )
        yield step_case(
            context,
            "MuSACo source step, without KNIFE",
            f"musaco_{data}",
            AS_YARDSTICK | {"method": "source_only"},
            "subject_steps",
        )
    batch = context.size(32, 2)
    steps = 10 if context.gpu else 2
    yield Case(
        "MuSACo adaptation step at the paper's size, between relabellings",
        f"ResNet-18 on 100 x 100 and CNN-LSTM, 4 streams of {batch}",
        side(paper_steps, batch, steps),
        steps=steps,
        rounds=5 if context.gpu else 1,
        large=True,
        target=True,
    )
    yield Case(
        "SEAL step with the trunks cached, and the device's busy share",
        "wav2vec2, ViT and BERT, batch 48",
        side(busy_steps, 50),
        steps=50,
        rounds=1,
        large=True,
        target=True,
        skip="" if context.gpu else "Only a GPU reports how busy it is.",
    )


def step_case(
    context: Context, work: str, name: str, overrides: Mapping[str, Any], theirs: str
) -> Case:
    """A bundled config's step, beside the yardstick's function `theirs` if there is one."""
    steps, (method, _, data) = context.size(60, 10), name.partition("_")
    method, twinned = overrides.get("method", method), theirs and context.yardstick
    return Case(
        work,
        f"`{data}`",
        side(config_steps, name, overrides, steps),
        twin(f"yardstick:{theirs}", data, method, steps) if twinned else None,
        steps=steps,
        skip=lacking(context, data),
    )


def config_steps(context: Context, name: str, overrides: Mapping[str, Any], steps: int) -> Job:
    epochs = enough_epochs(context, steps)
    config = bundled(context, name, epochs | dict(overrides))
    if "source" in config:
        config.source.epochs = config.train.epochs
    return stepper(new_trial(context, config), steps, source_steps=context.size(SOURCE_STEPS, 0))


def paper_steps(context: Context, batch: int, steps: int) -> Job:
    """BioVid's config on noise of its shapes, in one long epoch."""
    rows, overrides = 4 * batch, {"data.test_subjects": "new", "train.batch_size": batch}
    overrides["train.steps_per_epoch"] = steps * (6 + context.rounds)
    video, physio = batch_of((rows, 100, 100, 3), True), batch_of((rows, 1792, 1), False)
    table = table_of({"video": video, "physio": physio}, 2 * batch)
    config = load_config("configs/musaco_biovid.py", overrides)
    return stepper(new_trial(context, config, table), steps)


def busy_steps(context: Context, steps: int) -> Job:
    """Stands in for `seal_iemocap`, whose data cannot be shipped."""
    config, table = pretrained_grid(480, 4, batch=48, cached=True)
    config.train.steps_per_epoch = steps
    take_steps = stepper(new_trial(context, config, table), steps)
    query = ["--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]

    def job() -> str:
        with subprocess.Popen(["nvidia-smi", *query, "-lms", "100"], stdout=subprocess.PIPE) as smi:
            try:
                take_steps()
            finally:
                smi.terminate()
            shares = [int(share) for share in smi.communicate()[0].split()]
        return f"busy {statistics.mean(shares):.0f}%" if shares else "no busy share was reported"

    return job
