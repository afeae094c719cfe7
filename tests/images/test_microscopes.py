"""CZI, ND2 and LIF, which come back as OME-TIFF."""

import struct
import sys
from types import SimpleNamespace

import nd2
import numpy as np
import pytest
import tifffile
from pictures import noisy_scene

import denoise_jax as dj
from denoise_jax.images.files import open_file
from denoise_jax.images.formats import handles

PRETRAINED = ("--model=pretrained", "--config.context=0")


def stack(*shape):
    planes = [noisy_scene(seed, (40, 56)) for seed in range(int(np.prod(shape)))]
    return np.reshape(planes, (*shape, 40, 56)).astype(np.uint16) * 9


def write_czi(path, scenes, first_time=0):
    """Each scene is TZCYX."""
    with pytest.importorskip("pylibCZIrw.czi").create_czi(str(path)) as writer:
        for number, scene in enumerate(scenes):
            for t, z, c in np.ndindex(scene.shape[:3]):
                plane = {"T": first_time + t, "Z": z, "C": c}
                writer.write(np.atleast_3d(scene[t, z, c]), (100 * number, 0), plane, scene=number)
        writer.write_metadata("a", {0: "DAPI <5 µM>", 1: "GFP & co"}, 1e-7, 1e-7, 5e-7)


def check_result(command, source, scenes, axes, spacing, names):
    status, _, errors = command("denoise", source, source.parent / "out", *PRETRAINED)
    assert status == 0, errors
    result = source.parent / "out" / f"{source.stem}.ome.tif"
    with tifffile.TiffFile(result) as tiff:
        assert len(tiff.series) == len(scenes) and "Denoised by denoise-jax" in tiff.ome_metadata
    for number, scene in enumerate(scenes):
        noisy, denoised = dj.read_image(source, number), dj.read_image(result, number)
        np.testing.assert_array_equal(noisy, scene)
        np.testing.assert_array_equal(denoised, dj.load("pretrained", context=0)(scene, axes))
        assert denoised.axes == axes and denoised.calibration.channel_names == names
        assert {axis: own.size for axis, own in denoised.calibration.spacing.items()} == pytest.approx(spacing)


def test_czi_scenes_may_differ_in_size_and_start_at_a_later_time(command, tmp_path):
    scenes = [stack(2, 3, 2), stack(2, 2, 2)[..., :48]]
    write_czi(tmp_path / "a.czi", scenes, first_time=4)
    spacing = {"X": 0.1, "Y": 0.1, "Z": 0.5}
    check_result(command, tmp_path / "a.czi", scenes, "TZCYX", spacing, ("DAPI <5 µM>", "GFP & co"))


def test_a_colour_czi_is_stored_blue_first(tmp_path):
    rgb = noisy_scene(0, colours=3)
    write_czi(tmp_path / "a.czi", [rgb[None, None, None, ..., ::-1].copy()])
    np.testing.assert_array_equal(dj.read_image(tmp_path / "a.czi"), rgb)


def test_a_scanners_frame_interval_is_in_its_time_stamps(tmp_path):
    write_czi(path := tmp_path / "a.czi", [stack(3, 1, 1)])
    from denoise_jax.images.formats.czi import time_stamps

    content = bytearray(path.read_bytes())
    assert not len(time_stamps(path))

    def segment(name, body):
        content.extend(struct.pack("<16sqq", name, len(body), len(body)) + body)
        return len(content) - len(body) - 32

    attachment = segment(b"ZISRAWATTACH", bytes(256) + struct.pack("<ii3d", 32, 3, 10, 12.5, 15))
    entry = struct.pack("<2s10xq20x8s80s", b"A1", attachment, b"CZTIMS", b"TimeStamps")
    struct.pack_into("<q", content, 104, segment(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + entry))
    path.write_bytes(content)
    assert dj.read_image(path).calibration.spacing["T"] == (2.5, "s")


def write_lif(path, series, folders=("project",)):
    """Each is a name, and MTZCYX of 16 bits."""
    elements, blocks = [], []
    for number, (name, pixels) in enumerate(series):
        strides, lengths = dict(zip("MTZCYX", pixels.strides, strict=True)), {"X": 2e-7, "Y": 2e-7, "Z": -1e-6, "T": 3}
        sizes = dict(zip("MTZCYX", pixels.shape, strict=True))
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="65535" Unit="" BitInc="0" '
            f'NameOfMeasuredQuantity="" LUTName="{lut}" IsLUTInverted="0" BytesInc="{at * strides["C"]}"/>'
            for at, lut in enumerate(("Green", "Red"))
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{code}" NumberOfElements="{sizes[axis]}" Origin="0" Unit="" BitInc="0" '
            f'Length="{lengths.get(axis, 0) * (sizes[axis] - 1)}" BytesInc="{strides[axis]}"/>'
            for axis, code in zip("XYZTM", (1, 2, 3, 4, 10), strict=True)
        )
        elements.append(
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>'
            f"{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{pixels.nbytes}" MemoryBlockID="B{number}"/></Element>'
        )
        header = struct.pack("<IIBQBI", 0x70, 18, 0x2A, pixels.nbytes, 0x2A, 2) + f"B{number}".encode("utf-16-le")
        blocks.append(header + pixels.tobytes())
    xml = "".join(elements)
    for folder in reversed(folders):
        xml = f'<Element Name="{folder}"><Children>{xml}</Children></Element>'
    xml = f'<LMSDataContainerHeader Version="2">{xml}</LMSDataContainerHeader>'
    path.write_bytes(
        struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le") + b"".join(blocks)
    )


