"""Scoring a stage's model on `data.validation` while it trains."""

from ml_collections import ConfigDict

from denoise_jax import progress
from denoise_jax.errors import UserError
from denoise_jax.evaluation.scoring import evaluate
from denoise_jax.feed import examples, sources
from denoise_jax.inference.model import Model
from denoise_jax.methods.export import StoredModel

PSNR, SSIM = "validation_psnr", "validation_ssim"
SEED = 2**32  # Not the run's, so that runs of different seeds are scored on the same noise.


class Validation:
    """Clean images without partners get one noisy copy each, of `data.noise`."""

    def __init__(self, config: ConfigDict, colours: int) -> None:
        noisy, clean = sources.open_pairs(config.data.validation, "test")
        if not clean:
            raise UserError(f"data.validation ({config.data.validation}) holds no clean images. Give pairs, or those.")
        self._pairs = sources.match(noisy, clean) if noisy else examples.synthetic_pairs(clean, config.data.noise, SEED)
        if examples.common_colours([examples.Example(own) for own, _ in sources.plane_pairs(self._pairs)]) != colours:
            raise UserError(
                "Of data.validation and the training images, one is grey and the other RGB. Make them alike."
            )

    def score(self, model: StoredModel) -> dict[str, float]:
        with progress.watched(progress.Observer()):
            scores = evaluate(Model(model, is_quiet=True), self._pairs)
        return {key: value for key, value in ((PSNR, scores["psnr"]), (SSIM, scores["ssim"])) if value is not None}
