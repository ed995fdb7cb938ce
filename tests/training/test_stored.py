"""Files that format version 1 wrote. They are never written again: a new format adds its own."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import mmda_jax
from mmda_jax.config import flatten
from mmda_jax.evaluation import results
from mmda_jax.evaluation.summary import summary_text
from mmda_jax.storage import read_json
from mmda_jax.training.checkpoints import Checkpoints
from mmda_jax.training.trainer import train
from tests import synthetic
from tests.training import runs

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def config():
    """The run that wrote both samples. Its checkpoint was taken at step 4."""
    return synthetic.config("grid", train__epochs=1, compare=False, save_model=False)


def test_a_stored_checkpoint_goes_on_as_its_run_did(config, tmp_path):
    folder = shutil.copytree(STORED / "checkpoint_v1", tmp_path / "seal")
    run = runs.first_stage(synthetic.trial(config, tmp_path))
    with Checkpoints(folder) as checkpoints:
        assert checkpoints.restore(run.snapshot()).state.step == 4
    with (STORED / "results_v1/losses.csv").open() as file:
        expected = [float(row["loss"]) for row in csv.DictReader(file)]
    np.testing.assert_allclose(train(run, folder, 60, "").history["loss"], expected, rtol=1e-3)


def test_stored_results_are_read_and_every_key_is_still_written(config, tmp_path):
    stored = read_json(STORED / "results_v1/results.json", results.FORMAT_VERSION)
    assert f"{stored['summary']['all']:.1f}" in summary_text(stored)
    config.report = False
    now = flatten(mmda_jax.run(config, tmp_path, synthetic.table()))
    assert flatten(stored).keys() <= now.keys()


def test_a_stored_braid_run_opens_without_the_parts_that_braid_has_gained(tmp_path):
    folder = shutil.copytree(STORED / "braid_workdir_v1", tmp_path / "work")
    stored = read_json(folder / "results.json", results.FORMAT_VERSION)
    config = synthetic.config("subjects", "braid", train__epochs=2, source__epochs=2)
    config.update(report=False, compare=False)
    config.data.test_subjects = ("5",)
    with pytest.raises(mmda_jax.UserError, match=r"braid\.revotes: was 0, is now 3"):
        mmda_jax.run(config, folder, synthetic.table())
    config.braid.update(balance=0.75, revotes=0, alignment=0.0)
    now = mmda_jax.run(config, folder, synthetic.table())
    assert (now["summary"], now["adaptation"]) == (stored["summary"], stored["adaptation"])


def test_a_stored_source_model_adapts_with_the_settings_that_braid_has_gained(tmp_path):
    table, model = synthetic.table(1, seed=1), STORED / "braid_workdir_v1/model"
    new = mmda_jax.Table.from_arrays(
        table.modalities, np.array(synthetic.CLASSES)[table.labels], ["new"] * 48
    )
    overrides = {"braid.revotes": 1, "cache": str(tmp_path / "cache")}
    adapted = mmda_jax.adapt(
        model, new, tmp_path / "work", sources=synthetic.table(), overrides=overrides
    )
    assert adapted["summary"]["all"] > 90
