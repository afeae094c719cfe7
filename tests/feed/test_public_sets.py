"""Small replicas of the official downloads. Each picture is a constant that says which one it is."""

import numpy as np
import pytest
import scipy.io
from PIL import Image

from denoise_jax.feed import sources


def replica(root, values):
    for name, value in values.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (value,) * 3).save(root / name)
    return str(root)


def listed(source, role, purpose="train"):
    return [int(plane.read()[0, 0, 0]) for plane in sources.planes(sources.open_source(str(source), role, purpose))]


def paired(noisy, clean=None, purpose="train"):
    opened = (
        sources.open_source(str(noisy), "noisy", purpose),
        sources.open_source(str(clean or noisy), "clean", purpose),
    )
    return [tuple(int(plane.read()[0, 0, 0]) for plane in pair) for pair in sources.plane_pairs(sources.match(*opened))]


def test_sidd_medium_and_full(tmp_path):
    first, second = "0001_001_S6_00100_00060_3200_L", "0002_001_S6_00100_00020_3200_N"
    files = {
        f"Data/{first}/0001_NOISY_SRGB_010.PNG": 1,
        f"Data/{first}/0001_GT_SRGB_010.PNG": 101,
        f"Data/{first}/0001_NOISY_SRGB_011.PNG": 2,
        f"Data/{first}/0001_GT_SRGB_011.PNG": 102,
        f"Data/{second}/0002_NOISY_SRGB_010.PNG": 3,
        f"Data/{second}/0002_GT_SRGB_010.PNG": 103,
    }
    assert paired(replica(tmp_path / "medium", files)) == [(1, 101), (2, 102), (3, 103)]
    full = {f"{first}/0001_NOISY_SRGB/0001_NOISY_SRGB_00{n}.PNG": n for n in (1, 2)}
    assert listed(replica(tmp_path / "full", {**full, f"{first}/0001_GT_SRGB/0001_GT_SRGB_001.PNG": 9}), "noisy") == [
        1,
        2,
    ]


def test_sidd_validation_blocks(tmp_path):
    blocks = np.broadcast_to(np.arange(6, dtype=np.uint8).reshape(2, 3, 1, 1, 1), (2, 3, 16, 16, 3))
    for name, pixels in (("ValidationNoisyBlocksSrgb", blocks), ("ValidationGtBlocksSrgb", blocks + 100)):
        scipy.io.savemat(tmp_path / f"{name}.mat", {name: pixels})
    expected = [(n, n + 100) for n in range(6)]
    assert paired(tmp_path) == expected
    assert paired(tmp_path / "ValidationNoisyBlocksSrgb.mat", tmp_path / "ValidationGtBlocksSrgb.mat") == expected


def test_polyu_and_nam(tmp_path):
    files = {"CroppedImages/a_1_real.JPG": 8, "CroppedImages/a_1_mean.JPG": 104}
    polyu = replica(tmp_path / "polyu", {**files, "OriginalImages/a_Real.JPG": 16, "OriginalImages/a_mean.JPG": 112})
    assert paired(polyu) == [(8, 104)]
    assert paired(f"{polyu}/OriginalImages") == [(16, 112)]
    assert paired(replica(tmp_path / "cc", {"a_real.png": 1, "a_mean.png": 101, "a_ours.png": 50})) == [(1, 101)]
    (folder := tmp_path / "nam/Nikon_D800/ISO_1600").mkdir(parents=True)
    ones = np.ones((16, 16, 3), np.uint8)
    scipy.io.savemat(folder / "A_1.mat", {"img_noisy": ones, "img_mean": ones * 101, "img_cov": np.zeros((16, 16, 6))})
    assert paired(tmp_path / "nam") == [(1, 101)]


def test_fmd_holds_out_its_test_field(tmp_path):
    files = {
        "Confocal_FISH/raw/1/a0.png": 1,
        "Confocal_FISH/raw/1/a1.png": 2,
        "Confocal_FISH/avg4/1/a0.png": 3,
        "Confocal_FISH/gt/1/avg50.png": 101,
        "Confocal_FISH/raw/19/a0.png": 19,
        "Confocal_FISH/gt/19/avg50.png": 119,
        "test_mix/raw/x.png": 7,
        "test_mix/gt/x.png": 107,
    }
    root = replica(tmp_path, files)
    assert paired(root) == [(3, 101), (1, 101), (2, 101)]
    assert paired(f"{root}/Confocal_FISH/avg4", f"{root}/Confocal_FISH/gt") == [(3, 101)]
    assert paired(f"{root}/Confocal_FISH", purpose="test") == [(19, 119)]
    assert paired(root, purpose="test") == paired(f"{root}/test_mix/raw", f"{root}/test_mix/gt") == [(7, 107)]


def test_div2k_with_flickr2k(tmp_path):
    div2k = replica(tmp_path / "div2k", {"DIV2K_train_HR/0001.png": 1, "DIV2K_valid_HR/0801.png": 2})
    files = {"Flickr2K/Flickr2K_HR/000001.png": 3, "Flickr2K/Flickr2K_LR_bicubic/X2/000001x2.png": 4}
    assert listed(f"{div2k},{replica(tmp_path / 'flickr', files)}", "clean") == [1, 3]
    assert listed(div2k, "clean", "test") == [2]


@pytest.mark.parametrize(
    "names", [["a_mean.png", "b.png"], ["raw/1/a.png", "raw/19/a.png"], ["kodim01.png", "kodim02.png"]]
)
def test_a_plain_folder_is_taken_whole_whatever_its_names(tmp_path, names):
    assert listed(replica(tmp_path, dict(zip(names, (1, 2), strict=True))), "noisy") == [1, 2]
