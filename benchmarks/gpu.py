"""Every GPU measurement, and a short real training of each method, within ten minutes and without TensorFlow."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import sets
from measuring import DENOISE_JAX

STEPS = (sys.executable, Path(__file__).with_name("steps.py"))


def parts(out: Path, is_tiny: bool) -> dict[str, list[tuple[object, ...]]]:
    """Commands by title, the most wanted first."""

    def training(preset: str, effort: float, clean: Path) -> list[tuple[object, ...]]:
        noisy, run = sets.add_noise(clean, clean.with_name(f"{clean.name}_noisy"), "gaussian", 0), out / preset
        settings = (f"--config.effort={effort}", f"--config.data.clean={clean}", "--config.data.noise.level=25")
        return [
            (*DENOISE_JAX, "train", f"--config={preset}", f"--workdir={run}", "--config.precision=bfloat16", *settings),
            (*DENOISE_JAX, "evaluate", noisy, clean, f"--model={run}"),
        ]

    grey, colour = sets.write_samples(out / "grey", is_grey=True), sets.write_samples(out / "colour", is_grey=False)
    size = ("--size=tiny", "--seconds=0.1") if is_tiny else ("--size=gpu", "--seconds=3", "--compile")
    suffix = "_tiny" if is_tiny else ""
    return {
        "GAN2GAN, scored on its training scenes": training(f"gan2gan{suffix}", 0.5, grey),
        "MSFN, scored on its training scenes": training(f"msfn{suffix}", 0.1, colour),
        "Steps": [(*STEPS, "--precision=bfloat16", *size)],
    }


def run_until(deadline: float, command: tuple[object, ...]) -> str:
    child = subprocess.Popen([str(word) for word in command], start_new_session=True)
    try:
        return "failed" if child.wait(max(0, deadline - time.monotonic())) else "done"
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tiny", action="store_true", help="tiny networks, to try the script on a CPU")
    parser.add_argument("--minutes", type=float, default=9.5, help="parts not done by then are stopped, and named")
    options = parser.parse_args()
    deadline, outcomes = time.monotonic() + 60 * options.minutes, {}
    for title, commands in parts(options.out, options.tiny).items():
        print(f"\n## {title}\n", flush=True)
        results = (run_until(deadline, command) for command in commands)
        outcomes[title] = next((result for result in results if result != "done"), "done")
    print("", *(f"{title}: {outcome}" for title, outcome in outcomes.items()), sep="\n")
    sys.exit(any(outcome != "done" for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
