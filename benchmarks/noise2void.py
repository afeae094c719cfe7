"""CAREamics' Noise2Void with its default network and optimiser, for a fixed time. quality.py runs this under another
Python, so it imports nothing of denoise-jax.

usage: noise2void.py TRAIN.npz NOISY.npz RESULTS.npz SECONDS SEED YX|ZYX
"""

import sys
import tempfile

import numpy as np
from careamics import CAREamist
from careamics.config.factories.n2v_factory import create_advanced_n2v_config


def main(train: str, noisy: str, results: str, seconds: str, seed: str, axes: str) -> None:
    pictures, wanted = list(np.load(train).values()), list(np.load(noisy).values())
    is_colour = pictures[0].ndim > len(axes)
    config = create_advanced_n2v_config(
        "benchmark",
        "array",
        axes + "C" * is_colour,
        patch_size=(8, 64, 64)[-len(axes) :],
        batch_size=2 if "Z" in axes else 16,
        num_epochs=10**6,
        n_channels=3 if is_colour else None,
        num_workers=0,
        trainer_params={"max_time": {"seconds": float(seconds)}},
        seed=int(seed) + 1,  # It must be positive.
    )
    with tempfile.TemporaryDirectory() as folder:
        careamist = CAREamist(config, work_dir=folder, enable_progress_bar=False)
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
