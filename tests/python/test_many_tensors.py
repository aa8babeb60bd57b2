"""Checkpoints of very many whole tensors, which have short cuts for opening and for reading."""

import shutil

import numpy as np
import pytest

import checkpoints
import tables
import tfckpt

COUNT = 30_000


@pytest.fixture(scope="module")
def tensors():
    rng = np.random.default_rng(3)
    shapes = [(), (0,), (16,), (3, 5), (5, 3), (1, 16), (130,)]
    dtypes = ["f4", "f4", "i1", "f8", "i4"]
    made = {}
    for i in range(COUNT):
        name = f"layer_{i:05}/" + "w" * int(rng.choice([1, 9, 200], p=[0.6, 0.39, 0.01]))
        # The first third is alike, and lies in the file just as it will in memory.
        shape, dtype = shapes[rng.integers(7)], dtypes[rng.integers(5)]
        shape, dtype = ((16,), "f4") if i < COUNT // 3 else (shape, dtype)
        made[name] = np.asarray(rng.integers(100, size=shape), dtype)
    return made | {"layer_20000/text": np.array([b"one", b""], object)}


@pytest.fixture(scope="module")
def original(tmp_path_factory, tensors):
    return checkpoints.save(tmp_path_factory.mktemp("many") / "m", dict(sorted(tensors.items())))


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original.parent, tmp_path / "copy") / original.name


def described(arrays):
    return [(name, a.dtype, a.shape, a.tolist()) for name, a in sorted(arrays.items())]


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 3}, {"mmap": True}])
def test_all_are_read_as_tensorflow_wrote_them(original, tensors, options):
    loaded = tfckpt.load(original, **options)
    assert list(loaded) == sorted(tensors)
    assert described(loaded) == described(tensors)


@pytest.mark.parametrize("place", [5_000, 25_000])
def test_a_flipped_bit_is_found_and_its_tensor_named(path, tensors, place):
    names = sorted(tensors)
    place = next(i for i in range(place, COUNT) if tensors[names[i]].size)
    after = sum(tensors[name].nbytes for name in names[place:] if tensors[name].dtype != object)
    before = sum(tensors[name].nbytes for name in names[:place])
    size = checkpoints.data_file(path).stat().st_size
    checkpoints.flip_bit(checkpoints.data_file(path), before if place < 20_000 else size - after)
    with pytest.raises(tfckpt.CorruptError, match=f"'{names[place]}'.*checksum"):
        tfckpt.load(path)
    assert [damage.name for damage in tfckpt.verify(path).damage] == [names[place]]


def test_a_short_data_file_is_noticed_on_opening(path, caplog):
    data = checkpoints.data_file(path)
    size = data.stat().st_size
    data.write_bytes(data.read_bytes()[:-1])
    tfckpt.open(path)
    assert f"{size} are needed" in caplog.text


def test_blocks_that_overlap_in_their_keys_still_give_a_sorted_catalogue(path, tensors):
    entries = tables.read(checkpoints.index_file(path))
    entries[999], entries[1000] = entries[1000], entries[999]
    tables.write(checkpoints.index_file(path), entries, per_block=1000)
    loaded = tfckpt.load(path)
    assert list(loaded) == sorted(tensors)
    assert described(loaded) == described(tensors)


def test_a_faulty_entry_in_a_late_block_is_that_tensors_alone(path, tensors):
    entries = tables.read(checkpoints.index_file(path))
    name, value = entries[-2]
    entries[-2] = name, value + b"\x18\x07"  # shard 7 of 1
    tables.write(checkpoints.index_file(path), entries)
    (damage,) = tfckpt.verify(path).damage
    assert damage.name == name.decode()
    assert "names a shard" in damage.message
