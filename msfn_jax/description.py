"""What the report says of how an MSFN model was made."""

from denoise_jax.methods.method import Training


def describe(training: Training) -> str:
    config = training.config
    if not config:
        return "The model was trained with clean references. No record of its settings was at hand."
    network = (
        f"an MSFN of {config['model.blocks']} blocks, {config['model.width']} channels wide, with "
        f"{config['model.passes']} passes and {'feedback' if config['model.feedback'] else 'no feedback'}"
    )
    if config["init_from"] or config["denoiser"]:
        network = "continued from an earlier one" if config["init_from"] else f"a network {config['denoiser']}"
    synthetic = f"clean plane(s) with synthetic {config['data.noise.kind']} noise"
    data = synthetic if training.has_synthetic_noise else "pair(s) of noisy and clean planes"
    return (
        f"The model was {network}. It was trained for {sum(training.steps.values())} steps on {training.planes} {data}"
        f"{' and on unpaired noisy images' * bool(config['data.unpaired'])}, "
        f"{'with' if config['dual.enabled'] else 'without'} the dual loss. MSFN has no public code, so this is a "
        "reading of the paper, whose own network has 30 blocks and 4 passes."
    )


def unused_keys(training: Training) -> list[str]:
    config = training.config
    conditions = {
        ("model.",): config["init_from"] or config["denoiser"],
        ("model.feedback_modules", "model.pca_reduction"): not config["model.feedback"],
        ("model.pyramid",): not config["model.cascade"],
        ("dual.blocks", "dual.width", "loss.dual_weight"): not config["dual.enabled"],
        ("train.unpaired_per_batch",): not config["data.unpaired"],
        ("train.weight_decay",): config["train.optimizer"] != "muon",
    }
    return [key for keys, is_unused in conditions.items() if is_unused for key in keys]
