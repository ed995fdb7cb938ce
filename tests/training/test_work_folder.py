import os
import signal
from dataclasses import replace

import pytest

import mmda_jax
from mmda_jax import UserError
from mmda_jax.training import stopping
from mmda_jax.training.trainer import train
from mmda_jax.workdir import record_config, record_data
from tests import synthetic
from tests.methods.test_musaco import subset
from tests.training import runs
from tests.training.test_curves import scalars


def relabelled(table):
    table.labels[3] = 1
    return table


def remeasured(table):
    table.modalities["right"][:7] += 1
    return table


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (relabelled, "samples altered (1): s3\n  what differs: labels\n"),
        (remeasured, "(7): s0, s1, s2, s3, s4, ...\n  what differs: the modality right\n"),
        (lambda table: subset(table, table.ids != "s9"), "samples removed (1): s9\nGive"),
        (lambda table: replace(table, classes=("a", "b", "c")), "what differs: class names"),
    ],
)
def test_changed_data_is_refused_with_the_difference(grid_trial, tmp_path, change, difference):
    record_data(tmp_path, 0, change(synthetic.table()), grid_trial.features)
    record_data(tmp_path, 0, synthetic.table(), grid_trial.features)  # Nothing is trained yet.
    (tmp_path / "results.json").touch()
    record_data(tmp_path, 0, synthetic.table(), grid_trial.features)
    with pytest.raises(UserError) as refusal:
        record_data(tmp_path, 0, change(synthetic.table()), grid_trial.features)
    assert difference in str(refusal.value)


def test_only_harmless_settings_may_change(tmp_path):
    def config(seeds, **encoder):
        return {"seeds": seeds, "modalities": {"text": {"encoder": encoder}}}

    record_config(tmp_path, config([0], tuned=3, gradient_checkpointing=False))
    (tmp_path / "results.json").touch()
    record_config(tmp_path, config([0, 1], tuned=3, gradient_checkpointing=True))
    with pytest.raises(UserError, match=r"modalities\.text\.encoder\.tuned: was 3, is now 2\nGive"):
        record_config(tmp_path, config([0], tuned=2, gradient_checkpointing=False))


def test_a_run_writes_curves_for_every_stage_and_target(tmp_path):
    config = synthetic.config("subjects", compare=False, save_model=False)
    mmda_jax.run(config, tmp_path, synthetic.table())
    steps = {
        run: len(x) for (run, term), x in scalars(tmp_path / "curves").items() if term == "loss"
    }
    assert steps == {"seed-0/source": 60, "seed-0/4/musaco": 24, "seed-0/5/musaco": 24}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_at_the_next_step_though_no_checkpoint_is_due(stage_run, tmp_path, number):
    run, before = stage_run(steps=50), signal.getsignal(number)
    steps = run.steps

    def signalling():
        for _ in steps():
            yield
            if run.done == 6:
                os.kill(os.getpid(), number)

    run.steps = signalling
    with pytest.raises(stopping.Stopped) as stop, stopping.handled():
        train(run, tmp_path, 600, "")
    assert (stop.value.signal, runs.newest_step(tmp_path)) == (number, 7)
    assert signal.getsignal(number) == before


def test_a_second_ctrl_c_does_not_wait():
    with stopping.handled(), stopping.deferred():
        for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
            signal.raise_signal(number)
        with pytest.raises(stopping.Stopped):
            signal.raise_signal(signal.SIGINT)
