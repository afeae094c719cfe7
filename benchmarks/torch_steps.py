"""Checking and timing the PyTorch twin on a case from jax_steps.py."""

import time
from collections.abc import Callable
from typing import Any

import torch
import torch_twin
from measuring import milliseconds, peak_gibibytes
from torch.utils.flop_counter import FlopCounterMode


def _load(case: dict[str, Any]) -> tuple[str, torch_twin.Tree, torch_twin.Tree]:
    device = "cuda" if case["backend"] == "gpu" else "cpu"
    batch = {name: torch.tensor(values, device=device) for name, values in case["batch"].items()}
    return device, torch_twin.from_flax(case["params"], device), batch


def disagreement(case: dict[str, Any]) -> dict[str, float]:
    """Relative differences from JAX's loss and gradient, for the same weights and batch at full precision."""
    device, params, batch = _load({**case, "params": case["checked"][0], "batch": case["checked"][1]})
    loss = torch_twin.LOSSES[case["workload"]](params, batch, case["settings"])
    own = torch.autograd.grad(loss, list(torch_twin.leaves(params)))
    theirs = torch_twin.leaves(torch_twin.from_flax(case["gradients"], device))
    ours, expected = (torch.cat([x.detach().flatten() for x in side]) for side in (own, theirs))
    return {"loss": abs(loss.item() / case["loss"] - 1), "gradient": float((ours - expected).norm() / expected.norm())}


def measure(case: dict[str, Any], precision: str, compiles: bool, seconds: float) -> dict[str, Any]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # As in the product. PyTorch's matrix products are so already.
    device, params, batch = _load(case)

    def wrap(forward: Callable[..., Any]) -> Callable[..., Any]:
        cast = torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16")(forward)
        return torch.compile(cast) if compiles else cast

    step = torch_twin.make_step(case["workload"], params, batch, case["settings"], wrap)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    start = time.perf_counter()
    step()
    wait()
    first, each = time.perf_counter() - start, milliseconds({"step": step}, wait, seconds)["step"]
    peak = torch.cuda.max_memory_allocated() / 2**30 if device == "cuda" else peak_gibibytes()
    figures: dict[str, Any] = {"ms": each, "first step, s": first, "peak GiB": peak}
    if compiles:  # The eager row has counted and checked the same step.
        return figures
    with FlopCounterMode(display=False) as counter:
        torch_twin.make_step(case["workload"], params, batch, case["settings"], lambda forward: forward)()
    return {**figures, "flops": counter.get_total_flops(), "errors": disagreement(case)}
