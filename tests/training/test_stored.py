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
