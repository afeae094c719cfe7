import pytest

import denoise_jax as dj
from denoise_jax.store.runs import Run
from denoise_jax.training import loop


def test_a_non_finite_loss_stops_the_run_with_a_diagnosis(paired_config, tmp_path):
    config = paired_config()
    config.train.update(optimizer="adam", learning_rate=1e30)
    with pytest.raises(loop.Diverged, match=r"loss.* at step \d+ of msfn.*learning rate"):
        dj.train(config, tmp_path)
    assert not Run(tmp_path).is_finished("msfn")
