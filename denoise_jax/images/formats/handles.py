"""Readers that stay open from plane to plane. Opening one parses a directory that grows with the file."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from denoise_jax.images.formats.base import decoding

MOST_OPEN = 8

_lock = threading.RLock()  # The libraries' readers seek in one shared file.
_open: dict[ExitStack, None] = {}  # The least recently used first.


class KeptOpen[Reader]:
    """Call it for the reader. It is closed when this is collected, or when too many others are open."""

    def __init__(self, path: Path, open_reader: Callable[[], AbstractContextManager[Reader]]) -> None:
        self._path, self._open_reader, self._exit = path, open_reader, ExitStack()
        weakref.finalize(self, _close, self._exit)

    @contextmanager
    def __call__(self) -> Iterator[Reader]:
        with _lock, decoding(self._path):
            if self._exit in _open:
                del _open[self._exit]
            else:
                self._reader = self._exit.enter_context(self._open_reader())
            _open[self._exit] = None
            for oldest in list(_open)[:-MOST_OPEN]:
                _close(oldest)
            yield self._reader


def _close(reader: ExitStack) -> None:
    _open.pop(reader, None)
    reader.close()
