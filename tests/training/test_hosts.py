"""Two processes with two CPU devices each, over loopback."""

import csv
import json
import signal
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from mmda_jax import UserError
from mmda_jax.training import hosts
from tests.training import runs

TIMEOUT = 20
SHORT = ("--config.train.epochs=3",)


def by_flags(address, rank):
    return [f"--coordinator={address}", "--processes=2", f"--process-id={rank}"], {}


def by_slurm(address, rank):
    host, port = address.split(":")
    variables = {"JOB_ID": 1, "STEP_NODELIST": host, "NTASKS": 2, "PROCID": rank, "LOCALID": rank}
    environment = {f"SLURM_{name}": str(value) for name, value in variables.items()}
    listening = {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": address}
    return ["--distributed"], environment | listening


def by_open_mpi(address, rank):
    variables = {"SIZE": 2, "RANK": rank, "LOCAL_RANK": rank}
    environment = {f"OMPI_COMM_WORLD_{name}": str(value) for name, value in variables.items()}
    return ["--distributed", f"--coordinator={address}"], environment


@contextmanager
def pair(config, folder, *flags, launcher=by_flags, second=()):
    """Each host is given a work folder of its own, to show that only the first is used."""
    address = runs.free_address()
    flags = (*flags, f"--peer-timeout={TIMEOUT}", f"--config.cache={folder}/host0/cache")
    with ExitStack() as stack:
        processes = []
        for rank, extra in enumerate(((), second)):
            joining, environment = launcher(address, rank)
            arguments = (config, folder / f"host{rank}", *flags, *joining, *extra)
            processes.append(
                stack.enter_context(runs.started(*arguments, devices=2, **environment))
            )
        yield processes


def column(workdir, file, name):
    with (workdir / file).open() as rows:
        return [row[name] for row in csv.DictReader(rows)]


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "launcher"), [("grid", by_slurm), ("subjects", by_open_mpi)])
def test_two_hosts_match_one(protocol, launcher, tmp_path):
    config, one, two = runs.config_file(tmp_path, protocol), tmp_path / "one", tmp_path / "host0"
    runs.finish(config, one, *SHORT)
    with pair(config, tmp_path, *SHORT, launcher=launcher) as processes:
        said = [runs.ended(process) for process in processes]
    assert ["Report:" in output for output in said] == [True, False]
    assert not (tmp_path / "host1").exists()
    for file, name in (("losses.csv", "loss"), ("predictions.csv", "confidence")):
        actual, expected = (np.array(column(w, file, name), float) for w in (two, one))
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-3)
    for name in ("id", "predicted"):
        assert column(two, "predictions.csv", name) == column(one, "predictions.csv", name)
    actual, expected = (json.loads((w / "results.json").read_text()) for w in (two, one))
    assert (actual["domains"], len(actual["devices"])) == (expected["domains"], 4)


@pytest.mark.slow
def test_hosts_stop_together_and_resume(tmp_path):
    config, work = runs.config_file(tmp_path, "grid"), tmp_path / "host0"
    flags = (*SHORT, "--config.checkpoint_seconds=0")
    for victim, number in ((1, signal.SIGTERM), (1, signal.SIGKILL), (0, signal.SIGKILL)):
        steps = runs.saved_steps(work)
        with pair(config, tmp_path, *flags) as processes:
            runs.wait_until(processes[0], lambda before=steps: runs.saved_steps(work) > before)
            processes[victim].send_signal(number)
            sent = time.monotonic()
            status = processes[1 - victim].wait(2 * TIMEOUT + 10)
            print(f"{number.name} to host {victim}: {time.monotonic() - sent:.1f} s")
            if number == signal.SIGTERM:
                assert (status, processes[victim].wait(TIMEOUT)) == (143, 143)
            assert status and not (work / "results.json").exists()
    (tmp_path / "whole").mkdir()
    for folder in (tmp_path, tmp_path / "whole"):
        with pair(config, folder, *SHORT) as processes:
            for process in processes:
                runs.ended(process)
    assert runs.outputs(work) == runs.outputs(tmp_path / "whole/host0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ((), "is not from mmda-jax"),
        (("--config.train.epochs=2",), "Host 1 has other settings than host 0"),
        (("--config.train.batch_size=6",), "which 4 devices do not divide"),
    ],
)
def test_a_mistake_that_one_host_sees_stops_both(second, message, tmp_path):
    (tmp_path / "host0").mkdir()
    (tmp_path / "host0/config.json").write_text("{}")
    with pair(runs.config_file(tmp_path, "grid"), tmp_path, second=second) as processes:
        for process in processes:
            assert message in runs.ended(process, 2)


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ((None, None, None, 60), None, "Neither srun nor mpirun"),
        ((None, None, None, 60), "OMPI_COMM_WORLD_SIZE", "Add --coordinator"),
        (("127.0.0.1", 2, 0, 60), None, "write it as HOST:PORT"),
        (("127.0.0.1:5000", 2, 2, 60), None, "from 0 to N - 1"),
        (("127.0.0.1:5000", 2, None, 60), None, "from 0 to N - 1"),
        ((None, 2, 0, 60), None, "Give --coordinator"),
        (("127.0.0.1:5000", 2, 0, 0), None, "--peer-timeout is 0"),
    ],
)
def test_wrong_flags_are_refused_before_connecting(arguments, environment, message, monkeypatch):
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **__: pytest.fail("Connected."))
    monkeypatch.setattr("os.environ", {environment: "2"} if environment else {})
    with pytest.raises(UserError, match=message):
        hosts.connect(*arguments)
