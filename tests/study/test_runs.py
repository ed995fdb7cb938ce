"""Which runs a study does, and that they are the runs that one would do by hand."""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mmda_jax
from mmda_jax import UserError, Variant
from mmda_jax.study import runs, sweep
from tests import synthetic
from tests.study import small
from tests.study.small import finished, lines

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("protocol", "method"), [("grid", "seal"), ("subjects", "musaco")])
def test_a_run_gives_the_same_result_alone_and_in_a_study(protocol, method, tmp_path):
    variants = [Variant(name, {"method": name}) for name in ("source_only", method)]
    small.run(small.study(variants, protocol, by_domain=True, by_epoch=True), tmp_path)
    config = small.config(protocol, seeds=(1,), compare=False, report=False, save_model=False)
    alone = mmda_jax.run(config, tmp_path / "alone", synthetic.table())

    first, second = (
        json.loads(path.read_text())
        for path in sorted(tmp_path.glob(f"runs/{method}-*/results.json"))
    )
    assert second == alone
    assert first["measures"] != second["measures"]
    scores = [first["summary"]["all"], alone["summary"]["all"]]
    line = lines(tmp_path)[method]
    assert float(line["all mean"]) == pytest.approx(statistics.mean(scores))
    assert float(line["all std"]) == pytest.approx(statistics.stdev(scores))
    plots = ["bars", "domains"] + (["epochs"] if protocol == "subjects" else [])
    assert sorted(p.name for p in tmp_path.glob("*.png")) == [f"study-{p}.png" for p in plots]
    if protocol == "subjects":  # One source stage per seed serves both methods.
        assert len(list(tmp_path.glob("cache/sources/*.lock"))) == 2


def test_equal_variants_run_once_within_and_across_studies(tmp_path):
    twins = [small.METHODS[0], Variant("twin", {"method": "source_only", "seal.separation": 9})]
    small.run(small.study(twins, seeds=(0,)), tmp_path)
    before = finished(tmp_path)
    assert len(before) == 1
    assert lines(tmp_path)["twin"]["all mean"] == lines(tmp_path)["source_only"]["all mean"]

    small.run(small.study(name="other"), tmp_path, overrides={"seeds": "0"})
    assert len(finished(tmp_path)) == 2
    assert before.items() <= finished(tmp_path).items()


def test_edited_or_changed_data_is_run_anew(tmp_path):
    def mislabel(table):
        tested = np.isin(table.subjects, ("4", "5"))
        return replace(table, labels=np.where(tested, (table.labels + 1) % 3, table.labels))

    settings = {"method": "source_only", "train.epochs": 20}
    variants = [Variant("true", settings), Variant("wrong", settings, edit=mislabel)]
    small.run(small.study(variants, seeds=(0,)), tmp_path)
    scores = {name: float(line["all mean"]) for name, line in lines(tmp_path).items()}
    assert scores["true"] > 90 and scores["wrong"] < 10

    small.run(small.study(variants[:1], seeds=(0,)), tmp_path, synthetic.table(seed=1))
    assert len(finished(tmp_path)) == 3


def test_workers_divide_the_runs_and_the_last_completes_the_table(tmp_path):
    study = small.study([*small.METHODS, Variant("twin", {"method": "oracle"})])

    def work(index):
        before = finished(tmp_path)
        text = small.run(study, tmp_path, worker=(index, 3))
        return sorted(n.rpartition("-")[0] for n in finished(tmp_path).keys() - before), text

    done, text = work(0)
    assert done == ["oracle-1", "source_only-0"]
    assert "1 of 2" in text and "Missing: source_only, seed 1: not run yet" in text
    assert work(2)[0] == ["source_only-1"]
    done, text = work(1)
    assert done == ["oracle-0"] and "Missing" not in text
    assert [line["runs"] for line in lines(tmp_path).values()] == ["2", "2", "2"]


def test_a_failed_run_is_missing_with_its_reason_and_is_tried_again(tmp_path, monkeypatch):
    def flaky(config, *arguments):
        if config.seeds == (1,):
            raise MemoryError("no room")
        return mmda_jax.run(config, *arguments)

    absent = Variant("nose", {"method": "source_only", "source_only.modality": "nose"})
    study = small.study([absent, small.METHODS[0]])
    with monkeypatch.context() as patch:
        patch.setattr(runs, "run", flaky)
        text = small.run(study, tmp_path)
    for output in (text, *((tmp_path / f"study.{x}").read_text() for x in ("md", "tex"))):
        assert "seed 1: MemoryError: no room" in output and "'nose'" in output
        assert "0 of 2" in output and "1 of 2" in output
    assert lines(tmp_path)["nose"]["all mean"] == lines(tmp_path)["source_only"]["all std"] == ""

    assert "MemoryError" not in small.run(study, tmp_path)
    assert lines(tmp_path)["source_only"]["runs"] == "2"
    with pytest.raises(UserError, match=r"(?s)Every run failed.*'nose'"):
        small.run(small.study([absent]), tmp_path)


@pytest.mark.parametrize(
    ("variants", "arguments", "message"),
    [
        ([*small.METHODS, Variant("typo", {"seal.seperation": 1})], {}, "'typo'.*seal.separation"),
        (sweep("seal.separation", (1, -1)), {}, "separation = -1"),
        (small.METHODS * 2, {}, "2 variants are named"),
        ([], {}, "no variants"),
        ([Variant("own", {"seeds": (3,)})], {}, "seeds belong to the study"),
        ([Variant("lost", edit=lambda table: None)], {}, "must return a Table"),
        (small.METHODS, {"worker": (2, 2)}, "0 <= I < N"),
        (small.METHODS, {"select": "best"}, "information"),
        (small.METHODS, {"select": "held_out"}, "--held-out"),
        (small.METHODS, {"select": "oracle", "held_out": ["1"]}, "no oracle"),
        (small.METHODS, {"held_out": ["3", "4"]}, "held-out source subject.*'4'"),
        (small.METHODS, {"base": small.config("subjects")}, "grid protocol"),
    ],
)
def test_mistakes_are_refused_before_any_run(variants, arguments, message, tmp_path):
    with pytest.raises(UserError, match=message):
        small.run(small.study(variants), tmp_path, **arguments)
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_a_killed_study_continues_where_it_stopped(tmp_path):
    overrides = {"checkpoint_seconds": 0.0, "train.epochs": 20}
    killed = tmp_path / "killed"
    code = "from tests.study import small\n"
    code += f"small.run(small.study(), {str(killed)!r}, overrides={overrides})"
    process = subprocess.Popen(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"JAX_PLATFORMS": "cpu"}
    )
    while not any(killed.glob("runs/oracle-0-*/checkpoints/*/*/oracle/[1-5][0-9]")):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.wait()
    before = finished(killed)
    assert len(before) == 1

    for workdir in (killed, tmp_path / "whole"):
        small.run(small.study(), workdir, overrides={"train.epochs": 20})
    assert before.items() <= finished(killed).items()
    assert lines(killed) == lines(tmp_path / "whole")
