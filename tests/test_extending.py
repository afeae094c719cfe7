"""The example in docs/extending.md, as it is written there, and the registry under it."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from flax import linen as nn
from pictures import noisy_scene, psnr, save_all, scene

import denoise_jax as dj
from denoise_jax import extend, registry

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def install(folder, pyproject):
    """What pip would leave of the entry points."""
    groups = tomllib.loads(pyproject)["project"]["entry-points"]
    (info := folder / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    lines = [line for group, own in groups.items() for line in (f"[{group}]", *map(" = ".join, own.items()))]
    (info / "entry_points.txt").write_text("\n".join(lines))


def gain(result, seed):
    return psnr(result, scene(seed)) - psnr(noisy_scene(seed), scene(seed))


def test_the_documented_plug_ins_train_and_load_in_new_processes(tmp_path):
    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    module, script = blocks("python")
    (tmp_path / "mine.py").write_text(module)
    save_all(tmp_path, {"noisy/a.png": noisy_scene(0), "noisy/b.png": noisy_scene(1), "clean/a.png": scene(2)})
    python("-c", script)
    with pytest.raises(dj.UserError, match=r"no network 'shallow'.*Install.*dj\.register\('network', 'shallow'"):
        dj.load(tmp_path / "runs/r2r")

    install(tmp_path, *blocks("toml"))
    for line in blocks("sh")[0].replace("\\\n", "").splitlines():
        python("-m", "denoise_jax", *shlex.split(line)[1:])
    assert gain(dj.read_image(tmp_path / "out/b.png"), 1) > 4
    trained = dj.Run(tmp_path / "runs/shallow")
    assert trained.summary()["stages"][0]["parameters"] == (25 * 8 + 8) + (9 * 8 + 1)
    assert trained.metrics()[-1]["primal"] < trained.metrics()[0]["primal"] / 2


class Smoother(nn.Module):
    """With batch norm, and a field that JSON cannot hold."""

    sizes: tuple = (3,)
    activation: object = nn.relu

    @nn.compact
    def __call__(self, images, channel, train=False):
        x = nn.BatchNorm(not train, momentum=0.8, axis_name=extend.DEVICE_AXIS)(nn.Conv(8, self.sizes * 2)(images))
        return images + nn.Conv(1, (3, 3), kernel_init=nn.initializers.zeros)(self.activation(x))


@pytest.fixture
def smoother(monkeypatch):
    for own in (registry.NETWORKS, registry.LOSSES, registry.METHODS):
        monkeypatch.setattr(own, "_members", dict(own._members))
    dj.register("network", "smoother", Smoother)


def test_gan2gan_trains_a_registered_network_under_a_registered_loss(smoother, blind_config, tmp_path):
    shapes = []

    def squared(estimate, target):
        shapes.append(estimate.shape)
        return ((estimate - target) ** 2).mean(axis=(1, 2, 3))

    dj.register("loss", "squared", squared)
    config = blind_config()
    config.denoiser, config.rounds.loss, config.rounds.steps = "smoother(sizes=[5])", "squared", (60,)
    config.rounds.learning_rate = 1e-2
    model = dj.load(dj.train(config, tmp_path), "round_1")
    assert model.network == Smoother((5,)) and shapes
    assert np.abs(model.variables["batch_stats"]["BatchNorm_0"]["mean"]).max() > 0
    assert gain(model(noisy_scene(9)), 9) > 1


def test_a_method_may_have_no_data_set_and_a_stage_of_no_steps(smoother, command, grey_model, tmp_path):
    def defaults():
        config = extend.shared_defaults("still")
        config.start = {"steps": 0, "batch_size": 4, "crop": 16}
        return config

    def plan(config, noisy, initial):
        unused = {"loss": None, "batches": None, "optimizer": optax.sgd(0.1)}
        stage = extend.denoiser_stage("start", config, network=Smoother(), scaling=grey_model.scaling, **unused)
        judged = extend.Assessment(
            "untouched", "Nothing was learned.", "start", [extend.Reading("Effort", "none")], {"own": 7}
        )
        return extend.Plan([stage], assess=lambda results: judged)

    dj.register("method", "still", extend.Method(defaults, plan))
    run = dj.train(defaults(), tmp_path)
    np.testing.assert_array_equal(dj.load(run)(noisy_scene(0)), noisy_scene(0))
    assert run.assessment()["own"] == 7
    for shown in (command("inspect", tmp_path)[1], run._repr_html_(), run.report.read_text()):
        assert "Verdict: untouched. Nothing was learned." in shown and re.search("Effort.{2,9}none", shown)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: dj.register("network", "msfn", Smoother), "has a network called 'msfn' already"),
        (lambda: dj.register("optimiser", "x", None), "method, network, loss"),
        (lambda: extend.build_network("smoother(size=3)", "auto"), "size"),
        (lambda: extend.build_network("smoother(", "auto"), "KEY=VALUE"),
        (lambda: extend.Export.of(Smoother(activation=jax.nn.gelu), {}), "activation cannot be stored"),
        (lambda: extend.Export.of(type("Other", (Smoother,), {})(), {}), "dj.register"),
    ],
)
def test_a_mistake_in_a_plug_in_is_named(smoother, mistake, cause):
    with pytest.raises(dj.UserError, match=cause):
        mistake()
