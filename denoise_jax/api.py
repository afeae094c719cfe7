"""The public functions. What applying a model does not need is imported late, so that it starts soon."""

import logging
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from denoise_jax import model_folder
from denoise_jax.config import get_config
from denoise_jax.images.arrays import ArrayImage
from denoise_jax.images.files import open_image
from denoise_jax.images.pages import PagedImage
from denoise_jax.predictor import Model
from denoise_jax.run_folder import Run, find_model

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
KEEP_REPORT = " The report is kept only if you give a workdir."


def train(config: ConfigDict | str, workdir: PathLike) -> Run:
    """Train under a config or a preset's name. A `workdir` that holds part of the same run is resumed."""
    from denoise_jax import training

    return training.train(get_config(config) if isinstance(config, str) else config, Path(workdir))


def load(run: PathLike, stage: str | None = None) -> Model:
    """A run's final denoiser, or the one that an earlier stage such as "round_1" left."""
    return Model(model_folder.load(find_model(run, stage)))


def denoise(
    noisy: Any, config: ConfigDict | str = "gan2gan", workdir: PathLike | None = None, axes: str | None = None
) -> Any:
    """Learn from an array, or a list of arrays, and return it denoised in the same shape and type.

    The model and the report are kept only if `workdir` is given. `axes` is as for calling a model.
    """
    from denoise_jax import training
    from denoise_jax.feed import sources

    arrays = noisy if isinstance(noisy, list | tuple) else [noisy]
    images: sources.Keyed = [(str(at), ArrayImage(array, axes, f"array {at}")) for at, array in enumerate(arrays)]
    with tempfile.TemporaryDirectory() as scratch:
        run = training.train(
            get_config(config) if isinstance(config, str) else config, Path(workdir or scratch), images
        )
        run.require_success()
        if (assessment := run.assessment()).get("verdict") == "doubtful":
            log.warning("The result is doubtful. %s%s", assessment["reason"], "" if workdir else KEEP_REPORT)
        return load(run)(noisy, axes)


def evaluate(model: Model, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Denoise and score (noisy, clean) pairs of arrays or paths: "psnr", "ssim", "images" and "protocol"."""
    from denoise_jax import evaluation
    from denoise_jax.feed import sources

    def opened(image: Any, name: str) -> PagedImage:
        return open_image(Path(image)) if isinstance(image, str | os.PathLike) else ArrayImage(image, name=name)

    noisy: sources.Keyed = []
    clean: sources.Keyed = []
    for at, (image, reference) in enumerate(pairs):
        noisy.append((str(at), opened(image, f"noisy {at}")))
        clean.append((str(at), opened(reference, f"clean {at}")))
    return evaluation.evaluate(model, sources.match(noisy, clean))
