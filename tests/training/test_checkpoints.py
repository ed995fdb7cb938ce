import json
import logging
import shutil
from itertools import islice
from pathlib import Path

import jax
import numpy as np
import pytest

from mmda_jax import UserError
from mmda_jax.storage import atomic, sweep
from mmda_jax.training.checkpoints import Checkpoints
from mmda_jax.training.trainer import train
from tests import synthetic
from tests.training.runs import first_stage


@pytest.fixture(autouse=True)
def logs_reach_pytest(monkeypatch):
    monkeypatch.setattr(logging.getLogger("mmda_jax"), "propagate", True)


@pytest.fixture
def folder(stage_run, tmp_path):
    train(stage_run(steps=3), tmp_path / "toy", 0, "")
    return tmp_path / "toy"


def restored(folder, run):
    with Checkpoints(folder) as checkpoints:
        return checkpoints.restore(run.snapshot())


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_newest_two_are_kept_also_under_a_relative_path(stage_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(stage_run(steps=11), Path("toy"), 0, "")
    assert names(tmp_path / "toy") == ["10", "11"]


def truncate_arrays(place):
    for file in place.glob("arrays/**/d/*"):
        file.write_bytes(file.read_bytes()[:10])


def swap_arrays(place):
    """Leaves files that Orbax reads without complaint."""
    shutil.rmtree(place / "arrays")
    shutil.copytree(place.with_name("2") / "arrays", place / "arrays")


@pytest.mark.parametrize(
    "damage",
    [
        truncate_arrays,
        swap_arrays,
        lambda place: shutil.rmtree(place / "arrays"),
        lambda place: (place / "notes.json").write_text(""),
        lambda place: (place / "history.json").write_text('{"loss": [1.0, 0.5, 7.0]}'),
    ],
)
def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(folder, stage_run, damage, caplog):
    damage(folder / "3")
    trained = train(stage_run(steps=3), folder, 0, "")
    assert f"{folder / '3'} is damaged" in caplog.text
    assert "Going on from step 2" in caplog.text
    assert (trained.model.a[...], trained.history) == (-0.5, {"loss": [1, 0.5, 0]})
    assert [name[:9] for name in names(folder)] == ["2", "3", "damaged-3"]


def test_starting_again_is_never_silent(folder, stage_run, caplog):
    for step in "23":
        truncate_arrays(folder / step)
    assert restored(folder, stage_run(steps=3)).state.step == 0
    assert "The stage starts again" in caplog.text


def test_a_newer_format_is_refused_and_left_alone(folder, stage_run):
    (folder / "3/notes.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="upgrade mmda-jax"):
        restored(folder, stage_run(steps=3))
    assert names(folder) == ["2", "3"]


@pytest.mark.parametrize(
    ("memo", "now"),
    [
        ({"x": np.zeros(3, np.int32)}, r"int32 \[3\]"),
        ({"x": np.zeros(2, np.float32)}, r"float32 \[2\]"),
        ({"y": np.zeros(2, np.int32)}, "absent"),
    ],
)
def test_another_shape_type_or_name_is_refused(stage_run, tmp_path, memo, now):
    train(stage_run(memo={"x": np.zeros(2, np.int32)}), tmp_path, 0, "")
    with pytest.raises(UserError, match=rf"memo/x was int32 \[2\] and is now {now}"):
        restored(tmp_path, stage_run(memo=memo))


def test_wide_and_empty_arrays_come_back_as_they_were(stage_run, tmp_path):
    memo = {"wide": np.array([2**40 + 1]), "empty": np.zeros((0, 3)), "flags": np.array([True])}
    train(stage_run(memo=memo), tmp_path, 0, "")
    blank = {name: np.zeros_like(array) for name, array in memo.items()}
    assert synthetic.same(restored(tmp_path, stage_run(memo=blank)).memo, memo)


def test_a_checkpoint_from_four_devices_resumes_on_one(tmp_path):
    config = synthetic.config("grid", train__epochs=1)
    four, one, unbroken = (
        first_stage(synthetic.trial(config, tmp_path, devices=count)) for count in (4, 1, 1)
    )
    list(islice(four.steps(), 4))
    with Checkpoints(tmp_path / "seal") as checkpoints:
        checkpoints.save(four.snapshot())
    resumed = train(one, tmp_path / "seal", 60, "")
    assert one.state.step.devices() == {jax.devices()[0]}
    assert resumed.history["loss"][:4] == four.history["loss"]
    expected = train(unbroken, tmp_path / "whole", 60, "").history["loss"]
    np.testing.assert_allclose(resumed.history["loss"], expected, rtol=1e-3)


def test_sweeping_takes_only_abandoned_scratch_files(tmp_path):
    for name in (".lock", f".{'0' * 32}.json", "kept.part"):
        (tmp_path / name).touch()
    others = names(tmp_path)
    with pytest.raises(FileNotFoundError), atomic(tmp_path / "x.npy") as scratch:
        scratch.touch()
        sweep(tmp_path, idle_seconds=600)
        assert scratch.exists()
        sweep(tmp_path)
    assert names(tmp_path) == others
