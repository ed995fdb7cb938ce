"""Real processes, real signals and real write errors."""

import resource
import signal
from types import SimpleNamespace

import pytest

from benchmarks import kills
from tests.training import runs
from tests.training.test_curves import scalars

pytestmark = pytest.mark.slow
LONG = ("--config.train.epochs=60",)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """A config, and the outputs of an unbroken run that lasts long enough to be disturbed."""
    folder = tmp_path_factory.mktemp("grid")
    config = runs.config_file(folder, "grid")
    runs.finish(config, folder / "whole", *LONG)
    return SimpleNamespace(config=config, outputs=runs.outputs(folder / "whole"))


@pytest.mark.parametrize("protocol", ["grid", "subjects"])
def test_a_run_that_is_killed_again_and_again_ends_like_an_unbroken_one(protocol, tmp_path):
    config, whole, broken = runs.config_file(tmp_path, protocol), tmp_path / "a", tmp_path / "b"
    runs.finish(config, whole)
    hits = kills.broken_run(config, broken, runs.saved_steps(whole), seed=0)
    assert "checkpoint write" in hits
    assert runs.outputs(broken) == runs.outputs(whole)
    assert scalars(broken / "curves") == scalars(whole / "curves")
    # Cache entries are left for a while: they could be another run's.
    assert not {*broken.rglob(".*.part*")} - kills.scratch(broken, "cache write")


def test_signals_save_the_step_that_was_reached(grid, tmp_path):
    work, steps = tmp_path / "work", 0
    for number in (signal.SIGTERM, signal.SIGINT):
        flags = (*LONG, "--config.checkpoint_seconds=0.01")
        with runs.started(grid.config, work, *flags) as process:
            runs.wait_until(process, lambda before=steps: runs.saved_steps(work) > before)
            process.send_signal(number)
            output = runs.ended(process, 128 + number)
        assert "stopped" in output and "Traceback" not in output
        steps = runs.saved_steps(work)
        assert 0 < steps < 600
        assert not [*work.rglob(".*.part*"), *work.glob("results.json")]
    runs.finish(grid.config, work, *LONG)
    assert runs.outputs(work) == grid.outputs


def test_seeds_that_train_together_stop_together_and_end_as_each_does_alone(grid, tmp_path):
    work, flags = tmp_path / "work", (*LONG, "--config.seeds=0,1,2")
    stages = [work / f"checkpoints/seed-{seed}" for seed in (0, 1, 2)]
    with runs.started(grid.config, work, *flags, "--config.checkpoint_seconds=0.01") as process:
        runs.wait_until(process, lambda: all([*s.glob("*/*/[0-9]*")] for s in stages[:2]))
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in runs.ended(process, 128 + signal.SIGTERM)
    assert runs.saved_steps(work) < 2 * 600
    assert not stages[2].exists() and not [*work.rglob(".*.part*")]
    runs.finish(grid.config, work, *flags)
    for name, text in runs.outputs(work).items():
        assert text.startswith(grid.outputs[name])  # Seed 0 comes first.


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_failed_write_names_the_path_and_leaves_the_last_checkpoint_whole(grid, tmp_path):
    work = tmp_path / "work"
    with runs.started(grid.config, work, *LONG, "--config.checkpoint_seconds=0") as process:
        runs.wait_until(process, lambda: runs.saved_steps(work))
        # Enough for the log and the notes, but not for the arrays.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4000, 4000))
        output = runs.ended(process, 1)
    assert f"Cannot write: '{work / 'checkpoints'}" in output
    assert "File too large" in output and "Traceback" not in output
    assert runs.saved_steps(work)
    assert "damaged" not in runs.finish(grid.config, work, *LONG)
    assert not [*work.rglob(".*.part*")]
    assert runs.outputs(work) == grid.outputs


def test_a_second_run_is_refused_while_the_first_lives(grid, tmp_path):
    work = tmp_path / "work"
    with runs.started(grid.config, work, *LONG) as first:
        runs.wait_until(first, (work / "config.json").exists)
        first.send_signal(signal.SIGSTOP)
        with runs.started(grid.config, work, *LONG) as second:
            assert "Another run is using" in runs.ended(second, 2)


def test_two_runs_share_a_cache_and_a_source_stage(tmp_path):
    config, cache = runs.config_file(tmp_path, "subjects"), f"--config.cache={tmp_path}/cache"
    with (
        runs.started(config, tmp_path / "a", cache) as first,
        runs.started(config, tmp_path / "b", cache) as second,
    ):
        runs.ended(first)
        runs.ended(second)
    assert runs.outputs(tmp_path / "a") == runs.outputs(tmp_path / "b")
    assert len([*tmp_path.glob("cache/sources/*/")]) == 1
    assert len([*tmp_path.glob("cache/trunks-*/*/*/*.npy")]) == len(runs.table().ids)
