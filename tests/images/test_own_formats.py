"""MRC, NIfTI, DICOM, BMP and WebP, which come back as they are."""

import io

import mrcfile
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from pictures import noisy_scene, save_all
from PIL import Image
from pydicom import uid

import denoise_jax as dj

PRETRAINED = ("--model=pretrained", "--config.context=0")
VOLUME = np.stack([noisy_scene(seed, (48, 64)) for seed in range(4)]).astype(np.int16) * 8 - 1000
COUNTS = np.random.default_rng(0).poisson(0.4, (3, 64, 80)).astype(np.int16)
MARK = "Denoised by denoise-jax"


@pytest.fixture
def expected():
    return dj.load("pretrained", context=0)


@pytest.fixture
def denoise(command, tmp_path):
    """Twice, since the second command must know the first one's results."""

    def run(source, *flags):
        status, _, errors = command("denoise", source, tmp_path / "out", *PRETRAINED, *flags)
        assert status == 0, errors
        assert "Wrote 0 result(s)" in command("denoise", source, tmp_path / "out", *PRETRAINED, *flags)[1]
        return tmp_path / "out"

    return run


@pytest.mark.parametrize("pixels", [VOLUME, VOLUME.astype(">f4"), COUNTS], ids=["int", "big-endian", "photons"])
def test_mrc_keeps_its_header_and_stays_valid(denoise, expected, tmp_path, pixels):
    with mrcfile.new(tmp_path / "a.rec", pixels) as mrc:
        mrc.voxel_size, mrc.header.origin, mrc.header.exttyp = (1, 2, 3), (4, 5, 6), b"CCP4"
        mrc.set_extended_header(np.frombuffer(b"x" * 80, "V1"))
    result = denoise(tmp_path / "a.rec") / "a.rec"
    assert mrcfile.validate(result, print_file=io.StringIO())
    with mrcfile.open(result) as mrc:
        np.testing.assert_array_equal(mrc.data, expected(pixels, "ZYX"))
        assert (mrc.voxel_size.item(), mrc.header.origin.item()) == ((1, 2, 3), (4, 5, 6))
        assert mrc.extended_header.tobytes() == b"x" * 80
        assert "mrcfile" in mrc.get_labels()[0] and MARK in mrc.get_labels()[1]
    assert dj.read_image(result).calibration.spacing["Z"] == (3, "Å")


def test_mrc_bytes_are_signed_or_not_as_they_make_sense(tmp_path):
    for pixels in (noisy_scene(0), (noisy_scene(0) - 128).view(np.int8)):
        mrcfile.write(tmp_path / "a.mrc", pixels.view(np.int8), overwrite=True)
        np.testing.assert_array_equal(dj.read_image(tmp_path / "a.mrc"), pixels, strict=True)


@pytest.mark.parametrize(
    ("name", "kind", "pixels"),
    [("a.nii.gz", nibabel.Nifti1Image, VOLUME.reshape(2, 2, 48, 64)), ("a.nii", nibabel.Nifti2Image, COUNTS)],
)
def test_nifti_keeps_its_geometry_slope_and_extensions(denoise, expected, tmp_path, name, kind, pixels):
    affine = np.array([[0, 2, 0, 5], [-1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]])
    image = kind(pixels.T, affine)
    image.header.set_slope_inter(0.5, 10)
    image.header.set_xyzt_units("mm", "sec")
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"mine"))
    nibabel.save(image, tmp_path / name)
    result = nibabel.load(denoise(tmp_path / name) / name)
    np.testing.assert_allclose(result.get_fdata().T, 0.5 * expected(pixels, "TZYX"[-pixels.ndim :]).astype(float) + 10)
    np.testing.assert_array_equal(result.affine, affine)
    comments = [own.content.decode() for own in result.header.extensions]
    assert type(result) is kind and MARK in comments[0] and comments[-1] == "mine"
    assert dj.read_image(tmp_path / name).calibration.spacing["Z"] == (3, "mm")


def write_dicom(path, pixels, series="1.2.3", syntax=None, **elements):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    dataset.update({"SOPClassUID": uid.CTImageStorage, "SeriesInstanceUID": series, "StudyInstanceUID": "1.2"})
    dataset.update({"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"], "PixelSpacing": [0.5, 0.25], "PatientID": "7"})
    dataset.update(elements)
    if syntax:
        dataset.compress(syntax, encoding_plugin="pydicom")
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def write_series(folder, volume, names):
    for z, (name, plane) in enumerate(zip(names, volume, strict=True)):
        place = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [0, 0, 2.5 * z]}
        write_dicom(folder / name, plane, InstanceNumber=-z, **place)


