"""Tiles and planes on several devices."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from pictures import noisy_scene

import denoise_jax as dj
from denoise_jax.nn import workers

SCRIPT = """
import jax, numpy as np, denoise_jax as dj
from denoise_jax.nn import workers
jax.config.update("jax_num_cpu_devices", 3)
model, apply, used = dj.load(sys.argv[1]), workers.apply_network, set()

def watched(*arguments):
    result = apply(*arguments)
    used.update(result.devices())
    return result

workers.apply_network = watched
rng = np.random.default_rng(0)
for shape in ((6, 40, 40), (40, 2000)):  # Small planes, and the tiles of a large one.
    used.clear()
    noisy = rng.normal(125, 15, shape).astype("uint8")
    first = model(noisy)
    assert len(used) == 3, used
    np.testing.assert_array_equal(model(noisy), first)
"""


def test_every_local_device_is_used():
    model = Path(__file__).parents[1] / "released/paper_model"
    done = subprocess.run([sys.executable, "-c", "import sys" + SCRIPT, model], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_small_planes_run_in_batches_and_get_the_results_that_they_would_alone(monkeypatch):
    sizes, apply = [], workers.apply_network
    monkeypatch.setattr(workers, "apply_network", lambda *given: sizes.append(len(given[2])) or apply(*given))
    model, planes = dj.load("pretrained"), [noisy_scene(seed, (30, 32)).astype("float32") for seed in range(40)]
    together = model(planes)
    assert sizes == [16] * 3
    for at in (0, 21, 39):
        np.testing.assert_array_equal(model(planes[at]), together[at])
