"""Two real processes on loopback, against one."""

import socket

import jax
import numpy as np
import pytest
from jobs import finish, launch, start, wait_until
from pictures import noisy_scene, psnr, save_all

import denoise_jax as dj
from denoise_jax.cli import compile_cache, verbs
from denoise_jax.training import hosts
from msfn_jax import recipe


def loopback():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return "--distributed", f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--hosts=2"


def start_two(configs, workdir):
    """Host 1 is given a run folder of its own, as on machines that share no disk."""
    flags = loopback()
    return [start(config, workdir / str(host), *flags, f"--host_id={host}") for host, config in enumerate(configs)]


def assert_alike(run, alone, noisy):
    assert run.summary()["devices"].endswith("in 2 processes")
    assert dj.load(run).scaling == dj.load(alone).scaling
    first, expected = ({**one.metrics()[0], "stage": 0, "seconds": 0} for one in (run, alone))
    assert first == pytest.approx(expected, rel=1e-3, abs=1e-5)
    for stage in alone.stages:  # Rounding differences grow, but stay far below the noise's 25 dB.
        assert psnr(dj.load(run, stage)(noisy), dj.load(alone, stage)(noisy)) > 38


def test_two_hosts_go_through_gan2gans_stages(blind_config, blind_run, tmp_path):
    lead, other = (finish(job) for job in start_two([blind_config()] * 2, tmp_path))
    assert "round_2" in lead[1] and "Verdict" in lead[0]
    assert "round_2" not in other[1] and "Verdict" not in other[0] and not (tmp_path / "1").exists()
    run = dj.Run(tmp_path / "0")
    assert run.record()["noise_model"] == blind_run.record()["noise_model"]
    assert_alike(run, blind_run, noisy_scene(9))


def test_two_hosts_train_msfn_on_tf_data_and_both_stop_when_one_is_told_to(paired_config, paired_run, tmp_path):
    config, run = paired_config(), dj.Run(tmp_path / "0")
    config.data.feeder = "tfdata"
    jobs = start_two([config] * 2, tmp_path)
    try:
        wait_until(run.metrics, jobs[0])
    finally:
        jobs[1].terminate()
    lead, _ = (finish(job, 143) for job in jobs)
    assert "Saved msfn" in lead[1]
    # After a restart, the worker whose disk has the run may have another number.
    run = dj.Run(run.path.rename(tmp_path / "1"))
    _, lead = (finish(job) for job in start_two([config] * 2, tmp_path))
    assert "Resuming msfn" in lead[1] and not (tmp_path / "0").exists()
    assert_alike(run, paired_run, noisy_scene(9, colours=3))


def test_hosts_with_different_files_refuse_to_train(blind_config, tmp_path):
    other = blind_config()
    other.data.noisy = str(save_all(tmp_path / "other", {f"{seed}.png": noisy_scene(seed + 1) for seed in range(3)}))
    lead, follower = (finish(job, 1)[1] for job in start_two([blind_config(), other], tmp_path))
    assert "Host 1 differs from host 0" in lead and "Host 1 differs in data" in follower
    assert not (tmp_path / "0").exists()


def test_hosts_split_a_batch_of_pairs_and_unpaired_images(paired_config, colour_pairs, monkeypatch):
    config = paired_config()
    config.data.unpaired = str(colour_pairs / "noisy")
    config.data.noisy = ""
    stage = recipe.plan(config, None, None).stages[0]
    whole, shares = next(stage.batches(3)), []
    monkeypatch.setattr("jax.process_count", lambda: 4)
    for host in range(4):
        monkeypatch.setattr("jax.process_index", lambda host=host: host)
        shares.append(next(stage.batches(3)))
    jax.tree.map(lambda own, *parts: np.testing.assert_array_equal(np.concatenate(parts), own), whole, *shares)


def test_jax_looks_for_a_cluster_only_when_asked_to(command, refusal, blind_run, grey_folder, monkeypatch):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda *given, **options: calls.append((given, options)))
    arguments = ("train", "--config=gan2gan_tiny", f"--workdir={blind_run.path}", f"--config.data.noisy={grey_folder}")
    assert command(*arguments)[0] == 0
    assert "Add --distributed" in refusal(*arguments, "--hosts=2")
    assert "together" in refusal(*arguments, "--distributed", "--coordinator=127.0.0.1:1", "--hosts=2", "--host_id=2")
    assert not calls
    hosts.join(None, None, None)
    hosts.join("127.0.0.1:1", 2, 0)
    assert calls[0][0] == (None, None, None) and "cluster_detection_method" not in calls[0][1]
    assert calls[1][1]["cluster_detection_method"] == "deactivate"
    assert calls[1][1]["coordinator_bind_address"] == "127.0.0.1:1"


def test_a_task_that_sees_one_gpu_takes_that_one_and_keeps_no_cache_of_its_own(monkeypatch, request):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda *given, **options: calls.append(options))
    monkeypatch.setattr(compile_cache, "_is_ours", True)
    request.addfinalizer(lambda: jax.config.update("jax_enable_compilation_cache", True))
    monkeypatch.setenv("SLURM_LOCALID", "3")
    for visible in ("3", "0,1,2,3"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        verbs._join(True, None, None, None)
    assert [own.get("local_device_ids") for own in calls] == [[0], None]
    assert not jax.config.jax_enable_compilation_cache


def test_two_hosts_share_a_folder_and_a_large_stack(tmp_path):
    stack = np.stack([noisy_scene(seed) for seed in range(8)])
    singles = {f"{name}.png": noisy_scene(at) for at, name in enumerate("abyz")}
    source, model = save_all(tmp_path / "in", {**singles, "m.tif": stack}), dj.load("pretrained", context=0)
    arguments = ("denoise", source, tmp_path / "out", "--model=pretrained", "--config.context=0", *loopback())
    lead, other = map(finish, [launch(*arguments, f"--host_id={host}") for host in range(2)])
    assert "Wrote 5 result(s)" in lead[0] and "6/6" in lead[1] and "Wrote" not in other[0]
    assert (
        len(list((tmp_path / "out").iterdir())) == 5
        and (tmp_path / "out_report.html").read_text().count("<td>z.png") == 1
    )
    for path in source.iterdir():
        np.testing.assert_array_equal(dj.read_image(tmp_path / "out" / path.name), model(dj.read_image(path)))
