"""A stage's resumable state, saved with Orbax as Flax's nested dicts.

Each step's folder is a plain Orbax checkpoint. `CheckpointManager` is not used: it would nest that in a subfolder, take
the model beside it for an item to restore, and prune by age where a damaged newer step must go first.
"""

import logging
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import serialization

from denoise_jax.errors import UserError
from denoise_jax.store import migrations
from denoise_jax.store.checksum import checksum
from denoise_jax.store.runs import saved_steps

log = logging.getLogger(__name__)

KEPT = 2  # The older one is there in case the newest is damaged.


def _name(path: jax.tree_util.KeyPath) -> str:
    """The same for a dataclass or tuple as for the nested dicts that Flax makes of it."""
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _named_arrays(state: Any) -> dict[str, np.ndarray]:
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(state)}


def _seal(arrays: dict[str, np.ndarray]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(checksum(arrays)), np.uint8)


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other host: each holds the whole state, and only the lead saves it."""
    own = ocp.multihost.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def save(folder: Path, step: int, state: Any) -> None:
    tree = serialization.to_state_dict(jax.tree.map(np.asarray, state))
    stored = {"format": migrations.CHECKPOINT.current, "state": tree, "checksum": _seal(_named_arrays(tree))}
    with _checkpointer() as checkpointer:
        checkpointer.save(folder.absolute() / str(step), stored, force=True)
    # Any later step is a damaged one that a resumed run went back from.
    kept = [str(number) for number in saved_steps(folder) if number <= step][-KEPT:]
    for path in folder.iterdir():
        if path.is_dir() and path.name not in kept:
            shutil.rmtree(path)


def _read(path: Path) -> dict[str, np.ndarray]:
    with _checkpointer() as checkpointer:
        stored = checkpointer.restore(path.absolute())
    arrays = _named_arrays(stored["state"])
    if not np.array_equal(_seal(arrays), stored["checksum"]):
        raise ValueError("its checksum does not match")
    # Format 1 did not state its number.
    return migrations.CHECKPOINT.upgrade({"format": int(stored.get("format", 1)), "arrays": arrays}, path)["arrays"]


def restore[State](folder: Path, fresh: State) -> tuple[int, State]:
    """The newest intact checkpoint's step and state; step 0 and `fresh` if there is none."""
    for step in reversed(saved_steps(folder)):
        try:
            arrays = _read(folder / str(step))
        except UserError:
            raise
        except Exception as error:  # Damage surfaces as any of several libraries' exceptions.
            log.warning("Checkpoint %s is damaged (%.80s); going back to the one before.", folder / str(step), error)
            continue
        return step, _fill(fresh, arrays, folder / str(step))
    return 0, fresh


def _fill[State](like: State, arrays: dict[str, np.ndarray], path: Path) -> State:
    """A state of the structure of `like`, from its arrays by name."""

    def stored(at: jax.tree_util.KeyPath, leaf: Any) -> np.ndarray:
        if (array := arrays.get(_name(at))) is None or array.shape != np.shape(leaf):
            raise UserError(
                f"{path} does not fit the state that is trained now: {_name(at)} is missing or has another shape. "
                "If a network has changed, choose another --workdir."
            )
        return array

    return jax.tree.map_with_path(stored, like)
