"""Choosing among a group's variants."""

import json
from dataclasses import replace

import numpy as np
import pytest

from mmda_jax import Variant
from mmda_jax.study import sweep
from mmda_jax.study.rows import PENDING, Row
from mmda_jax.study.selection import choose
from tests import synthetic
from tests.study import small
from tests.study.small import lines

LENGTHS = sweep("train.epochs", (1, 20), {"method": "source_only"})
SHORT, LONG = (variant.name for variant in LENGTHS)


def row(name, score, information=0.0, validation=0.0, group="", **fields):
    measures = {"information": [information], "source_validation": [validation]}
    return Row(Variant(name, group=group), {"all": score}, measures=measures, **fields)


def chosen(rows, rule):
    return [row.variant.name for row in choose(rows, rule) if row.chosen_by]


@pytest.mark.parametrize(
    ("rule", "best"),
    [("oracle", "a"), ("held_out", "a"), ("information", "b"), ("source_validation", "c")],
)
def test_each_rule_reads_its_own_figure(rule, best):
    rows = [row("b", [80, 10], information=1), row("a", [50, 50]), row("c", [1, 1], validation=9)]
    assert chosen(rows, rule) == [best]


def test_groups_are_decided_apart_and_only_among_comparable_rows():
    rows = [
        *(row(name, [score], group="1") for name, score in (("a", 1), ("b", 2))),
        row("failed once", [9], group="1", missing={1: "diverged"}),
        row("labelled", [9], group="1", oracle=True),
        *(row(name, [5], group="tie") for name in "cd"),
        row("early", [1], group="unfinished"),
        row("late", [], group="unfinished", missing={0: PENDING}),
        row("only", [1], group="single"),
    ]
    assert chosen(rows, "oracle") == ["b", "c"]


@pytest.mark.parametrize("rule", ["information", "source_validation", "held_out", "oracle"])
def test_only_the_oracle_follows_the_test_labels(rule, tmp_path):
    table = synthetic.table()
    tested = np.isin(table.subjects, ("4", "5"))
    wrong = replace(table, labels=np.where(tested, (table.labels + 1) % 3, table.labels))
    arguments = {"held_out": (2, 3)} if rule == "held_out" else {"select": rule}
    winners = []
    for data in (table, wrong):
        small.run(small.study(LENGTHS, seeds=(0,)), tmp_path, data, **arguments)
        winners += [name for name, line in lines(tmp_path).items() if line["chosen_by"] == rule]
    assert winners == [LONG, SHORT if rule == "oracle" else LONG]
    assert (tmp_path / "study-curves.png").exists()


@pytest.mark.parametrize("named", [("4", "5"), ()], ids=["named", "by default"])
def test_holding_out_leaves_the_real_test_subjects_unused(named, tmp_path):
    study = small.study(small.METHODS[:1], seeds=(0,))
    text = small.run(study, tmp_path, overrides={"data.test_subjects": named}, held_out=["0"])
    (results,) = tmp_path.glob("runs/*/results.json")
    training = 6 - 1 - (len(named) or 1)  # By default the last subject is tested.
    samples = {"source": training * 24, "target": training * 24, "test": 48}
    assert json.loads(results.read_text())["data"]["samples"] == samples
    assert "held-out source subjects 0" in text
    assert lines(tmp_path)["source_only"]["held_out"] == "0"
