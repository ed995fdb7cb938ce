"""SIGTERM and Ctrl-C, held back while stopping at once would lose work or strand other hosts."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import jax


class Stopped(KeyboardInterrupt):
    """The run was told to stop, and is unfinished."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.signal = number


@dataclass
class _State:
    handling: bool = False
    received: int = 0


_state = _State()
# Per context, so that only the thread which takes the signals decides when they are raised.
_deferring = ContextVar("deferring", default=False)


def received() -> int:
    """The signal that this process has been sent within `handled`, or 0."""
    return _state.received


@contextmanager
def handled() -> Iterator[None]:
    """Turns both signals into `Stopped`. Several hosts defer them, so as to stop together."""
    if _state.handling or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.signal(number, _receive) for number in (signal.SIGTERM, signal.SIGINT)}
    _state.handling = True
    try:
        with deferred(jax.process_count() > 1):
            yield
    finally:
        _state.handling, _state.received = False, 0
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def deferred(deferring: bool = True) -> Iterator[None]:
    """In the block a signal is only noted, for `received`. A second Ctrl-C is still obeyed."""
    before = _deferring.set(deferring)
    try:
        yield
    finally:
        _deferring.reset(before)


def _receive(number: int, frame: object) -> None:
    insists = number == _state.received == signal.SIGINT
    _state.received = number
    if insists or not _deferring.get():
        raise Stopped(number)
