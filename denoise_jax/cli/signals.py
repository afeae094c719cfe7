"""Ctrl-C and SIGTERM for the command. The library installs no handler."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from denoise_jax.progress import CancelToken, is_deferred


class Interrupted(KeyboardInterrupt):
    """Raised wherever the program is. It is no `Exception`, so that no decoder's handler takes it for damage."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def cancelled_by_signals() -> Iterator[CancelToken]:
    """A signal stops the work at once, unless that is a training, which saves first.

    Schedulers repeat SIGTERM, so only a second Ctrl-C cuts the saving short.
    """
    token = CancelToken()

    def stop(number: int, frame: FrameType | None) -> None:
        if not is_deferred() or (token.signal_number and number == signal.SIGINT):
            raise Interrupted(number)
        token.cancel(number)

    is_main = threading.current_thread() is threading.main_thread()  # Python delivers signals to no other.
    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield token
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
