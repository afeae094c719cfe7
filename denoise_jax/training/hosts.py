"""Several processes that train one run. Only one, the lead, touches the run folder: no disk need be shared."""

import math
import os
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from denoise_jax.errors import UserError, first_few

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
SHUTDOWN_SECONDS = 30  # How long a host that has failed alone waits for the others.
SHORT_MESSAGE = 1024

_lead = 0


def join(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Start `jax.distributed`. Without a coordinator, JAX asks Slurm and a TPU VM's metadata server."""
    explicit: dict[str, Any] = {}
    if (coordinator, count, index) != (None, None, None):
        host, _, port = (coordinator or "").rpartition(":")
        if not (host and port.isdigit()) or count is None or index is None or not 0 <= index < count:
            raise UserError("Give --coordinator=HOST:PORT, --hosts=N and --host_id (0 to N - 1) together, or none.")
        explicit = {"cluster_detection_method": "deactivate"}  # Or JAX would probe all the same.
        if host in LOOPBACK:  # JAX's default is to listen on every interface.
            explicit["coordinator_bind_address"] = coordinator
    elif "SLURM_LOCALID" in os.environ and re.fullmatch(r"[^,]+", os.environ.get("CUDA_VISIBLE_DEVICES", "")):
        explicit = {"local_device_ids": [0]}  # With --gpus-per-task=1. JAX would ask for number SLURM_LOCALID.
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(coordinator, count, index, shutdown_timeout_seconds=SHUTDOWN_SECONDS, **explicit)
    except ValueError as error:
        raise UserError(
            f"--distributed found no Slurm step or TPU slice ({error}) Give --coordinator, --hosts and --host_id."
        ) from error


def elect(headway: int) -> None:
    """The host whose disk holds most of the run leads. On a TPU pod, a worker's number can change at a restart."""
    global _lead
    if jax.process_count() > 1:
        _lead = int(multihost_utils.process_allgather(np.uint32(min(headway, 2**32 - 1))).argmax())


def is_lead() -> bool:
    return jax.process_index() == _lead


def highest(number: int) -> int:
    """The largest of the hosts' numbers."""
    return int(multihost_utils.process_allgather(np.int32(number)).max()) if jax.process_count() > 1 else number


def on_lead(action: Callable[[], Any]) -> Any:
    """Run `action` on the lead alone. Every host gets its result, made of dicts, lists and arrays, or its failure."""
    if jax.process_count() == 1:
        return action()
    if not is_lead():
        outcome = _broadcast(None)
        if "error" in outcome:
            raise UserError(outcome["error"])
        return outcome["result"]
    try:
        result = action()
    except Exception as error:
        _broadcast({"error": f"Host {_lead} stopped: {error}"})
        raise
    return _broadcast({"result": result})["result"]


def _broadcast(message: Any) -> Any:
    own = np.frombuffer(serialization.msgpack_serialize(message), np.uint8)
    length = highest(len(own))
    padded = np.zeros(max(SHORT_MESSAGE, 1 << (length - 1).bit_length()), np.uint8)  # Each size is compiled.
    padded[: len(own)] = own
    received = multihost_utils.broadcast_one_to_all(padded, is_source=is_lead())
    return serialization.msgpack_restore(np.asarray(received, np.uint8)[:length].tobytes())


def require_agreement(facts: Any) -> None:
    """Refuse to train unless every host has the lead's `facts`, a pytree of strings and numbers."""
    own = {jax.tree_util.keystr(at, simple=True, separator="."): fact for at, fact in jax.tree.leaves_with_path(facts)}
    lead = on_lead(lambda: own)

    def agree(one: Any, other: Any) -> bool:  # Hosts with different processors round differently.
        are_floats = isinstance(one, float) and isinstance(other, float)
        return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-9) if are_floats else one == other

    differing = [name for name in {**own, **lead} if not agree(own.get(name), lead.get(name))]
    if (host := highest(jax.process_index() if differing else -1)) >= 0:
        where = f"Host {jax.process_index()} differs in {first_few(differing)}" if differing else f"Host {host} differs"
        raise UserError(f"{where} from host {_lead}. Give every host the same command and the same files.")
