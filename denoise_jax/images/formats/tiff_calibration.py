"""A TIFF's calibration, from OME's XML, ImageJ's description or the baseline tags."""

from xml.etree import ElementTree

import tifffile

from denoise_jax.images.formats.ome import SPACING_ATTRIBUTES
from denoise_jax.images.image import Calibration, known_spacing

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
        calibrations.append(Calibration(known_spacing(steps), names if any(names) else ()))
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
    return Calibration(known_spacing(steps), white_is_zero=header.photometric == tifffile.PHOTOMETRIC.MINISWHITE)
