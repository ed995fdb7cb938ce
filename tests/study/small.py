"""Short studies on the synthetic task, and ways to read what they wrote."""

import csv

from mmda_jax import Study, Variant, run_study
from tests import synthetic

METHODS = [Variant(name, {"method": name}) for name in ("source_only", "oracle")]


def config(protocol="grid", **overrides):
    """So brief and noisy a training that scores differ from seed to seed."""
    short = {"train__epochs": 2, "train__steps_per_epoch": 3}
    return synthetic.config(protocol, **short | overrides)


def study(variants=METHODS, protocol="grid", seeds=(0, 1), **fields):
    return Study("Small", config(protocol), lambda _: variants, protocol, seeds=seeds, **fields)


def run(study, workdir, table=None, **arguments):
    return run_study(study, workdir, table=table or synthetic.table(), **arguments)


def lines(workdir, name="study"):
    """The CSV file's lines by variant."""
    with (workdir / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return {line["variant"]: line for line in csv.DictReader(file)}


def finished(workdir):
    """When each finished run wrote its results."""
    return {p.parent.name: p.stat().st_mtime_ns for p in workdir.glob("runs/*/results.json")}
