"""save, dumps and Writer on every kind of array, read back by TensorFlow."""

import os
import re
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import safetensors
import torch

import tfckpt
from tf_ops import restore

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
UNALIGNED = np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1)
LAYOUTS = {
    "transposed": GRID.T,
    "strided": GRID[:, ::2, 1::2],
    "reversed": GRID[::-1, :, ::-1],
    "broadcast": np.broadcast_to(GRID[0, 0], (5, 4)),
    "big-endian": GRID.astype(">f8").T,
    "big-endian complex": (GRID + 1j).astype(">c8"),
    "unaligned and read-only": UNALIGNED,
    "field": np.rec.fromarrays([GRID > 3, GRID], names="a,b")["b"],
    "0-d": np.array(2.5, np.float16),
    "empty": np.zeros((0, 3), np.int8).T,
    "long long": np.array([-(2**63)], np.longlong),
    "matrix": np.ma.array([[1, 2]]),
    "numpy scalar": np.uint16(9),
    "int": 2**40,
    "float": 0.1,
    "bool": True,
    "lists": [[1, 2], [3, 4]],
    "bfloat16": GRID.astype(ml_dtypes.bfloat16).T,
    "bfloat16 scalar": ml_dtypes.bfloat16(1.5),
    "float8": GRID.astype(ml_dtypes.float8_e4m3fn),
}
TEXTS = {
    "str": ("é\0", "é\0".encode()),
    "bytes": (b"\xff\0", b"\xff\0"),
    "bytearray": (bytearray(b"ab"), b"ab"),
    "list": ([["a\0", b"b\0"], ["", "ü"]], [[b"a\0", b"b\0"], [b"", "ü".encode()]]),
    "S": (np.array([[b"a", b"bc"]]).T, [[b"a"], [b"bc"]]),
    "U": (np.array(["a", "日本"], ">U2"), [b"a", "日本".encode()]),
    "T": (np.array(["a", "ß\0"], np.dtypes.StringDType()), [b"a", "ß\0".encode()]),
    "objects": (np.array(["x", np.str_("y"), "z"], object)[::-2], [b"z", b"x"]),
    "none": (np.array([], str), []),
}


def with_writer(arrays, path):
    with tfckpt.Writer(path) as writer:
        for name, array in arrays.items():
            writer.add(name, array)


@pytest.mark.parametrize("save", [tfckpt.save, with_writer])
def test_any_layout_and_any_text(tf, tmp_path, save):
    texts = {f"text {name}": value for name, (value, _) in TEXTS.items()}
    save(LAYOUTS | texts, tmp_path / "m")
    reader = tf.train.load_checkpoint(tmp_path / "m")
    for name, value in LAYOUTS.items():
        expected, stored = np.asarray(value), np.asarray(reader.get_tensor(name))
        assert (stored.dtype.name, stored.shape) == (expected.dtype.name, expected.shape), name
        assert np.array_equal(stored, expected), name
    for name, (_, expected) in TEXTS.items():
        assert np.array(reader.get_tensor(f"text {name}"), object).tolist() == expected, name


