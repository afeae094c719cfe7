"""The public functions. What applying a model does not need is imported late, so that it starts soon.

Each tells `observer` of its progress, and raises `Cancelled` soon after `cancel.cancel()` is called from any thread.
"""

import logging
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from denoise_jax import pipeline, remote
from denoise_jax.feed import sources
from denoise_jax.images.arrays import open_array
from denoise_jax.images.files import open_file
from denoise_jax.images.image import Image
from denoise_jax.inference.arrays import ArrayJob
from denoise_jax.inference.model import Model
from denoise_jax.methods.assessment import DOUBTFUL
from denoise_jax.progress import CancelToken, Observer, watched
from denoise_jax.saved_config import get_config
from denoise_jax.store.runs import Run

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
KEEP_REPORT = " The report is kept only if you give a workdir."


def _resolve(config: ConfigDict | str) -> ConfigDict:
    return get_config(config) if isinstance(config, str) else config


def train(
    config: ConfigDict | str, workdir: PathLike, *, observer: Observer | None = None, cancel: CancelToken | None = None
) -> Run:
    """Train under a config or a preset's name. A `workdir` that holds part of the same run is resumed, or extended."""
    from denoise_jax.training import run

    with watched(observer, cancel):
        return run.train(_resolve(config), workdir, may_extend=True)


def denoise(
    noisy: Any,
    config: ConfigDict | str = "gan2gan",
    workdir: PathLike | None = None,
    axes: str | None = None,
    *,
    dtype: str = "auto",
    observer: Observer | None = None,
    cancel: CancelToken | None = None,
) -> Any:
    """Learn from an array, or a list of arrays, and return it denoised in the same shape.

    The model and the report are kept only if `workdir` is given. `axes` and `dtype` are as for calling a model.
    """

    def warn_if_doubtful(run: Run) -> None:
        if (assessment := run.read_assessment()) and assessment.verdict == DOUBTFUL:
            log.warning("The result is doubtful. %s%s", assessment.reason, "" if workdir else KEEP_REPORT)

    with watched(observer, cancel), tempfile.TemporaryDirectory() as scratch:
        job = ArrayJob(noisy, axes, dtype)
        return pipeline.learn_and_apply(job, _resolve(config), Path(workdir or scratch), warn_if_doubtful)


def evaluate(
    model: Model,
    pairs: Iterable[tuple[Any, Any]],
    *,
    observer: Observer | None = None,
    cancel: CancelToken | None = None,
) -> dict[str, Any]:
    """Denoise and score (noisy, clean) pairs of arrays or paths: "psnr", "ssim", "images" and "protocol"."""
    from denoise_jax.evaluation import scoring

    def opened(given: Any, name: str) -> Sequence[Image]:
        return (
            open_file(remote.local(given)).images
            if isinstance(given, str | os.PathLike)
            else [open_array(given, name=name)]
        )

    noisy: sources.Source = []
    clean: sources.Source = []
    for at, (image, reference) in enumerate(pairs):
        noisy.append((str(at), opened(image, f"noisy {at}")))
        clean.append((str(at), opened(reference, f"clean {at}")))
    with watched(observer, cancel):
        return scoring.evaluate(model, sources.match(noisy, clean))
