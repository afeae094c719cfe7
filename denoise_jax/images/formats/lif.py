"""Leica's LIF, through liffile. The tiles of a mosaic stay apart."""

from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import liffile
import numpy as np

from denoise_jax.images.formats.handles import KeptOpen
from denoise_jax.images.formats.scenes import Indices, SceneFile
from denoise_jax.images.image import Calibration, known_spacing

UNITS = {"X": (1e6, "µm"), "Y": (1e6, "µm"), "Z": (1e6, "µm"), "T": (1, "s")}  # From metres and seconds.


class LifFile(SceneFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._reader = KeptOpen(path, lambda: liffile.LifFile(path))
        with self._reader() as reader:
            # Not `reader.images`, which misses the series in a folder that has no Data element.
            for element in reader.xml_element.iter("Element"):
                if element.find("Data/Image") is not None:
                    self._add(element, _image(reader, element))
                elif element.find("Data/SingleMoleculeDetection[@IsImage='true']") is not None:
                    self.unread.append(f"the lifetime data {element.get('Name')}")

    def _add(self, element: ElementTree.Element, image: liffile.LifImage) -> None:
        sizes = dict(image.sizes)
        samples = sizes.pop("S", 1)
        plane_axes = [axis for axis in sizes if not axis.startswith("C")][-2:]  # Z and X, in a vertical scan.
        if len(plane_axes) < 2 or not image.memory_block.size:
            self.unread.append(f"{image.name}, which holds no picture")
            return
        height, width = (sizes.pop(axis) for axis in plane_axes)
        # `frame` knows neither the padding of RGB rows nor channels along several axes.
        is_plain = samples == 1 and "C0" not in sizes and list(image.sizes)[-2:] == plane_axes

        def read(indices: Indices) -> np.ndarray:
            with self._reader() as reader:
                if is_plain:
                    return _image(reader, element).frame(out=None, **indices)
                return _whole(reader, element)[tuple(indices.get(axis, slice(None)) for axis in image.sizes)]

        self.add_scene(sizes, (height, width, samples), image.dtype, read, _calibration(image, plane_axes))


@lru_cache(maxsize=1)
def _image(reader: liffile.LifFile, element: ElementTree.Element) -> liffile.LifImage:
    return liffile.LifImage(reader, element, element.get("Name", ""))


@lru_cache(maxsize=1)
def _whole(reader: liffile.LifFile, element: ElementTree.Element) -> np.ndarray:
    return _image(reader, element).asarray()


def _calibration(image: liffile.LifImage, plane_axes: list[str]) -> Calibration:
    steps = {}
    for own, axis in {"Z": "Z", "T": "T", **dict(zip(plane_axes, "YX", strict=True))}.items():
        if len(places := image.coords.get(own, np.empty(0))) > 1 and own in UNITS and (own == "T") == (axis == "T"):
            steps[axis] = (abs(places[1] - places[0]) * UNITS[own][0], UNITS[own][1])
    # Without a dye's name, a channel is known by its colour.
    colours = [own.get("LUTName", "") for own in image.xml_element.iterfind("Data/Image/ImageDescription/Channels/*")]
    dyes = {at: str(name) for at, name in enumerate(image.coords.get("C", ())) if name != f"Ch{at}"}
    names = tuple(dyes.get(at, colour) for at, colour in enumerate(colours))
    return Calibration(known_spacing(steps), names, title=image.name)


open_file = LifFile
