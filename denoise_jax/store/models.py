"""An exported model on disk: `model.json` says how to build and apply it, and `weights.npz` holds its arrays."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from denoise_jax.atomic import atomic_path, write_json
from denoise_jax.errors import UserError
from denoise_jax.images.scaling import SCALINGS
from denoise_jax.installation import version
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.nn.networks import hashable
from denoise_jax.nn.tiling import TilePolicy
from denoise_jax.store import migrations
from denoise_jax.store.checksum import checksum

DESCRIPTION = "model.json"
WEIGHTS = "weights.npz"

Packed = dict[str, Any]  # The description with the "arrays": a form that hosts can send each other.


def holds_model(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def named_arrays(export: Export) -> dict[str, Any]:
    leaves = flatten_dict({"variables": export.variables, "extras": export.extras}, sep="/")
    return {name: np.asarray(leaf) for name, leaf in leaves.items()}


def save(folder: Path, model: StoredModel) -> None:
    export = model.export
    arrays = named_arrays(export)
    description = {
        "format": migrations.MODEL.current,
        "version": version(),
        "method": model.method,
        "network": export.network_name,
        "arguments": export.arguments,
        "tiles": asdict(export.tiles),
        "scaling": model.scaling.to_json(),
        "settings": export.settings,
    }
    with atomic_path(folder / WEIGHTS) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    # Written last: a model exists once its description does.
    write_json(
        folder / DESCRIPTION, {**description, "checksum": checksum(arrays, json.dumps(description, sort_keys=True))}
    )


def load(folder: Path) -> StoredModel:
    return replace(unpack(read(folder)), folder=folder)


def read(folder: Path) -> Packed:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        migrations.MODEL.check(description.get("format"), folder)
        with np.load(folder / WEIGHTS, allow_pickle=False) as stored:
            arrays = dict(stored)
        if (stated := description.pop("checksum")) != checksum(arrays, json.dumps(description, sort_keys=True)):
            raise ValueError("its checksum does not match")
    except UserError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and json each report damage their own way.
        raise UserError(
            f"The model in {folder} is damaged ({error}). Restore it from a copy, or delete that folder and repeat the "
            "training command to export it again."
        ) from error
    return migrations.MODEL.upgrade({**description, "checksum": stated, "arrays": arrays}, folder)


def unpack(packed: Packed) -> StoredModel:
    tree, scaling = unflatten_dict(packed["arrays"], sep="/"), dict(packed["scaling"])
    arguments = {name: hashable(value) for name, value in packed["arguments"].items()}
    tiles = TilePolicy(**packed["tiles"])
    export = Export(packed["network"], arguments, tiles, tree["variables"], tree.get("extras", {}), packed["settings"])
    return StoredModel(
        packed["method"], SCALINGS[scaling.pop("kind")].from_fields(**scaling), export, packed["checksum"]
    )
