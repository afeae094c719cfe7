import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from denoise_jax.nn.tiling import ALIGNMENT, TilePolicy, Tiling, spans

POLICIES = st.builds(
    TilePolicy, st.sampled_from([256, 384, 512, 576]), st.integers(0, 60), st.integers(0, 60), st.booleans()
)


@given(st.integers(1, 5000), POLICIES)
def test_tiles_cover_each_pixel_once_and_discard_their_halos(length, policy):
    total, tiles = np.zeros(length), spans(length, length, policy)
    for tile in tiles:
        total[tile.start : tile.start + len(tile.weights)] += tile.weights
        size = len(np.arange(length)[tile.source])
        assert policy.is_fitted or size in (128, 256, 384, 512, policy.size)
        assert tile.start % ALIGNMENT == 0 == size % 32 and size <= policy.size and tile.weights.min() >= 0
        used = np.flatnonzero(tile.weights)
        assert tile.start == 0 or used[0] >= policy.halo
        assert tile is tiles[-1] or used[-1] < size - policy.halo
    np.testing.assert_allclose(total, 1, atol=1e-6)


@given(st.integers(1, 700), st.integers(1, 700), POLICIES)
def test_joining_tiles_gives_the_picture_back(height, width, policy):
    picture = np.random.default_rng(0).random((height, width, 1), np.float32)
    tiling = Tiling(picture.shape, policy)
    joined = np.concatenate([band for _, band in tiling.join(tile.cut(picture) for tile in tiling)])
    np.testing.assert_allclose(joined, picture, atol=1e-6)


def test_fitted_tiles_add_little_to_a_cameras_sizes():
    for side in (32, 64, 512, 1024, 2048, 8192):
        _, size, count = TilePolicy(576, 16, 32, is_fitted=True).layout(side, side)
        assert side <= size * count <= 1.125 * side
