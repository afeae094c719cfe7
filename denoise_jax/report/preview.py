"""What a model does to the middle of a training example."""

from denoise_jax.feed.dataset import Dataset, LoadedExample
from denoise_jax.images.pixels import centre
from denoise_jax.inference.planes import PlaneInput
from denoise_jax.inference.trials import Trial
from denoise_jax.methods.export import Export
from denoise_jax.nn.networks import takes_context

SIDE = 256


def preview(export: Export, data: Dataset, loaded: LoadedExample) -> Trial:
    def noisy(own: LoadedExample) -> PlaneInput:
        return PlaneInput(centre(data.noisy_pixels(own.index, own.pixels), SIDE), centre(own.valid, SIDE))

    def prepared(own: PlaneInput) -> PlaneInput:
        return PlaneInput.for_network(export.network, own.pixels, own.valid)

    beside = data.neighbours(loaded) if takes_context(export.network) else []
    neighbours = [(prepared(noisy(own)) if own else None, step) for own, step in beside]
    plane, stored = data.examples[loaded.index].lead, noisy(loaded)
    return Trial(plane, stored.pixels, prepared(stored), neighbours, export, loaded.conversion).middle(SIDE)
