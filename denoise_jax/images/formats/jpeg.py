"""JPEG files, read upright and written as PNG so that they are not compressed lossily twice."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin
from PIL.JpegImagePlugin import JpegImageFile

from denoise_jax.images.formats.base import Changes, Format, ImageFile, check_size, decoding
from denoise_jax.images.formats.headers import open_header
from denoise_jax.images.formats.png import NOTE_KEYWORD
from denoise_jax.images.image import PixelSource, Position

QUARTER_TURNS = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.
UNCOPIED = {"xmp": "XMP data", "photoshop": "IPTC data", "comment": "the comment", "mp": "further pictures in the file"}


class JpegFile(ImageFile):
    result_suffixes = (".png",)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with open_header(JpegImageFile, path) as image:
            self._order = -1 if image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS else 1
            width, height = image.size[:: self._order]
            self._mode = "L" if image.mode == "L" else "RGB"
            check_size(path, height, width, len(self._mode))
            dpi = image.info.get("dpi")
        self._dots_per_inch = dpi and dpi[:: self._order]
        shape = (height, width, len(self._mode))
        self.images = [self._single_image(shape, "uint8", self._read, self._dots_per_inch)]

    def _read(self, position: Position) -> np.ndarray:
        with decoding(self.path), open_header(JpegImageFile, self.path) as image:
            return np.atleast_3d(np.asarray(ImageOps.exif_transpose(image).convert(self._mode)))

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        result = pixels(self.images[0], ())
        with open_header(JpegImageFile, self.path) as source:
            exif = source.getexif()
            exif.pop(ExifTags.Base.Orientation, None)
            text = PngImagePlugin.PngInfo()
            if changes.note:
                text.add_text(NOTE_KEYWORD, changes.note)
            Image.fromarray(result[..., 0] if self._mode == "L" else result).save(
                destination,
                "PNG",
                pnginfo=text,
                exif=exif or None,
                dpi=self._dots_per_inch,
                # A CMYK profile does not describe the converted pixels.
                icc_profile=source.info.get("icc_profile") if source.mode == self._mode else None,
            )
            return [name for key, name in UNCOPIED.items() if key in source.info]


FORMAT = Format("JPEG", (".jpg", ".jpeg", ".jfif"), b"\xff\xd8\xff", JpegFile)
