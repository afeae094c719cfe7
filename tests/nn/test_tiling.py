from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from denoise_jax.nn.tiling import ALIGNMENT, TilePolicy, map_tiles, spans

POLICIES = st.builds(TilePolicy, st.sampled_from([256, 384, 512]), st.integers(0, 60), st.integers(0, 60))


@given(st.integers(1, 5000), POLICIES)
def test_tiles_cover_each_pixel_once_and_discard_their_halos(length, policy):
    total, tiles = np.zeros(length), spans(length, policy)
    for tile in tiles:
        total[tile.start : tile.start + len(tile.weights)] += tile.weights
        assert tile.start % ALIGNMENT == 0 and len(tile.source) in (128, 256, 384, 512) and tile.weights.min() >= 0
        used = np.flatnonzero(tile.weights)
        assert tile.start == 0 or used[0] >= policy.halo
        assert tile is tiles[-1] or used[-1] < len(tile.source) - policy.halo
    np.testing.assert_allclose(total, 1, atol=1e-6)


@given(st.integers(1, 700), st.integers(1, 700), POLICIES)
def test_joining_tiles_gives_the_picture_back(height, width, policy):
    picture = np.random.default_rng(0).random((height, width, 1), np.float32)
    joined = np.concatenate([band for _, band in map_tiles(partial(map, picture.__getitem__), picture.shape, policy)])
    np.testing.assert_allclose(joined, picture, atol=1e-6)
