import jax
import numpy as np
import pytest
from flax import nnx

from benchmarks import memory
from mmda_jax.data.loader import read_batch
from mmda_jax.training.devices import Devices
from mmda_jax.training.inference import Inference
from mmda_jax.training.state import split
from tests import synthetic
from tests.training import runs
from tests.training.toy import on_a, toy_run


def left(model, inputs):
    return inputs["left"].values


@pytest.mark.parametrize(("rows", "batch_size"), [(1, 8), (7, 4), (8, 4), (13, 12)])
def test_each_row_is_evaluated_once_whatever_the_padding(grid_trial, rows, batch_size):
    inference = Inference(grid_trial.features, Devices.of(jax.devices()), batch_size)
    chosen = grid_trial.labelled.rows[:rows]
    expected = grid_trial.features.take(chosen)["left"].values
    np.testing.assert_array_equal(inference.apply(split(nnx.Module()), left, chosen), expected)


def dropped_rows(settings, model, batch, rngs, progress):
    ones = 0 * batch.inputs["left"].values[:, :1] + np.ones(20, np.float32)
    kept = nnx.Dropout(0.5)(ones, deterministic=False, rngs=rngs) > 0
    return model.a[...], {str(row): code for row, code in enumerate(kept @ 2.0 ** np.arange(20))}


def test_dropout_differs_by_row_and_step_but_not_by_device_count(tmp_path):
    histories = []
    for devices in (1, 4):
        trial = synthetic.trial(synthetic.config("grid"), tmp_path, devices=devices)
        run = toy_run(trial, on_a(dropped_rows), steps=2)
        list(run.steps())
        histories.append(run.snapshot().history)
    assert histories[0] == histories[1]
    assert len({mask for row in "0123" for mask in histories[1][row]}) == 8


@pytest.mark.parametrize("protocol", ["grid", "subjects"])
def test_devices_exchange_gradients_and_embeddings_but_no_input(protocol, tmp_path):
    run = runs.first_stage(synthetic.trial(runs.config(protocol), tmp_path, runs.table(), 4))
    plan = run.stage.plan(run.memo, np.random.default_rng(0))
    batch = read_batch(run.inference.features, plan, 0)
    sent = memory.collectives(memory.compiled_step(run.program, run.state, batch))
    assert "all-reduce" in {operation for operation, _, _ in sent}
    assert not memory.inputs_among(sent, {"sight": batch.inputs["sight"]})


def test_a_gathered_input_would_be_noticed(tmp_path):
    trial = synthetic.trial(runs.config("grid"), tmp_path, runs.table(), 4)
    inputs, devices = trial.features.take(trial.labelled.rows[:8]), trial.inference.devices
    gather = jax.jit(lambda x: x, in_shardings=devices.by_row, out_shardings=devices.replicated)
    sent = memory.collectives(gather.lower(inputs).compile())
    assert memory.inputs_among(sent, inputs) == ["left", "sight"]
