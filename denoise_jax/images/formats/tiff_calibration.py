"""A TIFF's calibration, from OME's XML, ImageJ's description or the baseline tags.

Writers get these wrong often, and the pixels do not depend on them, so a value that makes no sense is left out.
"""

import math
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import tifffile

from denoise_jax.images.formats.ome import SPACING_ATTRIBUTES
from denoise_jax.images.image import Calibration, Spacing

METRIC_UNITS = {3: "cm", 4: "mm", 5: "µm"}


def ome_calibrations(ome: ElementTree.Element) -> list[Calibration]:
    """One for each image."""
    calibrations = []
    for pixels in ome.iterfind(".//{*}Pixels"):
        steps = {
            axis: (pixels.get(attribute), pixels.get(f"{attribute}Unit", unit))
            for axis, (attribute, unit) in SPACING_ATTRIBUTES.items()
        }
        names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
        calibrations.append(Calibration(_sensible(steps), names if any(names) else ()))
    return calibrations


def tag_calibration(tiff: tifffile.TiffFile, header: tifffile.TiffPage) -> Calibration:
    imagej = tiff.imagej_metadata or {}
    # The inch is the tag's default, so ImageJ's unit outranks it. Micro-Manager counts in cm whatever that unit is.
    stated = imagej.get("unit") or ("inch" if header.resolutionunit == tifffile.RESUNIT.INCH else None)
    unit = METRIC_UNITS.get(header.resolutionunit, stated)
    steps = {
        "Z": (imagej.get("spacing"), imagej.get("zunit", stated)),
        "T": (imagej.get("finterval"), imagej.get("tunit", "s")),
    }
    for axis, code in (("X", 282), ("Y", 283)):
        match header.tags.valueof(code):
            case (pixels, length) if pixels:
                steps[axis] = (length / pixels, unit)
    return Calibration(_sensible(steps), white_is_zero=header.photometric == tifffile.PHOTOMETRIC.MINISWHITE)


def _sensible(steps: Mapping[str, tuple[Any, Any]]) -> dict[str, Spacing]:
    spacing = {}
    for axis, (size, unit) in steps.items():
        try:
            if unit and 0 < float(size) < math.inf:
                spacing[axis] = Spacing(float(size), str(unit).replace("\\u00B5", "µ"))  # ImageJ's escape.
        except (TypeError, ValueError):
            continue
    return spacing
