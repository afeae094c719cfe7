"""Which planes count as neighbours."""

from pathlib import Path

import numpy as np
import pytest
from pictures import texture

from denoise_jax.images.arrays import open_array
from denoise_jax.images.image import planes_of
from denoise_jax.images.sequences import find_sequences
from denoise_jax.images.stacks import choose_reach


def chosen(clean, axes, context=-1):
    noisy = clean + np.random.default_rng(0).normal(0, 30, np.shape(clean))
    return choose_reach(open_array(noisy, axes), context).planes


def scenes(*seeds):
    return np.stack([texture(seed) for seed in seeds])


def test_as_many_planes_are_used_as_show_the_same_scene():
    fields = scenes(*range(12))
    assert chosen(scenes(*[0] * 8), "TYX") == (3,)
    assert chosen(fields[1:] + fields[:-1], "ZYX") == (1,)
    assert chosen(fields, "ZYX") == (0,)
    assert chosen(scenes(0, 0), "TYX") == (1,)


def test_each_axis_is_judged_by_itself_and_channels_never():
    volumes = np.tile(scenes(0, 1, 2, 3), (6, 1, 1, 1))
    assert chosen(volumes, "TZYX") == (3, 0)
    assert chosen(volumes, "CZYX") == (0, 0)
    assert min(chosen(np.tile(texture(0), (2, 3, 1, 1)), "TZYX")) > 0


def test_one_clear_channel_speaks_for_an_empty_one():
    assert chosen(np.tile(scenes(0, 0) * [[[0]], [[1]]], (6, 1, 1, 1)), "TCYX") == (3, 0)


def test_channels_that_take_turns_in_unnamed_pages_get_none_even_if_alike():
    one, other = texture(0), (texture(0) + texture(1)) / 2**0.5
    assert chosen(np.stack([one, other] * 5), "QYX") == (0,)
    assert chosen(np.stack([one, other]), "QYX") == (0,)
    assert chosen(np.stack([one] * 10), "QYX") == (3,)


def test_a_given_number_is_used_as_far_as_the_stack_goes():
    assert chosen(np.zeros((2, 3, 9, 32, 32)), "TCZYX", 2) == (1, 0, 2)


def test_neighbours_come_in_pairs_and_end_with_the_stack():
    image = open_array(np.zeros((4, 2, 16, 16)), "TCYX")
    found = choose_reach(image, 2).neighbours(planes_of([image])[3])
    assert [own and own.position for own in found] == [(0, 1), (2, 1), None, (3, 1)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("f10 f9 f11 notes", ["f9 f10 f11"]),
        ("t1_c1 t1_c2 t2_c1 t2_c2 t3_c1 t3_c2", ["t1_c1 t2_c1 t3_c1", "t1_c2 t2_c2 t3_c2"]),
        ("a/1 a/2 b/3", ["a/1 a/2"]),
    ],
)
def test_files_form_a_sequence_by_the_number_that_varies_most(names, expected):
    assert find_sequences([Path(name) for name in names.split()]) == [list(map(Path, own.split())) for own in expected]
