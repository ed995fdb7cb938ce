"""What a benchmark is, and how its sides are timed.

Every side runs in a process of its own, so that its peak memory is its own, and the processes take
turns. This module imports no array library, since each of them holds it.
"""

import multiprocessing
import pkgutil
import resource
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Job = Callable[[], object]
ROUND_SECONDS = 0.03  # A quicker job is repeated until it fills this.
PAUSE_SECONDS = 0.02  # Lets one side's threads stop spinning before the next side starts.


@dataclass(frozen=True)
class Context:
    """What every side is told.

    Attributes:
        folder: Scratch space that the cases of one suite share.
        quick: Use tiny sizes, which only show that the benchmark runs.
        rounds: Replaces each case's own number of rounds, unless it is 0.
        compiled: This side is the twin under `torch.compile`.
    """

    folder: Path
    yardstick: Path | None
    data: Path | None
    gpu: bool
    quick: bool
    rounds: int
    compiled: bool = False

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full


class Side(NamedTuple):
    """`builder(context, *arguments)` does the untimed preparation, and returns the job to time."""

    builder: str
    arguments: tuple[Any, ...]


def side(builder: Callable[..., object], *arguments: Any) -> Side:
    return Side(f"{builder.__module__}:{builder.__name__}", arguments)


def twin(builder: str, *arguments: Any) -> Side:
    """A side in `benchmarks.twins`, given by name so that our side never imports PyTorch."""
    return Side(f"benchmarks.twins.{builder}", arguments)


@dataclass(frozen=True)
class Case:
    """One row of the table, or several that are timed in the same rounds.

    Attributes:
        ours: Our side, or several by the words that tell their rows apart.
        theirs: The same work in PyTorch, if there is a twin.
        setup: Called first in a process of its own, to write what the sides read.
        steps: The steps that a job takes; times are per step.
        warm_up: False counts the first call, with all its loading and compiling.
        verify: The sides' first results must agree before any is timed.
        compiles: The twin can run under `torch.compile`.
        target: A speed goal is set for it, so it runs by default even if `large`.
        skip: Why it cannot run here.
    """

    work: str
    size: str
    ours: Side | Mapping[str, Side]
    theirs: Side | None = None
    setup: Side | None = None
    steps: int = 1
    rounds: int = 5
    warm_up: bool = True
    verify: bool = False
    compiles: bool = True
    large: bool = False
    target: bool = False
    skip: str = ""


# For work that is timed whole, once.
ONCE: dict[str, Any] = {"rounds": 1, "warm_up": False, "compiles": False}


@dataclass
class Measured:
    """One side's times per step, its peak bytes, and the text that its job returned, if any."""

    times: list[float] = field(default_factory=list)
    peak: int = 0
    note: str = ""

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


class Failure(Exception):
    """A side raised or died, or the sides disagree."""


class Worker:
    """Holds one side at a time, each in a new fork of a process that has done its imports."""

    def __init__(self) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._server = spawn.Process(target=_serve, args=(theirs,))
        self._server.start()
        theirs.close()
        self._busy = False

    def start(self, side: Side, context: Context) -> None:
        self.ask(side, context)

    def ask(self, *request: Any) -> Any:
        self._busy = False
        self._pipe.send(request)
        reply = self._pipe.recv()
        if isinstance(reply, Failure):
            raise reply
        self._busy = True
        return reply

    def stop(self) -> None:
        if self._busy:
            self.ask("stop")
            self._busy = False

    def close(self) -> None:
        self._pipe.close()
        self._server.join()


class Bench(ExitStack):
    """Measures cases, and keeps the workers that they have needed."""

    def __init__(self) -> None:
        super().__init__()
        self._workers: dict[tuple[int, str], Worker] = {}

    def measure(
        self,
        case: Case,
        sides: Sequence[tuple[Side, Context]],
        verify: Callable[[list[Any]], None],
    ) -> list[Measured]:
        """The sides take turns in every round, so that a drifting machine slows all alike."""
        context = sides[0][1]
        with ExitStack() as running:
            if case.setup:
                self._start(0, case.setup, context, running).stop()
            workers = [self._start(i, *one, running) for i, one in enumerate(sides)]
            if case.warm_up:
                results = [worker.ask("warm_up", case.verify) for worker in workers]
                if case.verify:
                    verify(results)
            # A job of several steps draws on a stage of fixed length, so it is not repeated.
            fill = ROUND_SECONDS if case.warm_up and case.steps == 1 else 0
            measured = [Measured() for _ in workers]
            for _ in range(context.rounds or case.rounds):
                for worker, one in zip(workers, measured, strict=True):
                    time.sleep(PAUSE_SECONDS)
                    seconds, one.peak, one.note = worker.ask("time", fill)
                    one.times.append(seconds / case.steps)
        return measured

    def _start(self, place: int, side: Side, context: Context, running: ExitStack) -> Worker:
        key = place, side.builder.partition(":")[0]
        if key not in self._workers:
            self._workers[key] = Worker()
            self.callback(self._workers[key].close)
        worker = self._workers[key]
        running.callback(worker.stop)
        worker.start(side, context)
        return worker


def _serve(pipe: Connection) -> None:
    while True:
        try:
            side, context = pipe.recv()
        except EOFError:
            return
        # Importing starts no threads and opens no device, so forking after it is safe.
        arguments = pipe, pkgutil.resolve_name(side.builder), side.arguments, context
        child = multiprocessing.get_context("fork").Process(target=_work, args=arguments)
        child.start()
        child.join()
        status = child.exitcode
        pipe.send(Failure(f"{side.builder} ended with status {status}.") if status else None)


def _work(
    pipe: Connection, builder: Callable[..., Job], arguments: tuple[Any, ...], context: Context
) -> None:
    """Answers requests until "stop", which the server answers once this process is gone."""
    try:
        job = builder(context, *arguments)
        pipe.send(None)
        while (request := pipe.recv())[0] != "stop":
            if request[0] == "warm_up":
                result = job()
                pipe.send(_on_host(result) if request[1] else None)
                continue
            calls, start = 0, time.perf_counter()
            while not calls or time.perf_counter() - start < request[1]:
                result, calls = job(), calls + 1
            seconds = (time.perf_counter() - start) / calls
            pipe.send((seconds, _peak(context), result if isinstance(result, str) else ""))
    except Exception:
        traceback.print_exc(limit=-4)
        sys.exit(1)


def _on_host(result: Any) -> Any:
    """A flat list of NumPy arrays, from nested lists and tuples of either library's."""
    import numpy as np

    if isinstance(result, list | tuple):
        return [array for part in result for array in _on_host(part)]
    return [np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)]


def _peak(context: Context) -> int:
    if context.gpu and "jax" in sys.modules:
        return int(sys.modules["jax"].devices()[0].memory_stats()["peak_bytes_in_use"])
    if context.gpu and "torch" in sys.modules:
        return int(sys.modules["torch"].cuda.max_memory_allocated())
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return max(usage.ru_maxrss for usage in usages) * (1 if sys.platform == "darwin" else 1024)
