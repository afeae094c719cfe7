"""The panel's jobs. They run in another thread, and touch nothing of the viewer."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import denoise_jax as dj
from denoise_jax.cli import compile_cache
from denoise_jax.methods.assessment import SPOTS
from denoise_jax.napari.layers import Selection, residual_of

PRETRAINED = "pretrained"
UNJUDGED = "This model has no verdict. Look for outlines in the residual layer."


@dataclass(frozen=True)
class Outcome:
    selection: Selection
    result: np.ndarray
    residual: np.ndarray
    note: str  # What made it.
    model: str
    verdict: str


@cache
def prepare() -> None:
    """These work only before JAX has started."""
    compile_cache.enable()
    compile_cache.hasten()
    from denoise_jax.nn.cores import split_cpu

    split_cpu()


def verdict_of(model: str) -> str:
    """Refuses what is not a model."""
    prepare()
    dj.load(model)
    return _verdict(model)


def _verdict(model: str) -> str:
    if not (judged := dj.Run(model).read_assessment()):
        return UNJUDGED
    spots = [f"{reading}." for reading in judged.readings if reading.topic == SPOTS]
    return "\n\n".join([f"Verdict: {judged.verdict}. {judged.reason}", *spots[:1]])


def apply(selection: Selection, model: str, observer: dj.Observer, cancel: dj.CancelToken) -> Outcome:
    prepare()
    loaded = dj.load(model)
    result = np.asarray(loaded(selection.pixels, selection.axes, observer=observer, cancel=cancel))
    return Outcome(selection, result, residual_of(selection, result), loaded.note([]), model, _verdict(model))


def learn(selection: Selection, config: str, workdir: Path, observer: dj.Observer, cancel: dj.CancelToken) -> Outcome:
    prepare()
    result = np.asarray(dj.denoise(selection.pixels, config, workdir, selection.axes, observer=observer, cancel=cancel))
    note = dj.load(workdir).note([])
    return Outcome(selection, result, residual_of(selection, result), note, str(workdir), _verdict(str(workdir)))
