"""How long work tells an observer of its progress, and learns that it should stop.

The public functions name an observer and a cancel token with `watched`. All code below them, a method's included,
reaches those through `track`, `task` and `check`. Each thread has its own pair.
"""

import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace


@dataclass(eq=False)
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

    def cancel(self, signal_number: int = signal.SIGINT) -> None:
        self.signal_number = int(signal_number)


@dataclass(frozen=True)
class _Watch:
    observer: Observer
    token: CancelToken
    is_deferred: bool = False
    open_tasks: list[Task] = field(default_factory=list)

    def end(self, task: Task) -> None:
        if task in self.open_tasks:
            self.open_tasks.remove(task)
            self.observer.ended(task)


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def _current() -> _Watch:
    return _watch.get() or _Watch(Observer(), CancelToken())


@contextmanager
def _within(watch: _Watch) -> Iterator[None]:
    before = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(before)
        # An exception in the body of a loop over `track` does not reach that generator.
        for left_open in watch.open_tasks[::-1]:
            watch.end(left_open)


@contextmanager
def watched(observer: Observer | None = None, cancel: CancelToken | None = None) -> Iterator[None]:
    """Whichever is None stays that of the enclosing `watched`."""
    outer = _current()
    with _within(_Watch(observer or outer.observer, cancel or outer.token, outer.is_deferred)):
        check()
        yield


def check() -> None:
    """Raise `Cancelled` if the work should stop here."""
    watch = _current()
    if watch.token.signal_number and not watch.is_deferred:
        raise Cancelled(watch.token.signal_number)


@contextmanager
def deferred() -> Iterator[CancelToken]:
    """For work that saves before it stops: it reads the token itself, and `check` is put off until the end."""
    watch = replace(_current(), is_deferred=True, open_tasks=[])
    with _within(watch):
        yield watch.token
    check()


def is_deferred() -> bool:
    return _current().is_deferred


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
    watch, own = _current(), Task(name, total, unit, done)
    watch.open_tasks.append(own)
    watch.observer.started(own)
    try:
        yield Counter(own, watch.observer)
    finally:
        watch.end(own)


def track[Item](items: Collection[Item], name: str, unit: str) -> Iterator[Item]:
    """Go through `items` as a task, which can be cancelled between them."""
    with task(name, len(items), unit) as counter:
        for item in items:
            yield item
            counter.advance()
