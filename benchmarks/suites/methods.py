"""Every method's step, and how steps grow with the number of source subjects."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.harness import Case, Context, Job, side
from benchmarks.suites.steps import SOURCE_STEPS, step_case
from benchmarks.trials import bundled, enough_epochs, new_trial, stepper
from mmda_jax import Table
from mmda_jax.inputs import load_table
from mmda_jax.methods.registry import METHODS
from mmda_jax.settings import resolve

CONFIGS = {"grid": "seal", "subjects": "musaco"}
TWINS = {
    ("grid", "source_only"): "grid_steps",
    ("grid", "dann"): "grid_steps",
    ("grid", "seal"): "grid_steps",
    ("subjects", "oracle"): "subject_steps",
}


def cases(context: Context) -> Iterator[Case]:
    for data in ("watch", "dsads"):
        for protocol, config in CONFIGS.items():
            for name in (name for name, method in METHODS.items() if protocol in method.protocols):
                work, theirs = f"`{name}` step, {protocol}", TWINS.get((protocol, name), "")
                case = step_case(context, work, f"{config}_{data}", {"method": name}, theirs)
                yield replace(case, rounds=3, large=data == "dsads")
    steps = context.size(40, 10)  # Four epochs, and so one relabelling.
    few, many = (side(crowd_steps, "musaco_uda", 3, copies, steps) for copies in (2, 20))
    yield Case(
        "MuSACo step, keeping all sources",
        "`watch`, copied",
        {"14 subjects": few, "140 subjects": many},
        steps=steps,
    )
    rivals = {
        f"`{name}`": side(crowd_steps, name, 4, 5, steps) for name in ("musaco", "can", "braid")
    }
    yield Case("Step with 30 source subjects", "`watch`, copied", rivals, steps=steps)


def crowd_steps(context: Context, method: str, targets: int, copies: int, steps: int) -> Job:
    """The last `targets` of the ten subjects are held out, and the others copied."""
    held_out = tuple(str(subject) for subject in range(11 - targets, 11))
    overrides = {"method": method, "data.test_subjects": held_out} | enough_epochs(context, steps)
    config = bundled(context, "musaco_watch", overrides)
    table = with_copies(load_table(resolve(config.to_dict()), context.folder), held_out, copies)
    trial = new_trial(context, config, table)
    return stepper(trial, steps, source_steps=context.size(SOURCE_STEPS, 0))


def with_copies(table: Table, targets: tuple[str, ...], copies: int) -> Table:
    """The table with every source subject repeated under new names."""
    is_target = np.isin(table.subjects, targets)
    rows = np.concatenate([np.flatnonzero(is_target), *[np.flatnonzero(~is_target)] * copies])
    suffix = np.repeat(
        ["", *(f"_{i}" for i in range(copies))], [is_target.sum(), *[(~is_target).sum()] * copies]
    )
    return replace(
        table,
        ids=np.char.add(table.ids[rows], suffix),
        subjects=np.char.add(table.subjects[rows], suffix),
        **{name: getattr(table, name)[rows] for name in ("labels", "recordings", "starts")},
        modalities={name: np.asarray(x)[rows] for name, x in table.modalities.items()},
    )
