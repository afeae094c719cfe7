"""OME-TIFF from images' axes and calibration alone: the result of a format that is only read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from denoise_jax.images.image import Image, PixelSource

# For each axis, OME's attribute and its default unit.
SPACING_ATTRIBUTES = {axis: (f"PhysicalSize{axis}", "µm") for axis in "XYZ"} | {"T": ("TimeIncrement", "s")}
OME_UNITS = {"inch": "in", "um": "µm", "micron": "µm", "sec": "s"}


def write_ome(
    destination: Path, images: Sequence[Image], pixels: PixelSource, dtypes: Mapping[Image, np.dtype], note: str
) -> None:
    """One plane at a time. An image that `dtypes` does not list keeps its type."""
    with tifffile.TiffWriter(destination, ome=True, bigtiff=True) as writer:
        for image in images:
            page_shape = image.shape[len(image.stack_axes) :]
            writer.write(
                (np.reshape(pixels(image, position), page_shape) for position in image.positions()),
                shape=image.shape,
                dtype=dtypes.get(image, image.dtype),
                photometric="rgb" if image.axes[-1] == "S" and image.shape[-1] >= 3 else "minisblack",
                planarconfig="contig" if len(page_shape) == 3 else None,
                metadata={**_metadata(image), **({"Description": note} if note else {})},
            )


def _metadata(image: Image) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": image.axes}
    for axis, spacing in image.calibration.spacing.items():
        attribute, _ = SPACING_ATTRIBUTES[axis]
        metadata |= {attribute: spacing.size, f"{attribute}Unit": OME_UNITS.get(spacing.unit, spacing.unit)}
    if names := image.calibration.channel_names:
        metadata["Channel"] = {"Name": list(names)}
    if image.calibration.title:
        metadata["Name"] = image.calibration.title
    return metadata
