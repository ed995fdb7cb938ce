"""Several processes that train one model: how they connect, agree and fail.

Every host makes the same calls in the same order. With one host, none of them communicates.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from mmda_jax.core import UserError, require
from mmda_jax.storage import digest
from mmda_jax.training import stopping

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_OPEN_MPI = "OMPI_COMM_WORLD_"  # JAX's own detection fails from Open MPI 5 on.
_CHUNK_BYTES = 1 << 24
_FINE, _MISTAKE, _FAULT = range(3)


def connect(
    coordinator: str | None, processes: int | None, process_id: int | None, timeout_seconds: int
) -> None:
    """Joins the other hosts. Call it before any other use of JAX.

    Args:
        coordinator: HOST:PORT, at which process 0 listens. Only Slurm can supply it.
        processes: With `process_id`, for a process that takes all GPUs that it sees. None asks
            Slurm or Open MPI, and then each process takes the GPU of its local rank.
        timeout_seconds: How long a host may be silent before the others give up.
    """
    require(timeout_seconds > 0, f"--peer-timeout is {timeout_seconds}; it must be 1 or more.")
    host, _, port = (coordinator or "").rpartition(":")
    require(
        coordinator is None or (bool(host) and port.isdigit() and 0 < int(port) < 1 << 16),
        f"--coordinator is {coordinator!r}; write it as HOST:PORT.",
    )
    launcher, gpus = "deactivate", None
    if processes is not None or process_id is not None:
        require(
            coordinator is not None and process_id in range(processes or 0),
            "Give --coordinator HOST:PORT, --processes N and a --process-id from 0 to N - 1.",
        )
    elif f"{_OPEN_MPI}SIZE" in os.environ:  # Before Slurm, because mpirun can run in a Slurm job.
        require(coordinator is not None, "Add --coordinator HOST:PORT, naming rank 0's host.")
        ranks = (int(os.environ[_OPEN_MPI + name]) for name in ("SIZE", "RANK", "LOCAL_RANK"))
        processes, process_id, gpus = ranks
    else:
        launcher = "slurm"
        require(
            "SLURM_STEP_NODELIST" in os.environ,
            "Neither srun nor mpirun started this process. Use one of them, or give "
            "--coordinator HOST:PORT, --processes N and --process-id I.",
        )
    # Its handler would take SIGTERM from ours.
    jax.config.update("jax_enable_preemption_service", False)
    # Hosts compile different trunk shapes, for which shared autotuning would wait for ever.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {os.environ.get('XLA_FLAGS', '')}"
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        gpus,
        cluster_detection_method=launcher,
        coordinator_bind_address=coordinator if host in _LOOPBACK else None,
        heartbeat_timeout_seconds=timeout_seconds,
        shutdown_timeout_seconds=timeout_seconds,
    )
    gather(0)  # Opens the connections now, while no host lags behind.


def leading() -> bool:
    """Whether this is the one host that reads and writes the work folder."""
    return jax.process_index() == 0


def gather(*numbers: int) -> np.ndarray:
    """Every host's 32-bit numbers, shape [hosts, numbers]."""
    own = np.array(numbers, np.int32)
    return own[None] if jax.process_count() == 1 else multihost_utils.process_allgather(own)


def require_alike(what: str, value: object) -> None:
    """Raises a `UserError` on all hosts unless each has the same `value`."""
    hashes = gather(int(digest(value)[:7], 16))[:, 0]
    other = (hashes != hashes[0]).argmax()
    require(not other, f"Host {other} has other {what} than host 0. Give all hosts the same.")


@contextmanager
def together() -> Iterator[None]:
    """Waits for all hosts to end the block, and stops them all if one failed or stopped in it.

    The block must not communicate.
    """
    try:
        yield
    except (UserError, OSError, stopping.Stopped) as error:
        _compare_notes(error)
        raise
    if failure := _compare_notes(None):
        raise failure


@contextmanager
def interruptible() -> Iterator[None]:
    """Like `together`, for long work that keeps what it finishes: a signal ends it at once."""
    with together(), stopping.deferred(False):
        if stopping.received():
            raise stopping.Stopped(stopping.received())
        yield


def lead(job: Callable[[], Any]) -> Any:
    """Runs `job` on the leading host. All get its error, or its result of plain data and arrays."""
    with together():
        result = job() if leading() else None
    return _send(result, 0)


def _compare_notes(own: BaseException | None) -> BaseException | None:
    """The error of the first host that has one, or else the stop of any."""
    kinds = {UserError: _MISTAKE, OSError: _FAULT}
    kind = next((code for cls, code in kinds.items() if isinstance(own, cls)), _FINE)
    failures, signals = gather(kind, getattr(own, "signal", 0)).T
    if failures.any():
        host = int(np.flatnonzero(failures)[0])
        message = f"On host {host}: {_send(str(own), host)}"
        return UserError(message) if failures[host] == _MISTAKE else OSError(message)
    return stopping.Stopped(int(signals.max())) if signals.any() else None


def _send(value: Any, sender: int) -> Any:
    """The sender's `value` on every host. It travels as bytes, so no type is narrowed."""
    if jax.process_count() == 1:
        return value
    sending = jax.process_index() == sender
    data = serialization.msgpack_serialize([value]) if sending else b""
    high, low = gather(*divmod(len(data), _CHUNK_BYTES))[sender].tolist()
    size = high * _CHUNK_BYTES + low
    chunk = min(max(1 << size.bit_length(), 1 << 12), _CHUNK_BYTES)  # Few shapes to compile.
    parts = []
    for start in range(0, size, chunk):
        part = np.frombuffer(data[start : start + chunk].ljust(chunk, b"\0"), np.uint8)
        parts.append(multihost_utils.broadcast_one_to_all(part, sending).tobytes())
    return serialization.msgpack_restore(b"".join(parts)[:size])[0]
