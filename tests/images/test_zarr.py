"""OME-Zarr, and arrays that lie in chunks."""

import dask.array
import numpy as np
import pytest
import xarray
import zarr
from pictures import noisy_scene

import denoise_jax as dj
from denoise_jax.images import chunks
from denoise_jax.images.formats.pyramids import shrink

PRETRAINED = ("--model=pretrained", "--config.context=0")
PIXELS = np.reshape([noisy_scene(seed, (50, 67)) for seed in range(8)], (2, 4, 50, 67)).astype(np.uint16) * 7
AXES = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", "unit": "micrometer"} for name in "zyx")]


def write_pyramid(group, pixels):
    is_new = group.metadata.zarr_format == 3
    options = {"shards": (1, 4, 32, 64), "dimension_names": list("czyx")} if is_new else {}
    datasets = []
    for level, step in enumerate((1, 2)):
        group.create_array(str(level), data=pixels[:, ::step, ::step, ::step], chunks=(1, 2, 16, 32), **options)
        scale = {"type": "scale", "scale": [1, 2.0 * step, 0.5 * step, 0.5 * step]}
        datasets.append({"path": str(level), "coordinateTransformations": [scale]})
    ome = {
        "multiscales": [{"axes": AXES, "datasets": datasets}],
        "omero": {"channels": [{"label": "a"}, {"label": "b"}]},
    }
    group.attrs.update({"ome": {"version": "0.5", **ome}} if is_new else ome)
    group.create_group("labels").create_array("cells", data=pixels[0] // 500)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize(("version", "dtype"), [(2, "auto"), (2, "float32"), (3, "auto"), (3, "float32")])
def test_a_pyramid_comes_back_rebuilt_with_its_metadata_and_labels(command, tmp_path, version, dtype):
    write_pyramid(source := zarr.open_group(tmp_path / "a.ome.zarr", zarr_format=version), PIXELS)
    zarr.consolidate_metadata(tmp_path / "a.ome.zarr")
    arguments = ("denoise", tmp_path / "a.ome.zarr", tmp_path / "b.zarr", *PRETRAINED, f"--dtype={dtype}")
    assert command(*arguments)[0] == 0 and "Wrote 0" in command(*arguments)[1]
    assert command(*arguments, "--overwrite")[0] == 0 and len(list(tmp_path.iterdir())) == 2

    result, expected = (
        zarr.open_group(tmp_path / "b.zarr"),
        dj.load("pretrained", context=0)(PIXELS, "CZYX", dtype=dtype),
    )
    np.testing.assert_array_equal(result["0"][:], expected, strict=True)
    means = expected[..., :66].reshape(2, 2, 2, 25, 2, 33, 2).mean(axis=(2, 4, 6))
    np.testing.assert_allclose(result["1"][..., :33], means, atol=0.5)
    np.testing.assert_array_equal(result["labels/cells"], source["labels/cells"])
    assert (result["0"].chunks, result["0"].shards) == (source["0"].chunks, source["0"].shards)
    attributes = dict(result.attrs)
    assert "Denoised by" in attributes.pop("denoise-jax")[0] and attributes == dict(source.attrs)
    calibration = dj.read_image(tmp_path / "b.zarr").calibration
    assert (calibration.spacing["Z"], calibration.channel_names) == ((2, "µm"), ("a", "b"))


def test_every_well_of_a_plate_is_denoised(command, tmp_path):
    plate = zarr.open_group(tmp_path / "in/plate", zarr_format=2)
    for well in ("A/1/0", "B/2/0"):
        write_pyramid(plate.create_group(well), PIXELS[:, :2])
    assert command("denoise", tmp_path / "in", tmp_path / "out", *PRETRAINED)[0] == 0
    result = zarr.open_group(tmp_path / "out/plate")
    for well in ("A/1/0", "B/2/0"):
        np.testing.assert_array_equal(result[f"{well}/0"], dj.load("pretrained", context=0)(PIXELS[:, :2], "CZYX"))


def test_a_result_never_replaces_a_folder_that_holds_its_input_or_other_things(refusal, tmp_path):
    write_pyramid(zarr.open_group(tmp_path / "all.zarr").create_group("a.zarr"), PIXELS)
    source = tmp_path / "all.zarr/a.zarr"
    for output in (tmp_path / "all.zarr", source / "labels/b.zarr"):
        assert "inside another image" in refusal("denoise", source, output, *PRETRAINED, "--overwrite")
    (tmp_path / "out/a.zarr/notes").mkdir(parents=True)
    assert "is a folder" in refusal("denoise", source, tmp_path / "out", *PRETRAINED, "--overwrite")


def test_models_take_zarr_dask_and_xarray():
    model = dj.load("pretrained", context=0)
    expected = model(PIXELS, "CZYX")
    stored = zarr.create_array({}, data=PIXELS, chunks=(1, 3, 20, 20), dimension_names=list("czyx"))
    np.testing.assert_array_equal(model(stored), expected)
    np.testing.assert_array_equal(model(dask.array.from_array(PIXELS, (2, 1, 30, 30)), "CZYX"), expected)
    named = xarray.DataArray(PIXELS, {"channel": ["a", "b"]}, ("channel", "z", "y", "x"), attrs={"mine": 1})
    for array in (named, named.chunk(z=3)):
        result = model(array.transpose("y", "x", "z", "channel"))
        np.testing.assert_array_equal(result.transpose(*named.dims), expected)
        assert list(result.channel) == ["a", "b"] and result.mine == 1


def test_a_chunk_is_decoded_once_and_a_slab_is_bounded(monkeypatch):
    class Counted:
        shape, dtype, chunks = PIXELS.shape, PIXELS.dtype, (1, 4, 16, 16)

        def __getitem__(self, region):
            sizes.append(PIXELS[region].nbytes)
            return PIXELS[region]

    for most, reads in ((2**20, 2), (2 * PIXELS[0, 0].nbytes, 4)):
        monkeypatch.setattr(chunks, "MOST_SLAB_BYTES", most)
        sizes, slabs = [], chunks.Slabs(Counted(), range(4), 2)
        assert all(np.array_equal(slabs.read(at)[..., 0], PIXELS[at]) for at in np.ndindex(2, 4))
        assert len(sizes) == reads and max(sizes) <= most


@pytest.mark.parametrize(("size", "expected"), [(2, [0.5, 2.5]), (3, [0.5, 2.5, 4]), (4, [0, 1, 2, 3.5])])
def test_a_level_drops_or_keeps_an_incomplete_block(size, expected):
    shrink(np.arange(5.0), level := np.empty(size))
    assert level.tolist() == expected
