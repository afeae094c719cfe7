"""TIFF as microscopes and scripts really write it, with a stand-in for the denoiser that adds one."""

import json
import struct
import uuid

import numpy as np
import pytest
import tifffile
from pictures import noisy_scene
from PIL import Image

import denoise_jax as dj
from denoise_jax.images.arrays import open_array
from denoise_jax.images.files import open_file, open_files
from denoise_jax.images.formats.base import Changes
from denoise_jax.images.image import planes_of

PLANES = np.stack([noisy_scene(seed, (40, 48)) for seed in range(6)]).astype(np.uint16)
OME = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">{}</OME>'


def plus_one(path, folder, dtype=None):
    """Write the results of a file and of its set, and return what they lost."""
    file, lost = open_file(path), []
    changes = Changes({image: np.dtype(dtype or image.dtype) for image in file.images})
    folder.mkdir(exist_ok=True)
    for part in file.parts:
        lost += part.write(
            folder / part.path.name, lambda own, at: (own.read(at) + 1).astype(changes.dtype(own)), changes
        )
    return lost


def test_four_slices_saved_with_tifffiles_defaults_are_four_planes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[:4], photometric="rgb", planarconfig="separate")
    planes = planes_of(open_file(tmp_path / "a.tif").images)
    np.testing.assert_array_equal([plane.read()[..., 0] for plane in planes], PLANES[:4])


def test_an_alpha_that_looks_like_a_picture_is_named(colour_model, caplog):
    colour_model(np.dstack([*PLANES[:3], 0 * PLANES[3] + 255]))
    assert "alpha" not in caplog.text
    colour_model(np.dstack(PLANES[:4]))
    assert "marked as alpha" in caplog.text


def test_pages_beyond_imagejs_count_are_kept(tmp_path):
    description = "ImageJ=1.53\nimages=4\nframes=4\n"
    tifffile.imwrite(tmp_path / "a.tif", PLANES, description=description, metadata=None)
    plus_one(tmp_path / "a.tif", tmp_path / "out")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a.tif", key=range(6)), PLANES + 1)
    np.testing.assert_array_equal(tifffile.memmap(tmp_path / "out/a.tif", mode="r"), PLANES[:4] + 1)


def test_an_old_scanimage_file_is_read_whole(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for plane in (*PLANES, *PLANES):
            writer.write(plane, description="state.configPath='x'", metadata=None)
    np.testing.assert_array_equal(dj.read_image(tmp_path / "a.tif"), [*PLANES, *PLANES])


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_axes_in_scanimages_header_are_kept(tmp_path, dtype):
    settings = b"SI.hChannels.channelSave = [1;2]\nSI.hStackManager.framesPerSlice = 3\n\0"
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff=True) as writer:
        writer.filehandle.write(struct.pack("<IIII", 0x07030301, 3, len(settings), 0) + settings)
        for plane in PLANES:
            writer.write(plane, software=settings[:-1].decode(), metadata=None)
    assert bool(plus_one(tmp_path / "a.tif", tmp_path / "out", dtype)) == bool(dtype)
    result = dj.read_image(tmp_path / "out/a.tif")
    assert result.axes == "TCYX"
    np.testing.assert_array_equal(result, PLANES.reshape(3, 2, 40, 48) + 1)


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_exif_is_kept_or_named(tmp_path, dtype):
    Image.fromarray(PLANES[0]).save(tmp_path / "a.tif", tiffinfo={34665: {36867: "2020:01:02 03:04:05"}})
    lost = plus_one(tmp_path / "a.tif", tmp_path / "out", dtype)
    with tifffile.TiffFile(tmp_path / "out/a.tif") as tiff:
        assert (34665 in tiff.pages.first.tags, lost) == ((False, ["EXIF and GPS data"]) if dtype else (True, []))
        np.testing.assert_array_equal(tiff.asarray(), PLANES[0] + 1)


def ome_set(folder, metadata_in):
    """Three time points of two channels, a file for each plane."""
    uuids = [uuid.UUID(int=number).urn for number in range(7)]
    data = "".join(
        f'<TiffData FirstT="{at // 2}" FirstC="{at % 2}" IFD="0">'
        f'<UUID FileName="{at}.ome.tif">{uuids[at]}</UUID></TiffData>'
        for at in range(6)
    )
    sizes = 'SizeX="48" SizeY="40" SizeZ="1" SizeC="2" SizeT="3" PhysicalSizeX="0.1"'
    image = f'<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{data}</Pixels></Image>'
    folder.mkdir()
    if metadata_in.endswith(".ome"):
        (folder / metadata_in).write_text(OME.format(uuids[6], image))
    for at, plane in enumerate(PLANES):
        own = image if metadata_in in ("each", f"{at}.ome.tif") else f'<BinaryOnly MetadataFile="{metadata_in}"/>'
        tifffile.imwrite(folder / f"{at}.ome.tif", plane, description=OME.format(uuids[at], own), metadata=None)
    return folder


