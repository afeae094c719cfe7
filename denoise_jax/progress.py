"""How long work tells an observer of its progress, and learns that it should stop.

The public functions name an observer and a cancel token with `watched`. All code below them, a method's included,
reaches those through `track`, `task` and `check`. Each thread has its own pair.
"""

import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class Task:
    """A piece of work that can be counted, such as a stage's steps or a folder's planes."""

    name: str
    total: int
    unit: str
    done: int = 0  # A resumed stage starts above 0.
    loss: float | None = None


class Observer:
    """Ignores everything: override what you want to hear of. Calls come from the thread that does the work."""

    def started(self, task: Task) -> None:
        """The task begins."""

    def advanced(self, task: Task) -> None:
        """`task.done` has grown."""

    def ended(self, task: Task) -> None:
        """The task is complete, was cancelled or has failed."""


class Cancelled(Exception):
    """The work stopped because its token was cancelled. A training has saved its state, and can be resumed."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("The work was cancelled.")
        self.signal_number = signal_number


class CancelToken:
    """Any thread, or a signal handler, may call `cancel`. The work then raises `Cancelled` at its next check."""

    def __init__(self) -> None:
        self.signal_number = 0  # Above 0 once cancelled. Hosts exchange it, so that all exit with the same status.
        self.is_deferred = False

    def cancel(self, signal_number: int = signal.SIGINT) -> None:
        self.signal_number = int(signal_number)


_SILENT = Observer()
_observer: ContextVar[Observer] = ContextVar("observer", default=_SILENT)
_token: ContextVar[CancelToken | None] = ContextVar("token", default=None)


@contextmanager
def watched(observer: Observer | None = None, cancel: CancelToken | None = None) -> Iterator[None]:
    """Whichever is None stays that of the enclosing `watched`."""
    observer_before, token_before = _observer.set(observer or _observer.get()), _token.set(cancel or _token.get())
    try:
        check()
        yield
    finally:
        _observer.reset(observer_before)
        _token.reset(token_before)


def check() -> None:
    """Raise `Cancelled` if the work should stop here."""
    token = _token.get()
    if token and token.signal_number and not token.is_deferred:
        raise Cancelled(token.signal_number)


@contextmanager
def deferred() -> Iterator[CancelToken]:
    """For work that saves before it stops: it reads the token itself, and `check` is put off until the end."""
    token = _token.get() or CancelToken()
    token.is_deferred = True
    try:
        yield token
    finally:
        token.is_deferred = False
    check()


@dataclass(frozen=True)
class Counter:
    task: Task
    observer: Observer

    def advance(self, count: int = 1, loss: float | None = None) -> None:
        self.task.done += count
        self.task.loss = loss
        self.observer.advanced(self.task)
        check()


@contextmanager
def task(name: str, total: int, unit: str, done: int = 0) -> Iterator[Counter]:
    check()
    counter = Counter(Task(name, total, unit, done), _observer.get())
    counter.observer.started(counter.task)
    try:
        yield counter
    finally:
        counter.observer.ended(counter.task)


def track(items: Collection[Item], name: str, unit: str) -> Iterator[Item]:
    """Go through `items` as a task, which can be cancelled between them."""
    with task(name, len(items), unit) as counter:
        for item in items:
            yield item
            counter.advance()
