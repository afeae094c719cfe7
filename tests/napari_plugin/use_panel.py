"""Clicks through the panel. `test_panel.py` runs it."""

import sys
import time
from pathlib import Path

import napari
import numpy as np
import tifffile
from pictures import noisy_scene, psnr, scene
from qtpy.QtWidgets import QApplication

import denoise_jax as dj

run, folder = map(Path, sys.argv[1:])
viewer = napari.Viewer()
_, panel = viewer.window.add_plugin_dock_widget("denoise-jax")
panel.config = "gan2gan_tiny"


def wait(until=lambda: not panel.is_busy):
    """Returns how often the viewer had its turn."""
    turns = 0
    while not until():
        QApplication.processEvents()
        time.sleep(0.005)
        turns += 1
    return turns


def click(name):
    panel.buttons[name].click()
    return wait()


assert not panel.buttons["preview"].isEnabled()
stack = np.stack([noisy_scene(seed) for seed in range(3)])
layer = viewer.add_image(stack, name="<b>cells", scale=(2, 0.5, 0.5), translate=(4, 1, 1), contrast_limits=(40, 200))
QApplication.processEvents()
assert panel.layer is layer and panel.axes.isVisible()

# A preview needs no axes, lies on its plane, and replaces the one before.
for z in (0, 2):
    viewer.dims.set_point(0, 4 + 2 * z)
    click("preview")
    preview = viewer.layers["<b>cells preview"]
    assert psnr(preview.data[0], scene(z)) > psnr(stack[z], scene(z)) + 6
    assert list(preview.translate) == [4 + 2 * z, 1, 1] and len(viewer.layers) == 3

click("learn")
assert "a letter for each" in panel.status.text()
panel.axes.setText("q")
panel.buttons["learn"].click()
wait(lambda: "wgan" in panel.bar.format())
click("cancel")
assert "Cancelled" in panel.status.text() and len(viewer.layers) == 3
assert click("learn") > 10 and "Verdict: good" in panel.status.text(), panel.status.text()
assert len(list(panel.runs.iterdir())) == 1 and panel.buttons["report"].isVisible()
result, residual = viewer.layers["<b>cells denoised"], viewer.layers["<b>cells denoised residual"]
assert list(result.scale) == list(residual.scale) == [2, 0.5, 0.5] and list(result.translate) == [4, 1, 1]
assert (result.contrast_limits, residual.contrast_limits) == ([40, 200], [-80, 80])
np.testing.assert_array_equal(result.data + residual.data, stack)
assert panel.layer is layer and panel.choice.count() == 1

# Axes that the file names are not asked for.
viewer.layers.clear()
tifffile.imwrite(folder / "a.tif", stack[:2], imagej=True, metadata={"axes": "CYX"})
viewer.open(folder / "a.tif", plugin="napari")
assert not panel.axes.isVisible()
panel.load(str(folder))
wait()
assert "not a run folder" in panel.status.text()
panel.load(str(run))
wait()
assert "Verdict: good" in panel.status.text()
click("apply")
np.testing.assert_array_equal(viewer.layers["a denoised"].data, dj.load(run)(stack[:2], "CYX"))

viewer.layers.clear()
viewer.add_image([rgb := noisy_scene(0, colours=3), rgb[::2, ::2]], name="photo")
click("preview")
assert "trained on grey" in panel.status.text()
click("pretrained")
click("apply")
assert viewer.layers["photo denoised"].rgb and viewer.layers["photo denoised residual"].data.shape == (128, 128)
viewer.close()
print("All done")
