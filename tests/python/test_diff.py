"""diff against NumPy, across formats."""

import dataclasses
import json

import ml_dtypes
import numpy as np
import pytest

import tfckpt
from support import cli, cli_json

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def only_difference(a, b, **options):
    (found,) = tfckpt.diff({"x": a}, {"x": b}, **options).different
    return found


def place(mask_or_values):
    return np.unravel_index(mask_or_values.argmax(), mask_or_values.shape)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "complex64"])
@pytest.mark.parametrize(("rtol", "atol"), [(0, 0), (0.05, 0), (0.01, 0.1)])
def test_figures_equal_numpy(dtype, rtol, atol):
    random = np.random.default_rng(1)
    a = random.normal(size=(3, 401, 307)) * (1 + 2j if dtype == "complex64" else 1)
    b = a + random.normal(size=a.shape) * 0.1 * (random.random(a.shape) < 0.3)
    b[0, 5, :3], a[1, 7, :2], b[2, 400, 306] = [0, np.nan, np.inf], [np.nan, -np.inf], np.nan
    a[2, 0, :2] = b[2, 0, :2] = [np.nan, np.inf]
    a, b = a.astype(dtype), b.astype(dtype)
    found = only_difference(a, b, rtol=rtol, atol=atol)

    x, y = (array.astype(complex if dtype == "complex64" else float) for array in (a, b))
    differs = ~np.isclose(x, y, rtol, atol, equal_nan=True)
    distance = np.where(np.isfinite(x) & np.isfinite(y), np.abs(x - y), 0)
    relative = np.where((y != 0) & (distance > 0), distance / np.abs(y), 0)
    assert (found.reason, found.compared, found.differing) == ("values", a.size, differs.sum())
    assert (found.first_at, found.max_abs_at) == (place(differs), place(distance))
    assert found.max_rel_at == place(relative)
    assert (found.max_abs, found.max_rel) == pytest.approx((distance.max(), relative.max()), 1e-15)
    assert (found.new_nan, found.new_inf, found.gone_nan, found.gone_inf) == (2, 1, 1, 1)


def test_integers_are_exact():
    assert only_difference(np.array([2**62]), np.array([2**62 + 1])).max_abs == 1
    assert only_difference(np.array([-(2**63)]), np.array([2**63 - 1])).max_abs == 2**64 - 1
    large = np.array([0, 2**64 - 2], np.uint64), np.array([2**64 - 2, 0], np.uint64) + np.uint64(1)
    assert only_difference(*large).max_abs == 2**64 - 1
    assert (
        only_difference(np.array([-8], ml_dtypes.int4), np.array([7], ml_dtypes.int4)).max_abs == 15
    )
    assert only_difference(np.array([1, 5]), np.array([3, 8]), atol=2.5).differing == 1


def test_ties_go_to_the_first_place_on_any_threads():
    a = np.ones((2000, 1000), np.float32)
    b = a.copy()
    b[[1999, 700, 1200], [0, 999, 3]] = 2
    for threads in (1, 2, 5):
        found = only_difference(a, b, threads=threads)
        assert found.first_at == found.max_abs_at == found.max_rel_at == (700, 999)


def test_what_counts_as_the_same():
    a = {"zero": np.array([0.0, np.nan]), "near": np.array([1.0]), "none": np.zeros((0, 2))}
    b = {**a, "zero": np.array([-0.0, -np.nan]), "near": np.array([1.001])}
    assert tfckpt.diff(a, b)
    result = tfckpt.diff(a, b, rtol=0.01)
    assert (result.same, result.equal, result.close) == (True, 2, 1)
    with pytest.raises(ValueError, match="tolerance"):
        tfckpt.diff(a, b, atol=-1)


def test_equal_checksums_prove_nothing(tmp_path):
    a = np.zeros(16, np.uint8)
    b = a.copy()
    b[:5] = list(bytes.fromhex("f176ec0501"))  # the CRC32C polynomial, which no checksum can see
    tfckpt.save({"x": a}, tmp_path / "a")
    tfckpt.save({"x": b}, tmp_path / "b")
    assert (tmp_path / "a.index").read_bytes() == (tmp_path / "b.index").read_bytes()
    assert "5 of 16 differ" in cli("diff", tmp_path / "a", tmp_path / "b", status=1).stdout


