import logging
import os

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "1")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Tiny networks take longer to compile than to run.

import jax
import pytest
from hypothesis import settings
from pictures import noisy_scene, save_all, scene

import denoise_jax as dj
from denoise_jax.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Many tests train the same tiny networks, and compiling is most of what that costs."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled"
    folder = os.environ.get("DENOISE_JAX_TEST_CACHE", shared)  # Name one to keep it between runs of the tests.
    # With a size limit, JAX locks the cache, which processes share.
    options = {"compilation_cache_dir": str(folder), "compilation_cache_max_size": 2**31}
    for name, value in {**options, "persistent_cache_min_compile_time_secs": 0.2}.items():
        os.environ[f"JAX_{name.upper()}"] = str(value)
        jax.config.update(f"jax_{name}", value)


@pytest.fixture(autouse=True)
def library_logging():
    """The command sends the packages' messages to its own standard error, which a later test no longer has."""
    yield
    for package in ("denoise_jax", "gan2gan_jax", "msfn_jax"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)


@pytest.fixture
def command(capsys):
    """Run the command line, and return its exit status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(command):
    """Run a command that must fail with a short message, and return the message."""

    def run(*arguments):
        status, _, errors = command(*arguments)
        assert status != 0
        assert "Traceback" not in errors
        assert errors.splitlines()[-1].startswith("denoise-jax: ")
        return errors.splitlines()[-1]

    return run


@pytest.fixture(scope="session")
def grey_folder(tmp_path_factory):
    return save_all(tmp_path_factory.mktemp("grey"), {f"{seed}.png": noisy_scene(seed) for seed in range(3)})


@pytest.fixture(scope="session")
def blind_config(grey_folder):
    def make():
        config = dj.get_config("gan2gan_tiny")
        config.data.noisy = str(grey_folder)
        return config

    return make


@pytest.fixture(scope="session")
def blind_run(blind_config, tmp_path_factory):
    return dj.train(blind_config(), tmp_path_factory.mktemp("blind"))


@pytest.fixture(scope="session")
def grey_model(blind_run):
    return dj.load(blind_run)


@pytest.fixture(scope="session")
def colour_pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    save_all(folder / "noisy", {f"{seed}.png": noisy_scene(seed, colours=3) for seed in range(3)})
    save_all(folder / "clean", {f"{seed}.png": scene(seed, colours=3) for seed in range(3)})
    return folder


@pytest.fixture(scope="session")
def paired_config(colour_pairs):
    def make():
        config = dj.get_config("msfn_tiny")
        config.data.noisy, config.data.clean = str(colour_pairs / "noisy"), str(colour_pairs / "clean")
        return config

    return make


@pytest.fixture(scope="session")
def paired_run(paired_config, tmp_path_factory):
    return dj.train(paired_config(), tmp_path_factory.mktemp("paired"))


@pytest.fixture(scope="session")
def colour_model(paired_run):
    return dj.load(paired_run)
