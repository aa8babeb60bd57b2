"""Rescuing damaged files that TensorFlow wrote, for TensorFlow to restore."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest

import tables
import tfckpt
from checkpoints import save_slices
from support import cli

DATA = ".data-00000-of-00001"


def save(path, tensors, specs=None, version=2):
    """`tensors` is pairs, so that a name can repeat for its slices."""
    names, data = map(list, zip(*tensors, strict=True))
    return save_slices(path, names, specs or [""] * len(names), data, version)


def overwrite(path, offset, data=b"oops"):
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_SET if offset >= 0 else os.SEEK_END)
        file.write(data)


@pytest.fixture
def rescue(tf, tmp_path):
    def convert_and_restore(source, *options):
        target = tmp_path / "rescued"
        notes = cli("convert", source, "-o", target, "--force", *options).stderr
        cli("verify", target)
        reader = tf.train.load_checkpoint(str(target))
        return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}, notes

    return convert_and_restore


def filled(names, value, size=100):
    return [(name, np.full(size, value, np.float32)) for name in names]


def firsts(tensors):
    return {name: values.flat[0] for name, values in tensors.items()}


def test_skipping_and_filling(tf, tmp_path, rescue):
    model = save(tmp_path / "model", filled("abcd", 1))
    spare = save(tmp_path / "spare", filled("abcz", 2) + filled("d", 2, size=99))
    overwrite(f"{model}{DATA}", 500)
    os.truncate(f"{model}{DATA}", 1300)

    tensors, notes = rescue(model, "--skip-damaged")
    assert firsts(tensors) == {"a": 1, "c": 1}
    assert "lost 'b'" in notes and "lost 'd'" in notes and "2 intact, 0 replaced, 2 lost" in notes

    refused = cli("convert", model, "-o", tmp_path / "no", "--fill-from", spare, status=2).stderr
    assert "'d'" in refused and "another dtype or shape" in refused

    tensors, notes = rescue(model, "--fill-from", spare, "--skip-damaged")
    assert firsts(tensors) == {"a": 1, "b": 2, "c": 1}
    assert "replaced 'b'" in notes and "lost 'd'" in notes

    os.truncate(f"{model}{DATA}", 0)
    nothing = cli("convert", model, "-o", tmp_path / "no", "--skip-damaged", status=2)
    assert "no tensor is intact" in nothing.stderr


def test_only_damaged_slices_and_holes_are_filled(tf, tmp_path, rescue):
    specs = [f"300 {start},100" for start in (0, 100, 200)]
    model = save(tmp_path / "model", filled("xxx", 1), specs)
    spare = save(tmp_path / "spare", filled("xxx", 2), specs)
    holed = save(tmp_path / "holed", filled("xx", 1), specs[::2])
    overwrite(f"{model}{DATA}", 500)
    assert rescue(holed, "--fill-from", spare)[0]["x"][::100].tolist() == [1, 2, 1]

    overwrite(f"{spare}{DATA}", 0)  # where it is not needed
    tensors, notes = rescue(model, "--fill-from", spare)
    np.testing.assert_array_equal(tensors["x"], np.repeat([1, 2, 1], 100))
    assert "replaced slice 100,100 of 'x'" in notes

    overwrite(f"{spare}{DATA}", 500)
    refused = cli("convert", model, "-o", tmp_path / "no", "--fill-from", spare, status=2)
    assert "damaged too" in refused.stderr


def test_the_halves_of_a_hash_table_share_one_fate(tf, tmp_path, rescue):
    model = save(tmp_path / "model", [("t-keys", [1, 2]), ("t-values", [1.0, 2.0]), ("w", [0])])
    spare = save(tmp_path / "spare", [("t-keys", [3, 2, 1]), ("t-values", [30.0, 20.0, 10.0])])
    overwrite(f"{model}{DATA}", 8)
    tensors, _ = rescue(model, "--fill-from", spare)
    assert dict(zip(tensors["t-keys"], tensors["t-values"], strict=True)) == {1: 10, 2: 20, 3: 30}
    assert list(rescue(model, "--skip-damaged")[0]) == ["w"]


def test_a_rescued_tf2_checkpoint_restores(tf, tmp_path):
    variables = {name: tf.Variable(np.full(100, 1.0, np.float32)) for name in "ab"}
    model = tf.train.Checkpoint(**variables).write(str(tmp_path / "model"))
    overwrite(model + DATA, 0)
    tfckpt.convert(model, tmp_path / "rescued", skip_damaged=True)
    b = tf.Variable(np.zeros(100, np.float32))
    tf.train.Checkpoint(b=b).read(str(tmp_path / "rescued")).assert_consumed()
    assert b[0] == 1


def test_a_lost_object_graph_is_rebuilt(tf, tmp_path):
    def program():
        objects = {"a.b/c": tf.Variable([1.0, 2.0]), "list": [tf.Variable(3.0), tf.Variable(4.0)]}
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        optimizer = tf.compat.v1.train.AdamOptimizer(0.1)
        return tf.train.Checkpoint(model=objects, table=table, optimizer=optimizer)

    def train(objects):
        weights = [objects.model["a.b/c"], *objects.model["list"]]
        objects.optimizer.apply_gradients([(weight * weight, weight) for weight in weights])
        return np.hstack(weights).tolist()

    trained, fresh = program(), program()
    trained.table.insert(["seven"], tf.constant([7], tf.int64))
    train(trained)
    model = trained.write(str(tmp_path / "model"))
    os.truncate(model + DATA, os.path.getsize(model + DATA) - 100)
    notes = cli("convert", model, "-o", tmp_path / "rescued", "--skip-damaged").stderr
    assert "rebuilt the object graph" in notes and "1 lost" in notes

    status = fresh.read(str(tmp_path / "rescued"))
    assert train(fresh) == train(trained)
    assert fresh.table.lookup(tf.constant("seven")) == 7
    status.assert_consumed()


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_keras_restores_from_a_rebuilt_graph(tf, tmp_path, package):
    keras, data = importlib.import_module(package), np.eye(4, dtype=np.float32)

    def program():
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3), keras.layers.Dense(4)])
        model.compile(keras.optimizers.Adam(), "mse", run_eagerly=True)
        model.train_on_batch(data, data)
        return tf.train.Checkpoint(model=model, optimizer=model.optimizer)

    trained, fresh = program(), program()
    model = trained.write(str(tmp_path / "model"))
    os.truncate(model + DATA, os.path.getsize(model + DATA) - 100)
    tfckpt.convert(model, tmp_path / "rescued", skip_damaged=True)
    fresh.read(str(tmp_path / "rescued")).expect_partial()
    np.testing.assert_array_equal(fresh.model(data), trained.model(data))

    tfckpt.convert(model, tmp_path / "weights", skip_damaged=True, drop_optimizer=True)
    kept = [array.tolist() for array in tfckpt.load(tmp_path / "weights").values()]
    assert all(weight.tolist() in kept for weight in trained.model.get_weights())


def harm(path, how):
    size = os.path.getsize(path)
    if how == "footer cut":
        os.truncate(path, size - 20)
    elif how == "footer zeroed":
        overwrite(path, -48, bytes(48))
    elif how == "index block damaged":
        overwrite(path, tables.index_block(Path(path).read_bytes())[0] + 2)
    else:
        os.truncate(path, size * 7 // 8)
        if how == "cut, with a hole":
            overwrite(path, size * 3 // 8, bytes(8192))


HARMLESS = ["footer cut", "footer zeroed", "index block damaged"]


@pytest.mark.parametrize("how", [*HARMLESS, "cut", "cut, with a hole"])
@pytest.mark.parametrize("version", [1, 2])
def test_tables_without_their_index(tf, tmp_path, rescue, version, how):
    """Both kinds of table come to about eight blocks."""
    random = np.random.default_rng(0)
    names = [random.bytes(1000 if version == 2 else 4).hex() for _ in range(1000)]
    tensors = {name: random.random(500 if version == 1 else 2, np.float32) for name in names}
    model = save(tmp_path / "model", tensors.items(), version=version)
    spare = save(tmp_path / "spare", tensors.items())
    harm(model if version == 1 else f"{model}.index", how)
    assert "--skip-damaged" in cli("ls", model, status=2).stderr
    assert "a scan found" in cli("verify", model, status=1).stdout

    rescued, _ = rescue(model, "--skip-damaged")
    assert all(np.array_equal(values, tensors[name]) for name, values in rescued.items())
    if how in HARMLESS:
        assert len(rescued) == 1000
    else:
        assert (750 if how == "cut" else 500) < len(rescued) < (875 if how == "cut" else 750)
        assert sorted(names)[700] in rescued
    rescue(model, "--fill-from", spare)
    assert tfckpt.diff(tmp_path / "rescued", spare).same


def test_corpus_tables_without_their_footer(corpus, tmp_path):
    """Some of these have Snappy blocks, which today's TensorFlow does not write."""
    indexes = [path for path in (corpus / "public").rglob("*.index") if path.stat().st_size > 200]
    tried = 0
    for number, index in enumerate(indexes):
        listed = cli("ls", index, "--json", status=None)
        if listed.returncode == 0:
            cut = tmp_path / f"{number}.index"
            cut.write_bytes(index.read_bytes()[:-30])
            verdict = tfckpt.verify(cut)
            assert {fault.name for fault in verdict.damage} - {None} == {
                name for name, tensor in tfckpt.open(index).items() if tensor.size
            }
            tried += 1
    assert tried > 3


