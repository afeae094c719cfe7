"""MSFN's settings. The presets start from these defaults; docs/msfn.md explains each."""

from ml_collections import ConfigDict

from denoise_jax.config import check_context, require, require_positive, shared_defaults
from denoise_jax.errors import UserError
from denoise_jax.registry import LOSSES


def defaults() -> ConfigDict:
    config = shared_defaults("msfn")
    config.data.noise.level = 30.0
    config.context = 0  # In stacks, the planes on each side that it learns to use; -1 chooses.
    config.model = {
        "width": 64,
        "blocks": 3,
        "passes": 2,  # The paper's T.
        "feedback": True,
        "feedback_modules": 1,
        "pca_reduction": 4,
        "residual_scale": 0.4,
        "cascade": True,
        "pyramid": False,
        "projection": 0,  # Its kernel's size; 0 for none.
        "fold": 2,
        "local_attention": True,  # Averages over no more than `train.crop`.
        "remat": False,
    }
    config.dual = {"enabled": True, "blocks": 1, "width": 8}
    config.loss = {"primal_weight": 0.9, "dual_weight": 0.1, "distance": "l1"}
    config.train = {
        "steps": 24_000,
        "batch_size": 4,
        "unpaired_per_batch": 1,  # Of `batch_size`, when there is `data.unpaired`.
        "crop": 48,
        "optimizer": "muon",  # Or "adam".
        "learning_rate": 3e-3,
        "weight_decay": 0.03,  # Muon's.
    }
    return config


def validate(config: ConfigDict) -> None:
    model, data = config.model, config.data
    require(config, "loss.distance", LOSSES.names())
    require(config, "train.optimizer", ("muon", "adam"))
    require_positive(
        config, *(f"model.{key}" for key in ("width", "blocks", "passes", "feedback_modules", "pca_reduction"))
    )
    require_positive(config, "dual.blocks", "dual.width", "train.steps", "train.batch_size", "train.crop")
    if model.feedback_modules > model.blocks:
        raise UserError("model.feedback_modules cannot exceed model.blocks: each one feeds a block.")
    if model.fold not in (1, 2, 4) or config.train.crop % model.fold:
        raise UserError("model.fold must be 1, 2 or 4, and divide train.crop.")
    if model.cascade and model.pyramid and config.train.crop % (4 * model.fold):
        raise UserError("model.pyramid needs a train.crop that is a multiple of 4 x model.fold.")
    if model.projection and not model.projection % 2:
        raise UserError("model.projection is a kernel's size, and must be odd, or 0 for none.")
    check_context(config.context)
    if config.context and (config.train.crop % 4 or data.unpaired):
        raise UserError("context needs a train.crop that is a multiple of 4, and does not go with data.unpaired.")
    if not data.clean:
        raise UserError(
            "MSFN needs clean images (--config.data.clean=FOLDER): on noisy ones alone its only loss is the dual one, "
            "which doing nothing brings to zero. To learn from noisy images alone use GAN2GAN (--config=gan2gan)."
        )
    if not data.unpaired:
        return
    if not config.init_from:
        raise UserError("data.unpaired fine-tunes a model trained on pairs. Name its run with --config.init_from=RUN.")
    if not (config.dual.enabled and config.loss.dual_weight):
        raise UserError("Unpaired images teach only through the dual loss. Set dual.enabled and loss.dual_weight.")
    if not 0 < config.train.unpaired_per_batch < config.train.batch_size:
        raise UserError(
            "train.unpaired_per_batch must be at least 1 and below train.batch_size, to leave room for pairs."
        )
