"""PNG files. Pixels go through imagecodecs, since Pillow cuts 16-bit colour to 8 bits."""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from denoise_jax.errors import UserError
from denoise_jax.images.formats.base import Changes, Format, ImageFile, check_size, decoding, is_lookup_table
from denoise_jax.images.image import PixelSource, Position

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER_END = 33  # The signature and the IHDR chunk.
SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By colour type, once decoded.
METRES_PER_INCH = 0.0254
PALETTE_TYPE = 3
# Chunks that stay true when the pixels change: colour space, resolution and text.
KEPT_CHUNKS = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"pHYs", b"sCAL", b"eXIf", b"tEXt", b"zTXt", b"iTXt")
NOTE_KEYWORD = "Processing"
STAMP_CHUNK = b"dnJX"  # By its letters' cases: ancillary, private, and not to be copied to an edited image.
# Chunks about the old pixels and how they were stored.
ENCODING_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"sBIT", b"hIST", b"sPLT", b"tIME", STAMP_CHUNK)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's type and stored bytes (length, type, data, CRC), skipping over the pixel data."""
    file.seek(len(SIGNATURE))
    while len(head := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        if kind == b"IEND":
            return
        if kind == b"IDAT":
            file.seek(length + 4, io.SEEK_CUR)
        else:
            yield kind, head + file.read(length + 4)
    raise ValueError("the file is truncated")


class PngFile(ImageFile):
    result_suffixes = (".png",)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            width, height, bits, colour_type = struct.unpack(">IIBB", file.read(HEADER_END)[16:26])
            check_size(path, height, width, SAMPLES[colour_type] * (2 if bits == 16 else 1))
            chunks = {kind: stored[8:-4] for kind, stored in _chunks(file)}
        if b"acTL" in chunks:
            raise UserError(f"{path} is an animated PNG. Save its frames as a TIFF stack.")
        self._lookup_table = None
        # With transparency in the palette, changing an index would change the pixel's alpha.
        if colour_type == PALETTE_TYPE and b"tRNS" not in chunks:
            palette = np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)
            self._lookup_table = palette if is_lookup_table(palette) else None
        samples = SAMPLES[colour_type] if self._lookup_table is None else 1
        if b"tRNS" in chunks and samples in (1, 3):  # A transparent colour is decoded as alpha.
            samples += 1
        dtype, dots_per_inch = "uint16" if bits == 16 else "uint8", _dots_per_inch(chunks.get(b"pHYs", b""))
        self.images = [self._single_image((height, width, samples), dtype, self._read, dots_per_inch)]

    def _read(self, position: Position) -> np.ndarray:
        with decoding(self.path):
            if self._lookup_table is None:
                return np.atleast_3d(imagecodecs.png_decode(self.path.read_bytes()))
            with PngImagePlugin.PngImageFile(self.path) as image:
                return np.atleast_3d(np.asarray(image))

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        result = pixels(self.images[0], ())
        if self._lookup_table is None:
            encoded = encode(result)
        else:
            image = Image.fromarray(np.minimum(result[..., 0], len(self._lookup_table) - 1))
            image.putpalette(self._lookup_table.tobytes())
            buffer = io.BytesIO()
            image.save(buffer, "PNG")
            encoded = buffer.getvalue()
        with self.path.open("rb") as source, destination.open("wb") as file:
            file.write(encoded[:HEADER_END])
            chunks = list(_chunks(source))
            file.writelines(stored for kind, stored in chunks if kind in KEPT_CHUNKS)
            file.write(_note_chunk(changes.note))
            file.write(memoryview(encoded)[HEADER_END:])
        lost = sorted({kind for kind, _ in chunks} - {*KEPT_CHUNKS, *ENCODING_CHUNKS})
        return [f"the PNG chunk {kind.decode('ascii', 'replace')}" for kind in lost]


def chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _note_chunk(note: str) -> bytes:
    return chunk(b"tEXt", f"{NOTE_KEYWORD}\0{note}".encode()) if note else b""


def _dots_per_inch(content: bytes) -> tuple[float, float] | None:
    """pHYs holds pixels per unit along x and y, then 1 if that unit is the metre."""
    if content[8:] != b"\x01":
        return None
    x, y = struct.unpack(">II", content[:8])
    return x * METRES_PER_INCH, y * METRES_PER_INCH


def encode(pixels: np.ndarray) -> bytes:
    """Encode height x width x samples, with one to four samples of 8 or 16 bits."""
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)))


def _save(destination: Path, pixels: np.ndarray, axes: str, note: str) -> None:
    if axes not in ("YX", "YXS") or pixels.dtype not in (np.uint8, np.uint16):
        raise UserError(
            f"Cannot save {pixels.dtype} with axes {axes} as PNG, which holds one uint8 or uint16 plane. Use .tif."
        )
    encoded = encode(np.atleast_3d(pixels))
    destination.write_bytes(encoded[:HEADER_END] + _note_chunk(note) + encoded[HEADER_END:])


FORMAT = Format("PNG", (".png",), SIGNATURE, PngFile, _save)
