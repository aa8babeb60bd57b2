"""Value summaries, beside those that TensorFlow puts in a failed assertion."""

import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import tfckpt
from checkpoints import save
from support import tensorflow

FLOATS = ["float16", "float32", "float64", "bfloat16", "float8_e5m2", "float8_e4m3fn"]
INTEGERS = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]


def oracle(tensor, max_entries):
    tf = tensorflow()
    with pytest.raises(tf.errors.InvalidArgumentError) as failure:
        tf.raw_ops.Assert(condition=False, data=[tensor], summarize=max_entries)
    return failure.value.message.split("assertion failed: [")[1].rsplit("] [Op:Assert]")[0]


def check(folder, tensor, max_entries):
    prefix = save(folder / "m", {"x": tensor})
    assert tfckpt.summarize(prefix, max_entries=max_entries) == {"x": oracle(tensor, max_entries)}


@given(
    shape=array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=4),
    dtype=st.sampled_from(["int32", "bool", "complex64", "S"]),
    max_entries=st.integers(-1, 40),
)
def test_brackets_and_ellipses(tmp_path, shape, dtype, max_entries):
    check(tmp_path, np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype), max_entries)


@pytest.mark.parametrize("dtype", ["int32", "bool"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3,), (2, 2), (2, 3, 2)])
def test_every_limit(tmp_path, dtype, shape):
    for max_entries in range(-1, 14):
        check(tmp_path, np.ones(shape, dtype), max_entries)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats(tmp_path, dtype):
    patterns = np.frombuffer(np.random.default_rng(2).bytes(16000), dtype)
    with np.errstate(all="ignore"):
        round_numbers = np.array([0, -0.0, np.inf, -np.inf, *10.0 ** np.arange(-20, 21)]).astype(
            dtype
        )
        values = np.concatenate([patterns, round_numbers])
        size = abs(values.astype("f8"))
    # An op takes float32 and float64 subnormals for zero.
    subnormal = (size > 0) & (size < np.finfo("f8" if dtype == "float64" else "f4").tiny)
    check(tmp_path, values[~subnormal], -1)


def test_subnormals():
    data = tfckpt.dumps({"x": np.float32([1e-40])}, format="tf-v1")
    assert tfckpt.summarize(data) == {"x": "9.99995e-41"}


@pytest.mark.parametrize("dtype", [*INTEGERS, "int4", "uint4"])
def test_integers(tmp_path, dtype):
    limits = ml_dtypes.iinfo(dtype)
    check(tmp_path, np.array([limits.min, 0, 5, limits.max], dtype), 10)


@pytest.mark.parametrize("dtype", ["qint8", "quint8", "qint16", "quint16", "qint32"])
def test_quantized(tmp_path, tf, dtype):
    check(tmp_path, tf.constant([[1, 2], [100, 4]], tf.as_dtype(dtype)), 3)


def test_strings_variants_and_unprintable_floats(tmp_path, tf):
    check(tmp_path, tf.constant([bytes(range(128)), b"", b"\x001", "é€"]), 10)
    check(tmp_path, np.ones((2, 2), ml_dtypes.float8_e5m2fnuz), 3)
    one = tf.raw_ops.EmptyTensorList(
        element_shape=[1], max_num_elements=-1, element_dtype="float32"
    )
    check(tmp_path, tf.stack([one, one]), 10)


def test_only_the_values_needed_are_read(tmp_path):
    prefix = save(tmp_path / "m", {("w", f"{2**40} 4 0,3:-"): np.arange(12).reshape(3, 4)})
    assert tfckpt.summarize(prefix) == {"w": "[0 1 2 3][4 5 6 7][8 9...]..."}


def test_a_federated_report(corpus):
    folder = corpus / "federated" / "v1_summary"
    expected = json.loads((folder / "summary.json").read_text())
    assert tfckpt.summarize((folder / "report.ckpt").read_bytes()) == expected
