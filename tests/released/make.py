"""How the files beside this one were made. It runs on version 0.1.0 alone (commit 8670944), from this folder.

Reports, TensorBoard logs and the checkpoints of finished stages are left out for their size.
"""

import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import jax
import numpy as np

sys.path.insert(0, "..")

from pictures import noisy_scene, save_all, scene

import denoise_jax as dj
from denoise_jax import model_folder
from denoise_jax.stage import Export
from gan2gan_jax.networks import TILES
from gan2gan_jax.paper_networks import DnCNN, TransposedGenerator


def train(preset, workdir, stop_at=None, **data):
    config = dj.get_config(preset)
    config.data.update(data)
    if preset == "msfn_tiny":
        config.model.width = 8
    else:
        config.rounds.widths = (4, 8)
    log_metrics = dj.Run.log_metrics

    def log_and_stop(run, row):
        log_metrics(run, row)
        if (row["stage"], row["step"]) == stop_at:
            signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(dj.Run, "log_metrics", log_and_stop), suppress(KeyboardInterrupt):
        dj.train(config, workdir)
    run = dj.Run(workdir)
    shutil.rmtree(run.tensorboard)
    for path in (run.report, run.path / ".lock"):
        path.unlink(missing_ok=True)
    for stage in filter(run.is_finished, run.stages):
        shutil.rmtree(run.checkpoints(stage))
    return run


def narrow_paper_model(scaling):
    """Untrained. g1 has one size only, so its weights are coarse and compressed."""
    rng, image = np.random.default_rng(0), np.zeros((1, 64, 64, 1), np.float32)

    def drawn(network, inputs):
        shapes = jax.eval_shape(network.init, jax.random.key(0), inputs)
        params = jax.tree.map(lambda like: np.float32(rng.integers(-1, 2, like.shape) / 8), shapes["params"])
        return {"params": params, "batch_stats": jax.tree.map(lambda x: np.ones(x.shape, "f4"), shapes["batch_stats"])}

    g1 = drawn(TransposedGenerator(1), np.zeros((1, 128), np.float32))
    g1["params"]["ConvTranspose_0"]["kernel"][:, :, 16:] = 0
    tables = {
        "intensities": np.linspace(0, 1, 14, dtype="f4")[None, None],
        "curves": np.ones((2, 1, 14), "f4"),
        "grains": np.ones((2, 4, 4, 1), "f4"),
        "bounds": np.full((2, 2, 1), [[-1e6], [1e6]], "f4"),
        "clipped": np.zeros((1, 2), "f4"),
        "rows": np.ones(1, "i4"),
    }
    arguments = {"depth": 3, "width": 4, "sigmoid": False}
    export = Export("dncnn", arguments, TILES, drawn(DnCNN(3, 4), image), {"g1": g1, "tables": tables})
    with mock.patch.object(np, "savez", np.savez_compressed):
        model_folder.save(Path("paper_model"), model_folder.StoredModel("gan2gan", scaling, export))


grey, rgb = noisy_scene(0), noisy_scene(1, colours=3)
save_all(Path("images"), {"grey.png": grey, "rgb.png": rgb, "rgb_clean.png": scene(1, colours=3)})
pair = {"noisy": "images/rgb.png", "clean": "images/rgb_clean.png"}
finished = train("gan2gan_tiny", "finished_run", noisy="images/grey.png")
train("gan2gan_tiny", "unfinished_gan2gan_run", ("round_1", 20), noisy="images/grey.png")
train("msfn_tiny", "unfinished_msfn_run", ("msfn", 50), **pair)
with tempfile.TemporaryDirectory() as scratch:
    shutil.copytree(train("gan2gan_tiny", f"{scratch}/a", noisy="images/rgb.png").model("round_2"), "rgb_model")
    shutil.copytree(train("msfn_tiny", f"{scratch}/b", **pair).model("msfn"), "msfn_model")
narrow_paper_model(dj.load(finished).scaling)

outputs = {}
for name, image in {
    "finished_run": grey,
    "unfinished_gan2gan_run": grey,
    "paper_model": grey,
    "rgb_model": rgb,
    "msfn_model": rgb,
    "unfinished_msfn_run": rgb,
}.items():
    model = dj.load(name)
    outputs[name] = model(image)[::2, ::2]
    if model.method == "gan2gan":
        outputs[f"{name}_add_noise"] = model.add_noise(scene(0, (48, 48), model.scaling.colours))
np.savez_compressed("outputs.npz", **outputs)
