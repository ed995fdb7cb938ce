"""Jobs on several threads, for steps that are too small to keep a CPU's cores busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")


def overlapped(jobs: Iterable[Callable[[], T]], at_once: int) -> Iterator[T]:
    """Each job's result, in order. A job is drawn from `jobs` only once there is room for it.

    After an error or a signal no job starts, and those under way end first.
    """
    if at_once == 1:
        yield from (job() for job in jobs)
        return
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(at_once) as threads:
        try:
            for job in jobs:
                running.append(threads.submit(job))
                if len(running) == at_once:
                    yield _ended(running.popleft()).result()
            yield from (_ended(future).result() for future in running)
        finally:
            for future in running:
                _ended(future)


def _ended(future: Future[T]) -> Future[T]:
    """Waits in short turns: a signal that lands on another thread does not wake this one."""
    while not future.done():
        wait([future], timeout=0.05)
    return future
