import base64
import csv

import h5py
import numpy as np
import scipy.io
from pictures import noisy_scene


def test_sidd_submission(command, refusal, paired_run, colour_model, tmp_path):
    blocks = np.reshape([noisy_scene(seed, (32, 32), 3) for seed in range(6)], (2, 3, 32, 32, 3))
    scipy.io.savemat(tmp_path / "BenchmarkNoisyBlocksSrgb.mat", {"BenchmarkNoisyBlocksSrgb": blocks})
    arguments = ("submit", "sidd", tmp_path, tmp_path / "out", f"--model={paired_run.path}")
    assert command(*arguments)[0] == 0
    with (tmp_path / "out/SubmitSrgb.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["ID"] for row in rows] == list("012345")
    assert base64.b64decode(rows[4]["BLOCK"]) == colour_model(blocks)[1, 1].tobytes()
    assert "--overwrite" in refusal(*arguments)


def test_dnd_submission(command, paired_run, colour_model, tmp_path):
    noisy = (noisy_scene(0, (60, 80), 3) / 255).astype(np.float32)
    (tmp_path / "images_srgb").mkdir()
    with h5py.File(tmp_path / "images_srgb/0001.mat", "w") as file:
        file["InoisySRGB"] = noisy.T
    with h5py.File(tmp_path / "info.mat", "w") as file:
        file["boxes"] = np.array([[1.0, 1, 32, 32], [11, 41, 42, 72]]).T
        file.create_dataset("info/boundingboxes", (1, 1), h5py.ref_dtype)[0, 0] = file["boxes"].ref
    assert command("submit", "dnd", tmp_path, tmp_path / "out", f"--model={paired_run.path}")[0] == 0
    result = scipy.io.loadmat(tmp_path / "out/0001.mat")
    assert (result["Idenoised"].shape, result["israw"].item(), result["eval_version"].item()) == ((1, 2), 0, "1.0")
    np.testing.assert_array_equal(result["Idenoised"][0, 1], colour_model(noisy[10:42, 40:72]).clip(0, 1), strict=True)
