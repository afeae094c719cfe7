import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy
from matplotlib import colormaps
from pictures import noisy_scene
from PIL import Image, ImageCms, ImageOps

import denoise_jax as dj
from denoise_jax.images.files import open_file
from denoise_jax.inference.folders import FolderJob

GREY, RGB = noisy_scene(0, (40, 56)), noisy_scene(0, (40, 56), 3)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
LOOKUP_TABLE = colormaps["inferno"](np.arange(256), bytes=True)[:, :3]


def denoised(model, path):
    job = FolderJob(path, path.parent / "out", overwrite=False)
    assert job.apply(model) == 1
    return job.results[path]


def stack(*shape):
    planes = [noisy_scene(seed, (40, 56)) for seed in range(np.prod(shape, dtype=int))]
    return np.reshape(planes, (*shape, 40, 56)).astype(np.uint16) * 257


@given(st.data(), st.sampled_from(["uint8", "uint16", "int8", "int16", "uint32", "int32", "float32", "float64"]))
def test_tiff_round_trip(tmp_path_factory, data, dtype):
    axes = data.draw(st.sampled_from(["YX", "YXS", "ZYX", "CYX", "TCYX", "TYXS"]))
    shape = [data.draw(st.integers(3, 4) if axis == "S" else st.integers(1, 6)) for axis in axes]
    image, path = data.draw(st_numpy.arrays(dtype, shape)), tmp_path_factory.getbasetemp() / "round_trip.tif"
    dj.write_image(path, image, axes)
    back = dj.read_image(path)
    assert back.axes == axes
    np.testing.assert_array_equal(back, image, strict=True)


@given(st.data(), st.sampled_from(["uint8", "uint16"]), st.sampled_from([(), (2,), (3,), (4,)]))
def test_png_round_trip(tmp_path_factory, data, dtype, samples):
    image = data.draw(st_numpy.arrays(dtype, (*data.draw(st_numpy.array_shapes(min_dims=2, max_dims=2)), *samples)))
    path = tmp_path_factory.getbasetemp() / "round_trip.png"
    dj.write_image(path, image)
    np.testing.assert_array_equal(dj.read_image(path), image, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "predictor": True},
        {"compression": "adobe_deflate"},
        {"compression": "zstd"},
        {"tile": (16, 16)},
        {"planarconfig": "separate"},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"bitspersample": 12},
    ],
    ids=str,
)
def test_tiff_encodings_give_the_same_pixels_in_the_same_encoding(colour_model, tmp_path, options):
    pixels = RGB.astype(np.uint16) * (16 if "bitspersample" in options else 257)
    arrange = (lambda x: np.moveaxis(x, -1, 0)) if "planarconfig" in options else np.asarray
    tifffile.imwrite(tmp_path / "a.tif", arrange(pixels), photometric="rgb", iccprofile=PROFILE, **options)
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as old,
        tifffile.TiffFile(denoised(colour_model, tmp_path / "a.tif")) as new,
    ):
        np.testing.assert_array_equal(new.asarray(), arrange(colour_model(pixels)), strict=True)
        assert (new.byteorder, new.is_bigtiff) == (old.byteorder, old.is_bigtiff)
        for field in ("compression", "is_tiled", "planarconfig", "bitspersample", "iccprofile"):
            assert getattr(new.pages[0], field) == getattr(old.pages[0], field)


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "deflate"}, {"byteorder": ">"}], ids=str)
@pytest.mark.parametrize(("axes", "shape"), [("ZYX", (3,)), ("TYX", (3,)), ("ZCYX", (2, 3))])
def test_imagej_hyperstacks_keep_everything(grey_model, tmp_path, axes, shape, options):
    pixels, path = stack(*shape), tmp_path / "a.tif"
    metadata = {
        "axes": axes,
        "spacing": 0.3,
        "finterval": 2.5,
        "unit": "um",
        "Info": "lens µ",
        "LUTs": [LOOKUP_TABLE.T.copy()] * 3,
    }
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1 / 0.108, 4), metadata=metadata, **options)
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(denoised(grey_model, path)) as new:
        assert (new.series[0].axes, new.series[0].kind) == (axes, "imagej")
        np.testing.assert_equal(new.imagej_metadata, old.imagej_metadata)
        assert new.pages[0].resolution == pytest.approx(old.pages[0].resolution, rel=1e-9)
        # ImageJ reads an uncompressed stack as one block.
        assert (new.series[0].dataoffset is None) == (old.series[0].dataoffset is None)
        np.testing.assert_array_equal(new.asarray(), grey_model(pixels, axes), strict=True)


def test_ome_series_and_pyramids_keep_everything(grey_model, tmp_path):
    first, second, path = stack(2, 2), stack(3)[:, :32, :24], tmp_path / "a.ome.tif"
    with tifffile.TiffWriter(path, ome=True) as writer:
        metadata = {"axes": "TCYX", "PhysicalSizeX": 0.1, "PhysicalSizeXUnit": "µm", "Channel": {"Name": ["α", "GFP"]}}  # noqa: RUF001
        writer.write(first, metadata=metadata, subifds=1)
        writer.write(first[..., ::2, ::2], subfiletype=1)
        writer.write(second, photometric="minisblack", metadata={"axes": "ZYX"})
    result = denoised(grey_model, path)
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(result) as new:
        assert result.name == "a.ome.tif" and new.ome_metadata == old.ome_metadata
        full, half = (level.asarray() for level in new.series[0].levels)
        np.testing.assert_array_equal(full, grey_model(first, "TCYX"))
        np.testing.assert_allclose(half, full.reshape(2, 2, 20, 2, 28, 2).mean(axis=(3, 5)), atol=0.51)
        np.testing.assert_array_equal(new.series[1].asarray(), grey_model(second))
    assert dj.read_image(result, series=1).axes == "ZYX"


