"""A stage's resumable state, saved with Orbax."""

import logging
import shutil
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from denoise_jax.checksum import checksum
from denoise_jax.run_folder import saved_steps
from denoise_jax.stage import Tree

log = logging.getLogger(__name__)

KEPT = 2  # The older one is there in case the newest is damaged.


def _named_arrays(state: Tree) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(jax.device_get(state))
    return {jax.tree_util.keystr(path, simple=True, separator="-"): np.asarray(leaf) for path, leaf in leaves}


def _seal(arrays: dict[str, np.ndarray]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(checksum(arrays)), np.uint8)


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other host: each holds the whole state, and only the lead saves it."""
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def save(folder: Path, step: int, state: Tree) -> None:
    arrays = _named_arrays(state)
    with _checkpointer() as checkpointer:
        checkpointer.save(folder.absolute() / str(step), {"state": arrays, "checksum": _seal(arrays)}, force=True)
    # Any later step is a damaged one that a resumed run went back from.
    kept = [str(number) for number in saved_steps(folder) if number <= step][-KEPT:]
    for path in folder.iterdir():
        if path.is_dir() and path.name not in kept:
            shutil.rmtree(path)


def restore(folder: Path, fresh: Tree) -> tuple[int, Tree]:
    """The newest intact checkpoint's step and state; step 0 and `fresh` if there is none."""
    expected = _named_arrays(fresh)
    for step in reversed(saved_steps(folder)):
        try:
            with _checkpointer() as checkpointer:
                stored = checkpointer.restore(folder.absolute() / str(step))
            arrays = {name: np.asarray(stored["state"][name]).reshape(like.shape) for name, like in expected.items()}
            if not np.array_equal(_seal(arrays), stored["checksum"]):
                raise ValueError("its checksum does not match")
        except Exception as error:  # Damage surfaces as any of several libraries' exceptions.
            log.warning("Checkpoint %s is damaged (%.80s); going back to the one before.", folder / str(step), error)
            continue
        return step, jax.tree.unflatten(jax.tree.structure(fresh), list(arrays.values()))
    return 0, fresh