def test_dumps_is_a_v1_file(tf, tmp_path):
    (tmp_path / "m").write_bytes(tfckpt.dumps({"a": GRID.astype(">f4").T, "s": ["x"]}))
    assert np.array_equal(tf.train.load_variable(tmp_path / "m", "a"), GRID.T)
    assert tf.train.load_variable(tmp_path / "m", "s").tolist() == [b"x"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int32", "bool", "complex64"])
def test_tensors_of_other_frameworks(tf, tmp_path, dtype):
    import jax.numpy as jnp

    expected = GRID.astype(dtype)
    tensors = {
        "torch": torch.from_numpy(GRID.T.copy()).to(getattr(torch, dtype)).permute(2, 1, 0),
        "jax": jnp.asarray(expected),
        "tensor": tf.constant(expected),
        "variable": tf.Variable(expected),
    }
    tfckpt.save(tensors, tmp_path / "m")
    for name in tensors:
        assert restore(tmp_path / "m", name, dtype).tobytes() == expected.tobytes()


def test_awkward_torch_tensors(tf, tmp_path):
    tensors = {
        "parameter": torch.nn.Parameter(torch.tensor([1.0, 2.0])),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "negated": torch.tensor([1 + 2j]).conj().imag,
        "scalar": torch.tensor(3.0, dtype=torch.bfloat16),
        "float8": torch.tensor([0.5, 2.0]).to(torch.float8_e5m2),
    }
    tfckpt.save(tensors, tmp_path / "m")
    for name, tensor in tensors.items():
        assert tf.train.load_variable(tmp_path / "m", name).tolist() == tensor.tolist(), name


def test_saving_and_loading_for_torch_copy_nothing(tf, tmp_path):
    import jax.numpy as jnp

    large = np.ones((1000, 1000), np.float32)
    tensors = {
        "numpy": large.astype(">f4").T[::2],
        "torch": torch.ones(1000, 1000, dtype=torch.bfloat16).T,
        "jax": jnp.asarray(large),
        "tensor": tf.constant(large),
        "variable": tf.Variable(large),
    }
    tracemalloc.start()  # sees what NumPy allocates
    tfckpt.save(tensors, tmp_path / "m")
    loaded = tfckpt.load(tmp_path / "m", framework="torch")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    assert not any(tensor.untyped_storage().resizable() for tensor in loaded.values())


def test_load_for_torch(tmp_path):
    names = ["float32", "bfloat16", "float8_e4m3fn", "uint16", "int64", "bool", "complex128"]
    arrays = {name: GRID.astype(name) for name in names}
    lacking = {"text": ["a"], "int4": np.array([-3], ml_dtypes.int4)}
    tfckpt.save(arrays | lacking | {"0-d": ml_dtypes.bfloat16(2)}, tmp_path / "m")
    loaded = tfckpt.load(tmp_path / "m", framework="torch")
    for name, array in arrays.items():
        assert loaded[name].dtype == getattr(torch, name)
        assert loaded[name].tolist() == array.tolist()
    assert loaded["0-d"].add_(1).tolist() == 3
    assert (loaded["text"].tolist(), loaded["int4"].tolist()) == ([b"a"], [-3])
    with pytest.raises(ValueError, match="read-only"):
        tfckpt.load(tmp_path / "m", framework="torch", mmap=True)


@pytest.mark.parametrize("name", ["qint8", "quint8", "qint16", "quint16", "qint32"])
def test_quantized_dtypes_survive(tf, tmp_path, name):
    dtype = tf.as_dtype(name)
    record = np.array([(1,), (2,)], dtype.as_numpy_dtype)
    tfckpt.save({"tensor": tf.constant(record, dtype), "record": record}, tmp_path / "a")
    loaded = tfckpt.load(tmp_path / "a")
    assert loaded["tensor"].dtype == name[1:]
    derived = {"part": tfckpt.open(tmp_path / "a")["tensor"][::-1], "float": loaded["tensor"] / 2}
    tfckpt.save(loaded | derived, tmp_path / "b")
    dtypes = tf.train.load_checkpoint(tmp_path / "b").get_variable_to_dtype_map()
    assert dtypes == {"tensor": dtype, "record": dtype, "part": dtype, "float": tf.float64}
    assert restore(tmp_path / "b", "part", dtype).tolist() == [2, 1]


def test_variants_survive(tf, tmp_path):
    iterator = iter(tf.data.Dataset.range(10))
    next(iterator)
    tf.train.Checkpoint(iterator=iterator).write(str(tmp_path / "a"))
    loaded = tfckpt.load(tmp_path / "a")
    (state,) = (array for name, array in loaded.items() if "ITERATOR" in name)
    assert all(type(element) is tfckpt.Variant for element in state)
    tfckpt.save(loaded, tmp_path / "b")
    fresh = iter(tf.data.Dataset.range(10))
    tf.train.Checkpoint(iterator=fresh).read(str(tmp_path / "b")).assert_consumed()
    assert next(fresh) == 1


def test_tensors_of_an_open_checkpoint_can_be_saved(tf, tmp_path):
    source = tfckpt.open({"a": GRID, "s": "x"})
    tfckpt.save({f"new/{name}": tensor for name, tensor in source.items()}, tmp_path / "m")
    assert np.array_equal(tf.train.load_variable(tmp_path / "m", "new/a"), GRID)


@pytest.mark.parametrize(
    "value",
    [
        None,
        {"nested": 1},
        [[1], [2, 3]],
        ["a", 1],
        2**70,
        [2**63, -1],
        np.zeros(2, np.longdouble),
        np.zeros(2, "datetime64[s]"),
        np.zeros(2, "i4,i4"),
        np.ma.array([1, 2], mask=[0, 1]),
        [tfckpt.Variant(b""), b""],
        "\ud800",
        torch.eye(2).to_sparse(),
        torch.empty(2, device="meta"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_saved_is_refused_by_name(tmp_path, value):
    with pytest.raises(tfckpt.InvalidArgumentError, match="culprit"):
        tfckpt.save({"fine": 1, "culprit": value}, tmp_path / "m")
    assert not os.listdir(tmp_path)


def test_bad_arguments(tmp_path):
    for text, failing in [
        ("mapping", lambda: tfckpt.save(tmp_path / "m", {"a": 1})),
        ("path", lambda: tfckpt.save({"a": 1}, None)),
        ("not 3", lambda: tfckpt.save({3: 1}, tmp_path / "m")),
        ("overwite", lambda: tfckpt.save({"a": 1}, tmp_path / "m", overwite=True)),
        ("shards", lambda: tfckpt.save({"a": 1}, tmp_path / "m", shards=-1)),
        ("hdf5", lambda: tfckpt.save({"a": 1}, tmp_path / "m", "hdf5")),
        ("metadata", lambda: tfckpt.save({"a": 1}, tmp_path / "m", metadata={"k": "v"})),
        ("metadata", lambda: tfckpt.dumps({"a": 1}, metadata={"k": "v"})),
        ("tf-v2", lambda: tfckpt.dumps({"a": 1}, "tf-v2")),
    ]:
        with pytest.raises(tfckpt.Error, match=text):
            failing()
    assert not os.listdir(tmp_path)


def test_a_state_dict_with_metadata(tmp_path):
    layer, path = torch.nn.Linear(2, 3), tmp_path / "m.safetensors"
    tfckpt.save(layer.state_dict(), path, metadata={"run": "é"})
    with safetensors.safe_open(path, "pt") as stored:
        assert stored.metadata()["run"] == "é"
        assert torch.equal(stored.get_tensor("weight"), layer.weight)
    assert tfckpt.open(path).metadata == {"run": "é"}


def test_write_options(tf, tmp_path):
    arrays = {name: np.ones(1000, np.uint8) for name in "abc"}
    tfckpt.save(arrays, tmp_path / "m", dry_run=True)
    assert not os.listdir(tmp_path)
    for options, shards in ({"shards": 2}, 2), ({"max_shard_size": "1kB"}, 3):
        tfckpt.save(arrays, tmp_path / "m", overwrite=True, set_latest=True, **options)
        assert len(list(tmp_path.glob("m.data-*"))) == shards
    assert tf.train.latest_checkpoint(tmp_path) == str(tmp_path / "m")


@pytest.mark.parametrize("format", ["tf-v2", "tf-v1"])
def test_writer_takes_slices_from_a_reused_buffer(tf, tmp_path, format):
    buffer = np.empty((2, 5), np.float32)
    with tfckpt.Writer(tmp_path / "m", format=format) as writer:
        for i, part in enumerate(["0,2:-", "[2:4, :]", np.s_[-2:]]):
            buffer[...] = i
            writer.add_slice("emb", (6, 5), part, buffer)
        for text, refused in [
            ("overlap", lambda: writer.add_slice("emb", (6, 5), "1,2:-", buffer)),
            (re.escape("[2, 5]"), lambda: writer.add_slice("b", (6, 5), "0,3:-", buffer)),
            (re.escape("[5, 2]"), lambda: writer.add_slice("b", (6, 5), "0,2:-", buffer.T)),
            ("step", lambda: writer.add_slice("b", (6, 5), np.s_[::3], buffer)),
            ("-6", lambda: writer.add_slice("b", (-6, 5), "0,2:-", buffer)),
        ]:
            with pytest.raises(tfckpt.InvalidArgumentError, match=text):
                refused()
        with pytest.raises(FileNotFoundError):
            tfckpt.open(tmp_path / "m")
    stored = restore(tmp_path / "m", "emb", tf.float32)
    assert stored.tolist() == [[i // 2] * 5 for i in range(6)]
    with pytest.raises(ValueError, match="closed"):
        writer.add("late", 1)


def test_writer_publishes_only_on_a_clean_exit(tmp_path):
    tfckpt.save({"old": 1}, tmp_path / "m")
    files = sorted(os.listdir(tmp_path))
    with pytest.raises(ZeroDivisionError), tfckpt.Writer(tmp_path / "m", overwrite=True) as writer:
        writer.add("new", 2)
        raise ZeroDivisionError
    with tfckpt.Writer(tmp_path / "m", overwrite=True) as writer:
        writer.add("new", 2)
        writer.abort()
    with pytest.warns(RuntimeWarning, match="commit"):
        tfckpt.Writer(tmp_path / "m", overwrite=True).add("dropped", 3)
    assert sorted(os.listdir(tmp_path)) == files
    assert list(tfckpt.load(tmp_path / "m")) == ["old"]


def test_a_writer_outlasts_a_change_of_folder(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    with tfckpt.Writer("out/m") as writer:
        writer.add("w", np.arange(3))
        monkeypatch.chdir("elsewhere")
    assert tfckpt.load(tmp_path / "out/m")["w"].tolist() == [0, 1, 2]