@pytest.mark.parametrize("metadata_in", ["each", "0.ome.tif", "set.companion.ome"])
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_a_set_of_files_is_one_image(tmp_path, metadata_in, dtype):
    source = ome_set(tmp_path / "in", metadata_in)
    assert len(list(open_files(sorted(source.glob("*.tif"))))) == 1
    assert not plus_one(source / "3.ome.tif", tmp_path / "out", dtype)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {path.name for path in source.iterdir()}
    result = dj.read_image(tmp_path / "out/4.ome.tif")
    assert (result.axes, result.calibration.spacing, result.dtype) == ("TCYX", {"X": (0.1, "µm")}, dtype or "uint16")
    np.testing.assert_array_equal(result, PLANES.reshape(3, 2, 40, 48) + 1)
    holder = tmp_path / "out" / metadata_in.replace("each", "5.ome.tif")
    assert (b'Type="float"' in holder.read_bytes()) == bool(dtype)


def test_the_command_writes_a_set_whole_and_a_broken_one_keeps_its_channels(command, tmp_path):
    source = ome_set(tmp_path / "in", "set.companion.ome")
    assert command("denoise", source, tmp_path / "out", "--model=pretrained")[0] == 0
    expected = dj.load("pretrained")(PLANES.reshape(3, 2, 40, 48), "TCYX")
    np.testing.assert_array_equal(dj.read_image(tmp_path / "out/0.ome.tif"), expected)
    assert "7 were there" in command("denoise", source, tmp_path / "out", "--model=pretrained")[1]
    (source / "2.ome.tif").unlink()
    assert [plane.channel.number for plane in planes_of(open_file(source / "0.ome.tif").images)] == [0, 1, 1, 0, 1]


def test_an_ome_result_under_a_new_name_names_itself(tmp_path):
    data = f'<TiffData IFD="0"><UUID FileName="noisy.ome.tif">{uuid.UUID(int=1).urn}</UUID></TiffData>'
    sizes = 'SizeX="48" SizeY="40" SizeZ="1" SizeC="1" SizeT="1"'
    image = f'<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{data}</Pixels></Image>'
    xml = OME.format(uuid.UUID(int=1).urn, image)
    tifffile.imwrite(tmp_path / "noisy.ome.tif", PLANES[0], description=xml, metadata=None)
    dj.write_image(tmp_path / "a & b.ome.tif", dj.read_image(tmp_path / "noisy.ome.tif"))
    assert tifffile.tiffcomment(tmp_path / "a & b.ome.tif") == xml.replace("noisy.ome", "a &amp; b.ome")


def test_appended_frames_are_one_stack(tmp_path):
    for plane in PLANES:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    dj.write_image(tmp_path / "b.tif", dj.read_image(tmp_path / "a.tif") + 1)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif", key=range(6)), PLANES + 1)


def test_white_is_zero_looks_the_same_as_png(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noisy_scene(0), photometric="miniswhite")
    dj.write_image(tmp_path / "a.png", dj.read_image(tmp_path / "a.tif"))
    with Image.open(tmp_path / "a.tif") as old, Image.open(tmp_path / "a.png") as new:
        np.testing.assert_array_equal(new, old)


def test_axes_survive_what_keeps_the_shape_and_order(tmp_path):
    dj.write_image(tmp_path / "a.tif", PLANES[:4, :40, :40].reshape(2, 2, 40, 40), "ZCYX")
    image = dj.read_image(tmp_path / "a.tif")
    for same in (image.copy(), image.astype("f4"), image / 2, np.clip(image, 9, 99), image[:, :, ::-1]):
        assert same.axes == "ZCYX"
    for other in (image[0], image.swapaxes(0, 1), image.swapaxes(0, 1).copy(), image.swapaxes(2, 3) + 1):
        assert other.axes is None


def test_other_axes_are_other_data():
    assert len({open_array(PLANES, axes).digest() for axes in (None, "ZYX", "CYX")}) == 3


@pytest.mark.parametrize("kind", ["shaped", "ome", "jpeg"])
def test_a_small_file_that_asks_for_much_is_refused_on_its_header(tmp_path, kind):
    path = tmp_path / "a.tif"
    sizes = 'SizeX="48" SizeY="40" SizeZ="3000" SizeC="1" SizeT="3000"'
    descriptions = {
        "shaped": json.dumps({"shape": [9_000_000, 40, 48], "truncated": True}),
        "ome": OME.format("", f'<Image><Pixels DimensionOrder="XYCZT" {sizes}><TiffData/></Pixels></Image>'),
    }
    if kind == "jpeg":
        Image.fromarray(noisy_scene(0)).save(path, "JPEG")
        data = bytearray(path.read_bytes())
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 30_000, 30_000)
        path.write_bytes(data)
    else:
        tifffile.imwrite(path, PLANES[0], description=descriptions[kind], metadata=None)
    with pytest.raises(dj.UserError, match=r"declares (9,000,000|1) plane"):
        open_file(path)
