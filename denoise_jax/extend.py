"""What a network, a loss or a method outside this package is built from. docs/extending.md shows how."""

from denoise_jax.config import scaled_steps, shared_defaults
from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import Dataset
from denoise_jax.feed.examples import clean_examples, noisy_examples, paired_examples
from denoise_jax.methods.assessment import Assessment, Reading
from denoise_jax.methods.denoiser_stage import denoiser_stage
from denoise_jax.methods.export import Export
from denoise_jax.methods.method import Method, Training
from denoise_jax.methods.plan import Plan, Section
from denoise_jax.methods.stage import Stage
from denoise_jax.nn.context import Context
from denoise_jax.nn.networks import build_network
from denoise_jax.nn.parallel import DEVICE_AXIS
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.tiling import TilePolicy
from denoise_jax.progress import track

__all__ = [
    "DEVICE_AXIS",
    "Assessment",
    "Batch",
    "Context",
    "Dataset",
    "Export",
    "Method",
    "Plan",
    "Reading",
    "Section",
    "Stage",
    "TilePolicy",
    "TrainState",
    "Training",
    "build_network",
    "clean_examples",
    "denoiser_stage",
    "noisy_examples",
    "paired_examples",
    "scaled_steps",
    "shared_defaults",
    "track",
]
