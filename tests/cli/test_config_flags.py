"""Configs behave as with ml_collections' `config_flags`."""

import pytest

import denoise_jax as dj

FILE = """
import denoise_jax as dj

def get_config(width="8"):
    config = dj.get_config("msfn_tiny").unlock()
    config.model.width = int(width)
    {more}
    return config
"""


@pytest.fixture
def resolved(command, monkeypatch, tmp_path):
    """The config that `train` is given for some flags."""
    seen = []

    def stop(config, workdir, may_extend):
        seen.append(config)
        raise dj.UserError("seen")

    def run(*flags):
        assert command("train", "--workdir=run", *flags)[2] == "denoise-jax: seen\n"
        return seen[-1]

    monkeypatch.setattr("denoise_jax.training.run.train", stop)
    monkeypatch.chdir(tmp_path)
    return run


def test_a_config_file_takes_an_argument(resolved, tmp_path):
    (tmp_path / "x.py").write_text(FILE.format(more=""))
    assert [resolved(f"--config=x.py{argument}").model.width for argument in ("", ":32")] == [8, 32]


def test_a_flagfile_may_hold_the_config_and_overrides(resolved, tmp_path):
    (tmp_path / "flags").write_text("# A comment.\n--config=msfn_tiny\n--config.seed=3\n--config.effort=0.5\n")
    config = resolved("--flagfile=flags", "--config.seed", "4")
    assert (config.method, config.seed, config.effort) == ("msfn", 4, 0.5)


@pytest.mark.parametrize(
    ("flags", "widths"),
    [("[0]=10", (10, 256, 512)), ("=4,8", (4, 8)), ("=(4,8)", (4, 8)), ("=4", (4,)), ("=1,2 =3,4 [1]=5", (3, 5))],
)
def test_tuples_are_set_whole_or_by_item(resolved, flags, widths):
    overrides = [f"--config.wgan.critic_widths{flag}" for flag in flags.split()]
    assert resolved(*overrides, "--config=gan2gan_paper").wgan.critic_widths == widths


def test_booleans_need_no_value(resolved):
    config = resolved(
        "--config=msfn", "--noconfig.dual.enabled", "--config.model.remat", "--config.model.cascade=false"
    )
    assert (config.dual.enabled, config.model.remat, config.model.cascade) == (False, True, False)


@pytest.mark.parametrize("flag", ["critic_widths=a,b", "critic_widths=1.5,2", "critic_widths[9]=1", "critic_widths="])
def test_a_value_of_the_wrong_kind_is_refused(refusal, flag):
    message = refusal("train", "--workdir=run", "--config=gan2gan_paper", f"--config.wgan.{flag}")
    assert "wgan.critic_widths takes a value like (128, 256, 512)" in message


def test_a_key_that_nothing_reads_is_refused_by_name(refusal, tmp_path):
    (tmp_path / "x.py").write_text(FILE.format(more="config.train.learning_rte = 0.1"))
    assert "no setting train.learning_rte" in refusal("train", f"--workdir={tmp_path}", f"--config={tmp_path}/x.py")
    config = dj.get_config("msfn_tiny").unlock()
    config.efort = 2
    with pytest.raises(dj.UserError, match="no setting efort"):
        dj.train(config, tmp_path / "run")
