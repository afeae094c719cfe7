"""BMP and WebP files, through Pillow. A WebP's result is lossless, so that it is not compressed lossily twice."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import BmpImagePlugin, Image, WebPImagePlugin

from denoise_jax.errors import UserError
from denoise_jax.images.formats.base import Changes, Format, ImageFile, check_size, decoding, is_lookup_table
from denoise_jax.images.formats.headers import open_header
from denoise_jax.images.image import PixelSource, Position

KEPT = ("dpi", "icc_profile", "exif", "xmp")


class BitmapFile(ImageFile):
    reader: ClassVar[Any]
    options: ClassVar[dict[str, Any]] = {}

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with open_header(self.reader, path) as image:
            if getattr(image, "is_animated", False):
                raise UserError(f"{path} is animated. Save its frames as a TIFF stack.")
            check_size(path, image.height, image.width, len(image.getbands()))
            self._kept = {key: image.info[key] for key in KEPT if key in image.info}
            self._palette = image.getpalette() if image.mode == "P" else None
            is_indexed = self._palette and not is_lookup_table(np.reshape(self._palette, (-1, 3)))
            self._mode = "RGB" if is_indexed else "L" if image.mode == "1" else image.mode
            shape = (image.height, image.width, Image.getmodebands(self._mode))
        self.images = [self._single_image(shape, "uint8", self._read, self._kept.get("dpi"))]

    def _read(self, position: Position) -> np.ndarray:
        with decoding(self.path), open_header(self.reader, self.path) as image:
            return np.atleast_3d(np.asarray(image.convert(self._mode)))

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        result = pixels(self.images[0], ())
        if self._palette and self._mode == "P":
            image = Image.fromarray(np.minimum(result[..., 0], len(self._palette) // 3 - 1))
            image.putpalette(self._palette)
        else:
            image = Image.fromarray(result[..., 0] if self._mode == "L" else result)
        image.save(destination, self.reader.format, **self._kept, **self.options)
        return []


class BmpFile(BitmapFile):
    reader, result_suffixes = BmpImagePlugin.BmpImageFile, (".bmp",)

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        # Pillow writes the fourth byte under a header that calls it unused.
        return [*super().write(destination, pixels, changes), *["transparency"] * (self._mode == "RGBA")]


class WebpFile(BitmapFile):
    reader, result_suffixes = WebPImagePlugin.WebPImageFile, (".webp",)
    # `exact` keeps the colours of transparent pixels. The other two trade a little size for much time.
    options: ClassVar = {"lossless": True, "exact": True, "quality": 25, "method": 1}


BMP = Format("BMP", (".bmp",), rb"BM.{12}[\x0c(48@l|]\0\0\0", BmpFile)
WEBP = Format("WebP", (".webp",), rb"RIFF.{4}WEBP", WebpFile)
