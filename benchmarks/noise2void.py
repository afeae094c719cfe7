"""CAREamics' Noise2Void for a fixed time. quality.py runs this under another Python, so it imports nothing of ours.

usage: noise2void.py TRAIN.npz NOISY.npz RESULTS.npz SECONDS SEED plain|structured|volume
"""

import sys
import tempfile
import time
from typing import Any

import numpy as np
from careamics import CAREamist
from careamics.config.factories.n2v_factory import create_advanced_n2v_config
from pytorch_lightning import Callback, Trainer

RATE = 4e-3
# The best that a search found for a short time on a CPU with bfloat16 instructions. The callback sets the rate.
SHORT = {
    "patch_size": (32, 32),
    "batch_size": 8,
    "independent_channels": False,
    "lr_scheduler": "StepLR",
    "lr_scheduler_params": {"step_size": 10**6},
    "trainer_params": {"precision": "bf16-mixed", "check_val_every_n_epoch": 10**6, "num_sanity_val_steps": 0},
}
NARROW = {"num_channels_init": 16, "residual": True}
SETTINGS: dict[str, dict[str, Any]] = {
    "volume": {"patch_size": (8, 64, 64), "batch_size": 2},  # Otherwise CAREamics' defaults.
    "plain": {**SHORT, "masked_pixel_percentage": 8, "model_params": NARROW},
    # StructN2V, for correlated noise. With batch norm it scored up to 9 dB less.
    "structured": {
        **SHORT,
        "masked_pixel_percentage": 0.5,
        "struct_n2v_axes": "square",
        "struct_n2v_span": 5,
        "model_params": {**NARROW, "use_batch_norm": False},
    },
}


class FallingRate(Callback):
    """To zero as the time runs out. CAREamics' own schedules count epochs."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._start = seconds, 0.0

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._start = self._start or time.monotonic()
        trainer.optimizers[0].param_groups[0]["lr"] = RATE * max(
            0, 1 - (time.monotonic() - self._start) / self._seconds
        )


def main(train: str, noisy: str, results: str, seconds: str, seed: str, name: str) -> None:
    pictures, wanted, settings = list(np.load(train).values()), list(np.load(noisy).values()), SETTINGS[name]
    axes = "ZYX"[-len(settings["patch_size"]) :]
    is_colour = pictures[0].ndim > len(axes)
    trainer_params = {**settings.get("trainer_params", {}), "max_time": {"seconds": float(seconds)}}
    config = create_advanced_n2v_config(
        "benchmark",
        "array",
        axes + "C" * is_colour,
        num_epochs=10**6,
        n_channels=3 if is_colour else None,
        num_workers=0,
        seed=int(seed) + 1,  # It must be positive.
        **{**settings, "trainer_params": trainer_params},
    )
    with tempfile.TemporaryDirectory() as folder:
        callbacks = [FallingRate(float(seconds))] if "lr_scheduler" in settings else []
        careamist = CAREamist(config, work_dir=folder, callbacks=callbacks, enable_progress_bar=False)
        careamist.train(train_data=pictures)
        print(f"Noise2Void took {careamist.trainer.global_step} steps.")
        last = f"{folder}/last.ckpt"  # Its own newest is from the last whole epoch.
        careamist.trainer.save_checkpoint(last)
        # Its U-Net takes sides that are multiples of 4.
        padded = [
            np.pad(x, [(0, -side % 4) for side in x.shape[: len(axes)]] + [(0, 0)] * is_colour, "reflect")
            for x in wanted
        ]
        outputs, _ = careamist.predict(padded, batch_size=1, checkpoint=last)
    np.savez(
        results,
        *(y.reshape(p.shape)[tuple(map(slice, x.shape))] for x, p, y in zip(wanted, padded, outputs, strict=True)),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
