"""Pillow's parsing of headers, under our limits on size and not its own."""

import threading
from collections.abc import Callable
from pathlib import Path

from PIL import Image

_lock = threading.Lock()


def open_header[Opened](reader: Callable[[Path], Opened], path: Path) -> Opened:
    """The caller must `check_size` before it decodes.

    Pillow refuses 179 megapixels, which phones exceed. Its limit is global and guards the rest of the user's program
    too, so it is lifted only while the header is read.
    """
    with _lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return reader(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit
