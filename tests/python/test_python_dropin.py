"""The stand-ins for tf.train and inspect_checkpoint, side by side with TensorFlow's."""

import runpy
import sys

import ml_dtypes
import numpy as np
import pytest

import tfckpt
from support import run
from tfckpt import inspect_checkpoint

V1_DTYPES = ["float32", "float64", "int32", "int64", "int16", "int8", "uint8", "bool"]
V2_DTYPES = [*V1_DTYPES, "float16", "uint16", "uint64", "complex64", ml_dtypes.bfloat16]


def values(dtypes):
    arrays = {"s/vector": np.array([b"a\0", b"\xff"], object), "s/scalar": b"one", "é": 1.5}
    for dtype in map(np.dtype, dtypes):
        arrays[f"{dtype.name}/matrix"] = (np.arange(6) / 0.7).astype(dtype).reshape(2, 3)
        arrays[f"{dtype.name}/scalar"] = np.array(1, dtype)
    return arrays | {"long": np.arange(2000.0)}


@pytest.fixture(scope="module")
def paths(tf, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dropin")
    paths = {name: str(folder / name) for name in ("v1", "v2", "sliced", "training")}
    arrays = values(V1_DTYPES)
    tf.raw_ops.Save(filename=paths["v1"], tensor_names=list(arrays), data=list(arrays.values()))
    arrays = values(V2_DTYPES) | {"empty": np.zeros((0, 2)), "q": tf.constant([1, 2], tf.qint8)}
    tf.raw_ops.SaveV2(
        prefix=paths["v2"],
        tensor_names=list(arrays),
        shape_and_slices=[""] * len(arrays),
        tensors=[tf.convert_to_tensor(array) for array in arrays.values()],
    )
    tf.raw_ops.SaveV2(
        prefix=paths["sliced"],
        tensor_names=["w", "w"],
        shape_and_slices=["3 0,1", "3 1,2"],
        tensors=[tf.constant([1.0]), tf.constant([2.0, 3.0])],
    )
    state = tf.train.Checkpoint(w=tf.Variable([1.0, 2.0]), data=iter(tf.data.Dataset.range(3)))
    manager = tf.train.CheckpointManager(state, paths["training"], max_to_keep=2)
    for _ in range(3):
        state.w.assign_add([1, 1])
        manager.save()
    return paths


@pytest.mark.parametrize("kind", ["v1", "v2", "sliced", "training"])
def test_reader(tf, paths, kind):
    path = paths[kind]
    ours, theirs = tfckpt.load_checkpoint(path), tf.train.load_checkpoint(path)
    assert tfckpt.train.list_variables(path) == tf.train.list_variables(path)
    assert ours.get_variable_to_shape_map() == theirs.get_variable_to_shape_map()
    dtypes = theirs.get_variable_to_dtype_map()
    assert ours.get_variable_to_dtype_map() == dtypes
    assert dtypes == ours.get_variable_to_dtype_map()
    for name, dtype in dtypes.items():
        assert ours.has_tensor(name) and ours.has_tensor(name.encode())
        assert not ours.has_tensor(f"{name}:0")
        if dtype == tf.variant:
            continue
        expected = theirs.get_tensor(name)
        for value in ours.get_tensor(name.encode()), tfckpt.load_variable(path, f"{name}:0"):
            assert (type(value), repr(value)) == (type(expected), repr(expected))
            assert np.array_equal(value, expected)
    if kind == "sliced":  # TensorFlow leaves the tensor out, and prints its slices' binary keys
        assert ours.debug_string() == b"w (DT_FLOAT) [3], 2 slices\n"
    else:
        assert sorted(ours.debug_string().split(b"\n")) == sorted(
            theirs.debug_string().split(b"\n")
        )


def test_dtypes(tf, paths):
    dtypes = tfckpt.load_checkpoint(paths["v2"]).get_variable_to_dtype_map()
    for ours in dtypes.values():
        theirs = tf.as_dtype(ours.name)
        assert (repr(ours), str(ours), hash(ours)) == (repr(theirs), str(theirs), hash(theirs))
        for attribute in "as_numpy_dtype", "as_datatype_enum", "size", "base_dtype":
            assert getattr(ours, attribute) == getattr(theirs, attribute), (ours, attribute)
        for kind in "bool", "complex", "floating", "integer", "quantized", "unsigned":
            assert getattr(ours, f"is_{kind}") == getattr(theirs, f"is_{kind}"), (ours, kind)
        for other in "float32", np.float32, np.dtype("int64"), tf.string, None, "nonsense":
            assert (ours == other) == (theirs == other)


def test_latest_checkpoint(tf, paths, tmp_path, monkeypatch):
    (tmp_path / "dangling").mkdir()
    (tmp_path / "dangling/checkpoint").write_text('model_checkpoint_path: "gone"\n')
    (tmp_path / "garbled").mkdir()
    (tmp_path / "garbled/checkpoint").write_text("not a state file")
    tfckpt.save({"a": 1}, tmp_path / "named/ckpt-1")
    (tmp_path / "named/best").write_text('model_checkpoint_path: "ckpt-1"\n')
    monkeypatch.chdir(tmp_path)
    assert tfckpt.latest_checkpoint(paths["training"]).endswith("ckpt-3")
    for arguments in [
        (paths["training"],),
        (paths["training"] + "/",),
        (paths["v1"],),
        (tmp_path,),
        ("absent",),
        ("dangling",),
        ("garbled",),
        ("named",),
        ("named", "best"),
        ("./named/", "best"),
        (tmp_path / "named", "best"),
    ]:
        assert tfckpt.latest_checkpoint(*arguments) == tf.train.latest_checkpoint(*arguments)


def test_a_folder_without_checkpoints_is_a_value_error(tf, tmp_path):
    for module in tfckpt, tf.train:
        with pytest.raises(ValueError):
            module.load_checkpoint(str(tmp_path))


def test_a_path_may_be_bytes(tf, paths):
    path = paths["v1"].encode()
    assert tfckpt.list_variables(path) == tf.train.list_variables(path)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("v2", []),
        ("v2", ["--all_tensors"]),
        ("v1", ["--all_tensors=True"]),
        ("v2", ["--all_tensors=false", "--all_tensor_names", "--tensor_name=long"]),
        ("v2", ["--tensor_name", "s/scalar", "--count_exclude_pattern=float|^s"]),
        ("v2", ["--tensor_name=long", "--printoptions", "threshold=5000", "suppress=true"]),
        ("v2", ["--tensor_name=absent"]),
        ("sliced", ["--all_tensors"]),
        ("training", []),
        ("training", ["--all_tensors"]),
    ],
)
def test_inspect_checkpoint_prints_the_same(tf, paths, capsys, monkeypatch, kind, flags):
    path = tf.train.latest_checkpoint(paths[kind]) if kind == "training" else paths[kind]
    flags = [f"--file_name={path}", *flags]
    monkeypatch.setattr(sys, "argv", ["inspect_checkpoint", *flags])
    monkeypatch.setattr("absl.app.run", lambda main, argv: main(argv))
    with np.printoptions():
        runpy.run_module("tensorflow.python.tools.inspect_checkpoint", run_name="__main__")
    expected = capsys.readouterr().out
    with np.printoptions():
        status = inspect_checkpoint.main(flags)
    assert capsys.readouterr().out == expected
    assert (status != 0) == ("not found" in expected)


def test_inspect_checkpoint_as_a_program(paths, tmp_path):
    tool = sys.executable, "-m", "tfckpt.inspect_checkpoint"
    assert run(*tool, "--file_name", paths["sliced"]).stdout.endswith("params: 3\n")
    assert "absent" in run(*tool, "--file_name", tmp_path / "absent", status=2).stderr
    assert "--file_name" in run(*tool, status=1).stdout
