"""A paragraph for a paper's methods section, and the references for it."""

from collections.abc import Sequence

from denoise_jax.installation import version
from denoise_jax.methods.export import StoredModel
from denoise_jax.methods.method import Training
from denoise_jax.registry import METHODS
from denoise_jax.store.runs import BEST, Run

REFERENCES = (
    "Cha, S., Park, T., Kim, B., Baek, J. and Moon, T. (2021). GAN2GAN: Generative Noise Learning for Blind Denoising "
    "with Single Noisy Images. International Conference on Learning Representations (ICLR). arXiv:1905.10488.",
    "Hu, X., Cai, Y., Liu, Z., Wang, H. and Zhang, Y. (2021). Multi-Scale Selective Feedback Network with Dual Loss "
    "for Real Image Denoising. International Joint Conference on Artificial Intelligence (IJCAI).",
)


def methods_text(models: Sequence[StoredModel], uses: Sequence[str]) -> str:
    """`models` are one, or a grey and an RGB one. `uses` are sentences on how they were applied."""
    checksums = " and ".join(model.checksum[:12] for model in models)
    sentences = [
        f"Images were denoised with denoise-jax {version()}, an implementation of GAN2GAN (Cha et al., 2021) and MSFN "
        f"(Hu et al., 2021), using the model with checksum {checksums}.",
        how_it_was_made(models[0]),
        *uses,
    ]
    return " ".join(sentences)


def how_it_was_made(model: StoredModel) -> str:
    if model.method not in METHODS.names() or not (describe := METHODS[model.method].describe):
        return f"It was trained with the method {model.method}."
    found = Run.holding(model.folder)
    training = Training.of(found[0].record(), found[1]) if found else Training()
    chosen = " Of its checkpoints, the one that scored best on a validation set was used." * (training.stage == BEST)
    return describe(training) + chosen


def use_of_context(reaches: Sequence[str]) -> list[str]:
    """From each stack's choice, in words."""
    return [f"In stacks, each plane was denoised with {', or with '.join(dict.fromkeys(reaches))}."] if reaches else []
