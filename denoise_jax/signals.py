"""Ctrl-C and SIGTERM, turned into an exception at once or at a moment when the work can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


class Interrupted(KeyboardInterrupt):
    """A signal asked the program to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


@contextmanager
def _handled(handler: Callable[[int, Any], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # Python delivers signals to no other.
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextmanager
def raised() -> Iterator[None]:
    """Raise `Interrupted` at once, so that partial files are cleared away."""

    def interrupt(number: int, frame: Any) -> None:
        raise Interrupted(number)

    with _handled(interrupt):
        yield


@dataclass
class StopRequest:
    number: int = 0  # The signal's, once one has come.


@contextmanager
def deferred() -> Iterator[StopRequest]:
    """Note a signal for the work to act on. Schedulers repeat SIGTERM, so only a second Ctrl-C stops at once."""
    request = StopRequest()

    def note(number: int, frame: Any) -> None:
        if request.number and number == signal.SIGINT:
            raise Interrupted(number)
        request.number = number

    with _handled(note):
        yield request
    if request.number:
        raise Interrupted(request.number)