@pytest.mark.parametrize("name", ["cut.npz", "cut.fcv1"])
def test_a_lost_catalogue_is_not_reported_as_no_loss(tmp_path, name):
    path = tmp_path / name
    tfckpt.save({key: np.zeros(1000, "f4") for key in "abc"}, path)
    path.write_bytes(path.read_bytes()[:6000])
    notes = cli("convert", path, "-o", tmp_path / "left", "--skip-damaged").stderr
    assert "1 intact" in notes and "besides any that can no longer be listed" in notes


def bytes_read():
    """By this process, from any file."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("integers", {"format": "tf-v1"}),
        ("strings", {"format": "tf-v1"}),
        ("strings", {"format": "npz", "layout": "deflate"}),
    ],
)
def test_damage_is_not_sought_again_for_each_chunk(tmp_path, kind, options):
    strings = np.array([b"%d" % i for i in range(1_500_000)], object)
    path, values = tmp_path / "ck", strings if kind == "strings" else np.ones(20_000_000, np.int8)
    tfckpt.save({"t": values}, path, **options)
    size = path.stat().st_size
    at = int(size * 0.8)
    if "layout" in options:  # only the header of a deflate block is sure to make no sense
        at = path.read_bytes().index(b"\0\0\xff\xff", at) + 4
    overwrite(path, at, b"\xff" * 400)
    before = bytes_read()
    with tfckpt.open(path, verify=False) as checkpoint:
        assert [damage.name for damage in tfckpt.verify(checkpoint, threads=1).damage] == ["t"]
    assert bytes_read() - before < 20 * size
