"""Tensors in which a run of strings is far longer than the mean."""

import numpy as np
import pytest

import checkpoints
from support import COMMAND, cli, cli_json, peak_memory


def skewed(count, long_count, long_size, seed=0):
    """Short strings, with one run of long ones in the middle."""
    random = np.random.default_rng(seed)
    strings = np.array([b"%d" % (i % 7) for i in range(count)], object)
    strings[count // 2 :][:long_count] = [random.bytes(long_size) for _ in range(long_count)]
    return strings


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """120 MB that lie in one chunk, if chunks go by the mean string."""
    return checkpoints.save(tmp_path_factory.mktemp("s") / "in", {"s": skewed(10**6, 400, 300_000)})


@pytest.mark.parametrize("job", ["verify", "diff", "tf-v2", "tf-v1", "fcv1"])
def test_memory_stays_bounded(large, tmp_path, job):
    arguments = {"verify": ["verify", large], "diff": ["diff", large, large]}.get(
        job, ["convert", large, "-o", tmp_path / "out", "--format", job]
    )
    assert peak_memory(COMMAND, *arguments) < 40e6


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("target", ["tf-v1", "tf-v2"])
@pytest.mark.parametrize("transpose", [False, True])
def test_chunks_that_come_in_parts_are_written_whole(tmp_path, version, target, transpose):
    strings = skewed(60_000, 30, 200_000).reshape(300, 200)
    source = checkpoints.save(tmp_path / "in", {"s": strings, "n": np.arange(3)}, version)
    edit = ["--transpose", "^s$"] if transpose else []
    cli("convert", source, "-o", tmp_path / "out", "--format", target, *edit)
    written = checkpoints.read(tmp_path / "out")
    assert np.array_equal(written["s"], strings.T if transpose else strings)


def test_a_difference_among_them_is_counted_once(tmp_path):
    strings = skewed(60_000, 30, 200_000)
    a = checkpoints.save(tmp_path / "a", {"s": strings})
    strings[[5, 30_007, 30_029]] = b"other"
    b = checkpoints.save(tmp_path / "b", {"s": strings})
    (difference,) = cli_json("diff", a, b, status=1)["different"]
    assert difference["differing"] == 3


def test_damage_among_them_is_found(tmp_path):
    source = checkpoints.save(tmp_path / "in", {"s": skewed(60_000, 30, 200_000)})
    checkpoints.flip_bit(checkpoints.data_file(source), 4_000_000)
    assert "checksum" in cli("verify", source, status=1).stdout