def test_lif_keeps_tiles_and_series_of_one_name(command, tmp_path):
    tiles, single = stack(2, 2, 2, 2), stack(1, 2, 2, 2) + 1
    write_lif(tmp_path / "a.lif", [("cells", tiles), ("cells", single)])
    spacing = {"X": 0.2, "Y": 0.2, "Z": 1, "T": 3}
    check_result(command, tmp_path / "a.lif", [*tiles, *single], "TZCYX", spacing, ("Green", "Red"))
    assert 'Name="cells M2"' in tifffile.tiffcomment(tmp_path / "out/a.ome.tif")


def test_lif_series_are_found_in_folders(tmp_path):
    write_lif(tmp_path / "a.lif", [("cells", pixels := stack(1, 2, 2, 2))], folders=("project", "day 1"))
    np.testing.assert_array_equal(dj.read_image(tmp_path / "a.lif"), pixels[0])


class Nd2Reader:
    """Stands in for the library's, since nothing writes ND2. As there, axes of one element are left out."""

    pixels = stack(3, 2, 2)
    sizes, dtype, is_legacy = dict(zip("TPCYX", pixels.shape, strict=True)), pixels.dtype, False
    volume = SimpleNamespace(axesCalibrated=(True, True, False))

    def __init__(self, path):
        channels = [SimpleNamespace(channel=SimpleNamespace(name=name), volume=self.volume) for name in ("a", "b")]
        self.metadata = SimpleNamespace(channels=channels)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def voxel_size(self):
        return 0.3, 0.3, 1.0

    def read_frame(self, number):
        return self.pixels[divmod(number, 2)]

    def frame_metadata(self, number):
        return SimpleNamespace(channels=[SimpleNamespace(time=SimpleNamespace(relativeTimeMs=50 + 750 * number))])


def test_nd2_positions_become_series(command, tmp_path, monkeypatch):
    monkeypatch.setattr(nd2, "ND2File", Nd2Reader)
    (tmp_path / "a.nd2").write_bytes(b"\xda\xce\xbe\n")
    scenes, spacing = list(Nd2Reader.pixels.swapaxes(0, 1)), {"X": 0.3, "Y": 0.3, "T": 1.5}
    check_result(command, tmp_path / "a.nd2", scenes, "TCYX", spacing, ("a", "b"))


def test_few_readers_stay_open(tmp_path):
    write_lif(tmp_path / "a.lif", [("cells", pixels := stack(1, 1, 1, 2))])
    files = [open_file(tmp_path / "a.lif") for _ in range(handles.MOST_OPEN + 3)]
    assert len(handles._open) == handles.MOST_OPEN
    np.testing.assert_array_equal(files[0].images[0].read((0,))[..., 0], pixels[0, 0, 0, 0])


@pytest.mark.parametrize(("name", "library"), [("a.czi", "pylibCZIrw"), ("a.nii.gz", "nibabel"), ("a.zarr", "zarr")])
def test_without_the_extra_the_install_command_is_named(command, refusal, tmp_path, monkeypatch, name, library):
    for module in ("czi", "nifti", "ome_zarr"):
        monkeypatch.delitem(sys.modules, f"denoise_jax.images.formats.{module}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    path = tmp_path / name / "zarr.json" if library == "zarr" else tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"ZISRAWFILE" if name == "a.czi" else b"other")
    install = f"pip install '.[{'czi' if name == 'a.czi' else 'formats'}]'"
    assert install in refusal("denoise", tmp_path / name, tmp_path / "out", *PRETRAINED)
    dj.write_image(tmp_path / "b.png", noisy_scene(0))
    status, printed, errors = command("denoise", tmp_path, tmp_path / "out", *PRETRAINED, "--noreport")
    assert status == 0 and "Wrote 1 " in printed and install in errors


@pytest.mark.parametrize("name", ["a.czi", "a.lif"])
def test_a_truncated_file_is_named(refusal, tmp_path, name):
    if name == "a.czi":
        write_czi(tmp_path / name, [stack(1, 2, 2)])
    else:
        write_lif(tmp_path / name, [("cells", stack(1, 1, 2, 2))])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9000])
    assert f"{name} cannot be read" in refusal("denoise", tmp_path / name, tmp_path / "out", *PRETRAINED)
