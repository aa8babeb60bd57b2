"""Reading one variable by name, which seeks its entry in the index and parses no other."""

import random
import shutil

import numpy as np
import pytest

import checkpoints
import tfckpt
from support import bytes_read, cli_json

COUNT = 40_000
NAMES = [f"layer_{i:05}/{i * 7919 % 1000}/kernel" for i in range(COUNT)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    names = [*NAMES, "parts", "parts", "parts/part_0", "w", "w:0"]
    specs = [""] * COUNT + ["2 0,1", "2 1,1", "", "", ""]
    values = [*np.arange(COUNT), [-1], [-2], [-3], -4, -5]
    return checkpoints.save_slices(tmp_path_factory.mktemp("many") / "m", names, specs, values)


def test_every_place_in_a_block_is_found(path):
    for i in [*range(40), *random.Random(1).sample(range(COUNT), 400), *range(COUNT - 40, COUNT)]:
        assert tfckpt.train.load_variable(path, NAMES[i]) == i


def test_the_rest_of_the_index_is_not_read(path):
    tfckpt.read_variable(path, NAMES[0])  # this imports what the call needs
    before = bytes_read()
    assert tfckpt.read_variable(path, NAMES[COUNT // 2] + ":0") == COUNT // 2
    assert bytes_read() - before < checkpoints.index_file(path).stat().st_size / 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["parts"], [-1, -2]),
        (["parts/part_0"], [-3]),
        (["parts/part_0", "2 1,1"], [-2]),
        (["parts/part_1"], [-1, -2]),
        (["w:0"], -4),
    ],
)
def test_names_mean_what_they_do_in_a_whole_catalogue(path, arguments, expected):
    assert tfckpt.read_variable(path, *arguments).tolist() == expected
    assert tfckpt.read_variable(tfckpt.open(path), *arguments).tolist() == expected
    assert cli_json("read-variable", path, *arguments)["values"] == expected


@pytest.mark.parametrize("name", ["a", NAMES[9][:-1], NAMES[9] + "s", "zzz", "w\0"])
def test_an_absent_name_is_not_taken_for_its_neighbour(path, name):
    with pytest.raises(KeyError):
        tfckpt.train.load_variable(path, name)


def test_damage_to_its_block_is_found(path, tmp_path):
    copy = shutil.copytree(path.parent, tmp_path / "copy") / path.name
    checkpoints.flip_bit(checkpoints.index_file(copy), 1000)
    with pytest.raises(tfckpt.CorruptError, match="checksum"):
        tfckpt.read_variable(copy, NAMES[0])
