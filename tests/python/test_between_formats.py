"""Nothing is lost on the way through another format, and the way takes little memory."""

import itertools
import shutil

import numpy as np
import pytest
import safetensors.numpy

import tfckpt
from flat_support import assert_same
from support import COMMAND, cli, corpus_samples, peak_memory

FLAT = {
    "safetensors": ["--format", "safetensors"],
    "sharded": ["--format", "safetensors", "--shards", "2"],
    "npz": ["--format", "npz"],
    "deflated": ["--format", "npz", "--layout", "deflate"],
}
WRITTEN = FLAT | {name: ["--format", name] for name in ["tf-v2", "tf-v1", "fcv1", "elasticdl"]}


def training_state(tf, words):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    if words:
        table.insert([f"word {i}" for i in range(words)], tf.range(words, dtype=tf.int64))
    return tf.train.Checkpoint(
        weights=tf.Variable(tf.fill([3, 2], float(words))),
        brain=tf.Variable(tf.cast([words], tf.bfloat16)),
        pair=tf.Variable(complex(words, 1), dtype=tf.complex128),
        label=tf.Variable(b"\xff\0" * bool(words)),
        table=table,
        iterator=iter(tf.data.Dataset.range(50).shuffle(20, seed=1)),
    )


@pytest.mark.parametrize("words", [4, 131_072], ids=["embedded", "byte tensors"])
@pytest.mark.parametrize("way", FLAT)
def test_tensorflow_restores_what_went_there_and_back(tf, tmp_path, way, words):
    before = training_state(tf, words)
    next(before.iterator)
    source = before.write(str(tmp_path / "source"))
    assert "variant" in {tensor.dtype for tensor in tfckpt.open(source).values()}
    between = tmp_path / ("between.npz" if "npz" in FLAT[way] else "between.safetensors")
    cli("convert", source, "-o", between, *FLAT[way])
    cli("convert", between, "-o", tmp_path / "back")

    after = training_state(tf, 0)
    after.read(str(tmp_path / "back")).assert_consumed()
    for name in ("weights", "brain", "pair", "label"):
        assert np.array_equal(getattr(after, name).numpy(), getattr(before, name).numpy())
    assert after.table.size() == words
    assert after.table.lookup(tf.constant(f"word {words - 1}")) == words - 1
    assert list(map(int, after.iterator)) == list(map(int, before.iterator))


@pytest.mark.corpus
def test_published_checkpoints_convert_with_no_options(tmp_path):
    samples = [path for path in corpus_samples("public") if path.name[:2] in ("v1", "v2", "tf")]
    assert samples
    for sample in samples:
        expected = tfckpt.load(sample)
        for suffix, load in [("safetensors", safetensors.numpy.load_file), ("npz", np.load)]:
            target = tmp_path / f"{sample.name}.{suffix}"
            cli("convert", sample, "-o", target)
            assert_same(tfckpt.load(target), expected)
            numbers = {name: array for name, array in expected.items() if array.dtype != object}
            loaded = load(target)
            assert_same({name: loaded[name] for name in numbers}, numbers)


def test_any_format_becomes_any_other_in_little_memory(tmp_path):
    """Each is read and written in turn, with a tensor that is larger than the bound."""
    array = np.arange(18_000_000, dtype="f4").reshape(6000, 3000)
    source = tmp_path / "0" / "model.safetensors"
    tfckpt.save({"large": array, "small": array[0]}, source)
    for step, way in enumerate(itertools.chain(WRITTEN, ["safetensors"]), 1):
        target = tmp_path / str(step) / source.name
        peak = peak_memory(COMMAND, "convert", source, "-o", target, *WRITTEN[way])
        assert peak < 64e6, way
        shutil.rmtree(source.parent)
        source = target
    assert np.array_equal(safetensors.numpy.load_file(source)["large"], array)
