"""Axes, calibration and coordinates, whatever the format."""

import numpy as np
import pytest
import tifffile
from pictures import noisy_scene
from PIL import Image as Pillow

import denoise_jax as dj
from denoise_jax.images.arrays import open_array
from denoise_jax.images.files import open_file
from denoise_jax.images.formats.base import Format, ImageFile
from denoise_jax.images.formats.table import FORMATS
from denoise_jax.images.image import GREY, Calibration, Image, Spacing, planes_of

NUMBERED = np.arange(2 * 3 * 2, dtype=np.uint16).reshape(2, 3, 2, 1, 1) * np.ones((5, 6), np.uint16)  # TZCYX
SPACING = {"X": (0.25, "µm"), "Y": (0.5, "µm"), "Z": (2.0, "µm"), "T": (30.0, "s")}
OME = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "TimeIncrement": 30}
DIALECTS = {
    "imagej": {
        "imagej": True,
        "resolution": (4, 2),
        "metadata": {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 2, "finterval": 30},
    },
    "ome": {"ome": True, "metadata": {"axes": "TZCYX", **OME, "Channel": {"Name": ["DAPI", "GFP"]}}},
}


def assert_planes_know_their_places(image):
    planes = planes_of([image])
    assert len(planes) == 12
    for plane in planes:
        assert plane.channel.total == 2 and (plane.height, plane.width, plane.colours) == (5, 6, 1)
        np.testing.assert_array_equal(plane.read()[..., 0], NUMBERED[plane.t, plane.z, plane.channel.number])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_hyperstack_has_its_calibration_and_its_planes_their_places(tmp_path, grey_model, dialect):
    tifffile.imwrite(tmp_path / "a.tif", NUMBERED, **DIALECTS[dialect])
    (image,) = open_file(tmp_path / "a.tif").images
    assert image.calibration == Calibration(SPACING, ("DAPI", "GFP") if dialect == "ome" else ())
    assert_planes_know_their_places(image)
    assert grey_model(dj.read_image(tmp_path / "a.tif")).calibration == image.calibration


def test_an_arrays_planes_know_their_places_in_any_order_of_axes():
    assert_planes_know_their_places(open_array(NUMBERED.transpose(1, 3, 0, 4, 2), "ZYTXC"))
    (plane,) = planes_of([open_array(noisy_scene(0, colours=3))])
    assert (plane.z, plane.t, plane.colours, plane.image.axes) == (None, None, 3, "YXS")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_resolution_is_a_calibration_and_none_is_made_up(tmp_path, name):
    Pillow.fromarray(noisy_scene(0)).save(tmp_path / name, dpi=(254, 127))
    spacing = dj.read_image(tmp_path / name).calibration.spacing
    assert [spacing[axis].size for axis in "XY"] == pytest.approx([1 / 254, 1 / 127]) and spacing["X"].unit == "inch"
    Pillow.fromarray(noisy_scene(0)).save(tmp_path / name)
    assert dj.read_image(tmp_path / name).calibration == Calibration()


def test_a_resolution_in_centimetres_outranks_imagejs_unit(tmp_path):
    description = "ImageJ=1.51\nunit=um\n"
    options = {"resolution": (2000, 2000), "resolutionunit": "centimeter", "description": description, "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", NUMBERED[0, 0, 0], **options)
    assert dj.read_image(tmp_path / "a.tif").calibration.spacing["X"] == (0.0005, "cm")


def test_a_calibration_that_makes_no_sense_is_left_out(tmp_path):
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": "wide", "finterval": 0}
    tifffile.imwrite(tmp_path / "a.tif", NUMBERED, imagej=True, resolution=((0, 1), (2, 1)), metadata=metadata)
    assert dj.read_image(tmp_path / "a.tif").calibration.spacing == {"Y": (0.5, "um")}


@pytest.mark.parametrize(("mode", "axes", "shape"), [("L", "YXS", (2,)), ("RGB", "YXS", (4,)), ("P", "YXS", (4,))])
def test_a_pngs_transparent_colour_is_alpha(tmp_path, mode, axes, shape):
    Pillow.new(mode, (4, 3)).save(tmp_path / "a.png", transparency=(0, 0, 0) if mode == "RGB" else 0)
    image = dj.read_image(tmp_path / "a.png")
    assert (image.axes, image.shape) == (axes, (3, 4, *shape)) and not image[..., -1].any()


class Slices(ImageFile):
    """A format that is a folder, with a file for each slice, and that cannot be written."""

    def __init__(self, path):
        super().__init__(path)
        files = sorted(path.iterdir())

        def read(position):
            return np.load(files[position[0]])[..., None]

        shape, calibration = (len(files), *read((0,)).shape[:2]), Calibration({"Z": Spacing(0.3, "µm")})
        self.images = [Image(str(path), "ZYX", shape, np.dtype("uint8"), GREY, read, self.digest, calibration)]


def test_a_format_may_be_a_folder_and_read_only(command, blind_run, grey_model, tmp_path, request):
    FORMATS.append(Format("Slices", (".slices",), None, Slices, marks=("0.npy",)))
    request.addfinalizer(FORMATS.pop)
    stack = np.stack([noisy_scene(seed) for seed in range(2)])
    (folder := tmp_path / "in/a.slices").mkdir(parents=True)
    for z, plane in enumerate(stack):
        np.save(folder / f"{z}.npy", plane)
    for source, output in ((folder.parent, tmp_path / "all"), (folder, tmp_path / "one")):
        assert command("denoise", source, output, f"--model={blind_run.path}")[0] == 0
        result = dj.read_image(output / "a.tif")
        np.testing.assert_array_equal(result, grey_model(stack))
        assert (result.axes, result.calibration.spacing) == ("ZYX", {"Z": (0.3, "µm")})
    before = open_file(folder).digest()
    np.save(folder / "1.npy", stack[0])
    assert open_file(folder).digest() != before
