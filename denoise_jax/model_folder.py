"""An exported model on disk: `model.json` says how to build and apply it, and `weights.npz` holds its arrays."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from denoise_jax.atomic import atomic_path, write_json
from denoise_jax.checksum import checksum
from denoise_jax.errors import UserError
from denoise_jax.scaling import Scaling
from denoise_jax.stage import Export
from denoise_jax.tiling import TilePolicy

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "weights.npz"

Packed = dict[str, Any]  # The "description" and the "arrays", in a form that hosts can send each other.


@dataclass(frozen=True)
class StoredModel:
    method: str
    scaling: Scaling
    export: Export


def holds_model(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def check_version(stored: dict[str, Any], path: Path) -> None:
    if stored.get("format") != FORMAT_VERSION:
        raise UserError(
            f"{path} has format {stored.get('format')}, and this denoise-jax reads {FORMAT_VERSION}. Upgrade it."
        )


def named_arrays(export: Export) -> dict[str, Any]:
    leaves = flatten_dict({"variables": export.variables, "extras": export.extras}, sep="/")
    return {name: np.asarray(leaf) for name, leaf in leaves.items()}


def save(folder: Path, model: StoredModel) -> None:
    export = model.export
    arrays = named_arrays(export)
    description = {
        "format": FORMAT_VERSION,
        "method": model.method,
        "network": export.network,
        "arguments": export.arguments,
        "tiles": asdict(export.tiles),
        "scaling": asdict(model.scaling),
    }
    with atomic_path(folder / WEIGHTS) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    # Written last: a model exists once its description does.
    write_json(
        folder / DESCRIPTION, {**description, "checksum": checksum(arrays, json.dumps(description, sort_keys=True))}
    )


def load(folder: Path) -> StoredModel:
    return unpack(read(folder))


def read(folder: Path) -> Packed:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        check_version(description, folder)
        with np.load(folder / WEIGHTS, allow_pickle=False) as stored:
            arrays = dict(stored)
        if description.pop("checksum") != checksum(arrays, json.dumps(description, sort_keys=True)):
            raise ValueError("its checksum does not match")
    except UserError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and json each report damage their own way.
        raise UserError(
            f"The model in {folder} is damaged ({error}). Restore it from a copy, or delete that folder and repeat the "
            "training command to export it again."
        ) from error
    return {"description": description, "arrays": arrays}


def unpack(packed: Packed) -> StoredModel:
    description, tree = packed["description"], unflatten_dict(packed["arrays"], sep="/")
    arguments = {k: tuple(v) if isinstance(v, list) else v for k, v in description["arguments"].items()}
    tiles = TilePolicy(**description["tiles"])
    export = Export(description["network"], arguments, tiles, tree["variables"], tree.get("extras", {}))
    return StoredModel(description["method"], Scaling.from_json(description["scaling"]), export)