def test_a_dicom_series_is_one_stack_and_comes_back_derived(denoise, command, expected, tmp_path):
    names = ["IM3", "1.2.840.7", "b.dcm", "IM1"]
    write_series(tmp_path / "in", VOLUME, names)
    series = dj.read_image(tmp_path / "in")
    np.testing.assert_array_equal(series, VOLUME)
    assert series.calibration.spacing == {"Z": (2.5, "mm"), "Y": (0.5, "mm"), "X": (0.25, "mm")}

    write_dicom(tmp_path / "in/scout.dcm", VOLUME[0], series="1.2.4")
    report = pydicom.dcmread(tmp_path / "in/scout.dcm")
    del report.PixelData, report.Rows
    report.save_as(tmp_path / "in/report.dcm")
    (denoise(tmp_path / "in") / "IM1").unlink()
    assert "Wrote 1 result(s)" in command("denoise", tmp_path / "in", tmp_path / "out", *PRETRAINED)[1]
    before, after = ([pydicom.dcmread(tmp_path / side / name) for name in names] for side in ("in", "out"))
    np.testing.assert_array_equal([own.pixel_array for own in after], expected(VOLUME, "ZYX"))
    assert len({own.SeriesInstanceUID for own in after}) == 1 and after[0].SeriesInstanceUID != "1.2.3"
    assert len({own.SOPInstanceUID for own in (*before, *after)}) == 8
    for old, new in zip(before, after, strict=True):
        assert new.ImageType == ["DERIVED", "PRIMARY", "AXIAL"] and MARK in new.DerivationDescription
        assert new.SourceImageSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
        assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID
        assert (new.StudyInstanceUID, new.PatientID, new.ImagePositionPatient) == ("1.2", "7", old.ImagePositionPatient)


def test_a_compressed_dicom_movie(denoise, expected, tmp_path):
    write_dicom(tmp_path / "a.dcm", VOLUME, syntax=uid.RLELossless, FrameTime=40)
    result = dj.read_image(denoise(tmp_path / "a.dcm") / "a.dcm")
    np.testing.assert_array_equal(result, expected(VOLUME, "TYX"))
    assert result.axes == "TYX" and result.calibration.spacing["T"] == (40, "ms")


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_a_truncated_dicom_is_named(refusal, tmp_path, syntax):
    write_dicom(path := tmp_path / "a.dcm", VOLUME, syntax=syntax)
    path.write_bytes(path.read_bytes()[:-9000])
    assert "a.dcm cannot be read" in refusal("denoise", path, tmp_path / "out", *PRETRAINED)


def test_dicom_cannot_hold_floats(denoise, expected, tmp_path):
    write_series(tmp_path / "in", COUNTS, ["0.dcm", "1.dcm", "2.dcm"])
    folder = denoise(tmp_path / "in")
    np.testing.assert_array_equal([tifffile.imread(folder / f"{z}.tif") for z in range(3)], expected(COUNTS, "ZYX"))


@pytest.mark.parametrize(("name", "mode"), [("a.bmp", "L"), ("a.bmp", "RGB"), ("a.webp", "RGB"), ("a.webp", "RGBA")])
def test_bmp_and_webp(denoise, expected, tmp_path, name, mode):
    image = Image.fromarray(noisy_scene(0, colours=3)).convert(mode)
    if mode == "RGBA":
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(tmp_path / name, quality=95)
    with Image.open(tmp_path / name) as noisy, Image.open(denoise(tmp_path / name) / name) as result:
        assert (result.format, result.mode) == (noisy.format, mode)
        np.testing.assert_array_equal(result, expected(np.asarray(noisy)))


def test_results_name_their_version_and_model(denoise, expected, tmp_path):
    source = save_all(tmp_path / "in", {"a.png": noisy_scene(0), "b.tif": noisy_scene(1)})
    nibabel.save(nibabel.Nifti1Image(VOLUME.T, np.eye(4)), source / "c.nii")
    for path in source.iterdir():
        dj.write_image(tmp_path / "python" / path.name, expected(dj.read_image(path)))
    note = expected.note([])
    assert len(note.split()[-1]) == 64
    for folder in (denoise(source), tmp_path / "python"):
        with Image.open(folder / "a.png") as png, tifffile.TiffFile(folder / "b.tif") as tiff:
            assert png.text["Processing"] == tiff.pages[0].tags["ProcessingSoftware"].value == note
        assert nibabel.load(folder / "c.nii").header.extensions[0].content.decode() == note