def test_any_two_formats_and_layouts(tf, tmp_path):
    matrix = np.random.default_rng(0).random((600, 400), np.float32)
    tensors = {"matrix": matrix, "step": np.int64(7), "words": np.array([b"a", b""], object)}
    names, data = ["matrix", "matrix", "step", "words"], [*np.split(matrix, 2, 1), 7, [b"a", b""]]
    specs = ["600 400 -:0,200", "600 400 -:200,200", "", ""]
    data[2] = np.int64(7)
    paths = [tmp_path / name for name in ("v1", "v2", "m.safetensors", "m.npz")]
    tf.raw_ops.SaveSlices(
        filename=str(paths[0]), tensor_names=names, shapes_and_slices=specs, data=data
    )
    tf.raw_ops.SaveV2(
        prefix=str(paths[1]), tensor_names=names, shape_and_slices=specs, tensors=data
    )
    tfckpt.save(tensors, paths[2])
    tfckpt.save(tensors, paths[3])
    changed = {**tensors, "matrix": matrix.copy()}
    changed["matrix"][599, 201] += 1
    for a in paths:
        assert all(tfckpt.diff(a, b).equal == 3 for b in paths)
        assert [d.max_abs_at for d in tfckpt.diff(a, changed).different] == [(599, 201)]


def test_command_reports_each_kind_of_difference(tmp_path):
    ones = np.ones((2, 3), np.float32)
    words = np.array([b"a", b"b"], object)
    a = {
        "gone": ones,
        "shape": ones,
        "dtype": ones * 1.001,
        "nan": ones,
        "same": ones,
        "text": words,
    }
    b = {**a, "new": ones, "shape": ones.T, "dtype": ones.astype("bfloat16"), "text": words[::-1]}
    b["nan"] = np.where(np.eye(2, 3, 2), np.nan, ones)
    del b["gone"]
    paths = tmp_path / "a", tmp_path / "b.safetensors"
    tfckpt.save(a, paths[0])
    tfckpt.save(b, paths[1])

    printed = cli_json("diff", *paths, status=1)
    assert (printed["only_in_a"], printed["only_in_b"], printed["equal"]) == (["gone"], ["new"], 1)
    assert [(d["name"], d["reason"], d["max_abs"]) for d in printed["different"]] == [
        ("dtype", "dtype", pytest.approx(0.001, 1e-3)),
        ("nan", "values", None),
        ("shape", "shape", None),
        ("text", "values", None),
    ]
    assert printed == json.loads(json.dumps(dataclasses.asdict(tfckpt.diff(*paths))))
    text = cli("diff", *paths, status=1).stdout
    assert "nan: 1 NaN appeared; 1 of 6 differ, first at [0, 2]" in text
    assert "shape: shape [2, 3] vs [3, 2]" in text

    assert cli("diff", *paths, "--include", "same").stdout == "same: 1 tensor equal\n"
    assert cli_json("diff", *paths, "--include", "new", status=1)["only_in_b"] == ["new"]
    assert "matches no tensor" in cli("diff", *paths, "--exclude", "typo", status=2).stderr


def test_holes(tmp_path):
    for name, spec, values in [
        ("a", "0,2", [1.0, 2]),
        ("b", "0,2", [1.0, 3]),
        ("c", "1,2", [2.0, 3]),
    ]:
        with tfckpt.Writer(tmp_path / name) as writer:
            writer.add_slice("x", (4,), spec, np.array(values))
    assert tfckpt.diff(tmp_path / "a", tmp_path / "a").same
    assert tfckpt.diff(tmp_path / "a", tmp_path / "b").different[0].first_at == (1,)
    assert tfckpt.diff(tmp_path / "a", tmp_path / "c").different[0].reason == "slices"
    assert tfckpt.diff(tmp_path / "a", {"x": np.arange(1.0, 5)}).different[0].reason == "slices"