def test_unlike_pages_keep_their_own_tags(grey_model, tmp_path):
    pages = {"first": GREY, "mask": GREY > 128, "other": GREY[:33, :21].astype(np.float32) / 255}
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for description, pixels in pages.items():
            writer.write(pixels, description=description, metadata=None)
    with tifffile.TiffFile(denoised(grey_model, tmp_path / "a.tif")) as new:
        for page, (description, pixels) in zip(new.pages, pages.items(), strict=True):
            assert page.description == description
            np.testing.assert_array_equal(page.asarray(), pixels if description == "mask" else grey_model(pixels))


def test_python_keeps_metadata_through_read_model_write(grey_model, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", stack(3), imagej=True, metadata={"axes": "ZYX", "spacing": 0.3})
    image = dj.read_image(tmp_path / "a.tif")
    dj.write_image(tmp_path / "b.tif", grey_model(image))
    with tifffile.TiffFile(tmp_path / "b.tif") as new:
        assert new.imagej_metadata["spacing"] == 0.3
        np.testing.assert_array_equal(new.asarray(), grey_model(stack(3)))
    assert image[0].axes is None and type(image.mean(axis=0)) is np.ndarray and np.isscalar(image.mean())


def test_sixteen_bit_png_keeps_its_depth_and_alpha(colour_model, tmp_path):
    pixels = np.dstack([RGB, GREY]).astype(np.uint16) * 256 + 7
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    result = imagecodecs.png_decode(denoised(colour_model, tmp_path / "a.png").read_bytes())
    np.testing.assert_array_equal(result, np.dstack([colour_model(pixels[..., :3]), pixels[..., 3]]), strict=True)
    assert len(np.unique(result[..., :3] % 256)) > 200


def test_png_keeps_its_colour_profile_and_resolution(colour_model, tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=PROFILE, dpi=(254, 254))
    with Image.open(denoised(colour_model, tmp_path / "a.png")) as result:
        assert result.info["icc_profile"] == PROFILE and result.info["dpi"] == pytest.approx((254, 254))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_false_colour_palette_is_kept_and_the_values_denoised(grey_model, tmp_path, name):
    image = Image.fromarray(GREY)
    image.putpalette(LOOKUP_TABLE.tobytes())
    image.save(tmp_path / name)
    with Image.open(denoised(grey_model, tmp_path / name)) as result:
        assert result.getpalette() == image.getpalette()
        np.testing.assert_array_equal(result, grey_model(GREY))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_indexed_colour_is_denoised_as_the_colours_it_shows(colour_model, tmp_path, name):
    image = Image.fromarray(RGB).quantize(256)
    image.save(tmp_path / name)
    with Image.open(denoised(colour_model, tmp_path / name)) as result:
        np.testing.assert_array_equal(result, colour_model(np.asarray(image.convert("RGB"))))


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_jpeg_comes_back_upright_as_png(colour_model, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "Maker"
    Image.fromarray(RGB).save(tmp_path / "a.JPG", exif=exif, icc_profile=PROFILE, quality=95)
    with Image.open(tmp_path / "a.JPG") as source, Image.open(denoised(colour_model, tmp_path / "a.JPG")) as result:
        assert (result.format, result.info["icc_profile"], result.getexif()[0x010F]) == ("PNG", PROFILE, "Maker")
        upright = np.asarray(ImageOps.exif_transpose(source))
        np.testing.assert_array_equal(ImageOps.exif_transpose(result), colour_model(upright))


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.98])
@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True}, {"compression": "lzw", "metadata": None}], ids=str
)
def test_a_truncated_stack_is_refused_not_shortened(tmp_path, options, kept):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stack(5), **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(dj.UserError, match=r"a\.tif cannot be read"):
        open_file(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
def test_an_absurd_header_is_refused_before_decoding(tmp_path, name):
    path = tmp_path / name
    Image.fromarray(GREY).save(path)
    data = bytearray(path.read_bytes())
    if name == "a.png":
        data[16:24] = struct.pack(">II", 60_000, 60_000)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    elif name == "a.jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60_000, 60_000)
    path.write_bytes(data)
    if name == "a.tif":
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                tiff.pages[0].tags[tag].overwrite(60_000)
    with pytest.raises(dj.UserError, match="60,000 x 60,000 pixels, above the limit"):
        open_file(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.bmp", "a.png"])
def test_pillows_limit_on_size_neither_applies_nor_changes(tmp_path, monkeypatch, name):
    Image.fromarray(RGB).save(tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert dj.read_image(tmp_path / name).shape == RGB.shape
    assert Image.MAX_IMAGE_PIXELS == 100
