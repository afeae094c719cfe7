"""The speed of each training step, beside a PyTorch twin whose loss and gradient must agree with it."""

import argparse
import importlib
import os
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from measuring import apart, provenance, table

from denoise_jax.__main__ import HUGE_PAGES

WORKLOADS = ("denoiser", "wgan", "msfn")
# An L1 loss or a ReLU turns a rounding error beside zero into a whole term of the gradient.
TOLERANCES = {"loss": 1e-4, "gradient": 1e-2}


def _call(module: str, function: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module(module), function)(*arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=("tiny", "cpu", "gpu"), default="cpu")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--seconds", type=float, default=10, help="of timing, for each row")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    parser.add_argument("--bfloat16-peer", action="store_true", help="also time PyTorch in bfloat16")
    parser.add_argument("--wgan-batch", help="default: 8 on a CPU, and the paper's 64 on a GPU")
    options = parser.parse_args()
    # Huge pages as the command has them, and for both sides.
    os.environ |= {"JAX_ENABLE_COMPILATION_CACHE": "false", **HUGE_PAGES}
    side = {"tiny": 64, "cpu": 1024, "gpu": 8192}[options.size]
    device, rate = apart(_call, "jax_steps", "matrix_product_rate", options.precision, side, options.seconds / 4)
    torch = version("torch") if find_spec("torch") else None
    print(
        table([{**provenance(), "devices": device, "torch": torch, "matrix product, GFLOP/s": round(rate)}]), flush=True
    )

    def report(workload: str, name: str, figures: dict[str, Any], flops: float) -> None:
        """Row by row, so that a time limit loses only the last."""
        achieved = flops / figures["ms"] / 1e6
        speed = {"GFLOP/s": round(achieved), "of matrix product, %": round(100 * achieved / rate)} if flops else {}
        print(f"\n{table([{'step': workload, 'framework': name, **figures, **speed}])}", flush=True)

    def twin(case: dict[str, Any], compiles: bool, precision: str = options.precision) -> dict[str, Any]:
        return apart(_call, "torch_steps", "measure", case, precision, compiles, options.seconds)

    changes, cases = {"wgan.batch_size": options.wgan_batch} if options.wgan_batch else {}, {}
    for workload in options.workloads:
        settings = {"precision": options.precision, **(changes if workload == "wgan" else {})}
        figures, case = apart(_call, "jax_steps", "measure", workload, options.size, settings, options.seconds)
        if not torch:
            report(workload, "JAX", figures, 0)
            continue
        eager = twin(case, compiles=False)
        flops, errors = eager.pop("flops"), eager.pop("errors")
        report(workload, "JAX", figures, flops)
        report(workload, "PyTorch", eager | {f"{name} differs by": f"{by:.0e}" for name, by in errors.items()}, flops)
        if not all(errors[name] <= most for name, most in TOLERANCES.items()):
            raise SystemExit(f"The twin of {workload} disagrees with JAX: {errors}")
        if options.bfloat16_peer:
            halved = twin(case, compiles=False, precision="bfloat16")
            report(workload, "PyTorch, bfloat16", {key: halved[key] for key in eager}, flops)
        cases[workload] = case, flops
    for workload, (case, flops) in cases.items() if options.compile else ():  # Last, because it takes minutes.
        report(workload, "torch.compile", twin(case, compiles=True), flops)


if __name__ == "__main__":
    main()
