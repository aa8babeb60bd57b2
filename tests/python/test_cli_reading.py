"""ls, show and verify, on what TensorFlow wrote."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfckpt
from checkpoints import data_file, flip_bit, index_file, save
from cli_support import names_in, shown
from support import COMMAND, cli, cli_json, peak_memory

CUBE = np.arange(12 * 11 * 10).reshape(12, 11, 10)
HOLED = {
    ("w", "4 5 0,2:-"): np.zeros((2, 5), "f4"),
    ("w", "4 5 2,2:0,3"): np.zeros((2, 3), "f4"),
    ("w", "4 5 3,1:3,2"): np.zeros((1, 2), "f4"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tensors = {
        "cube": CUBE,
        "empty": np.zeros((2, 0), bool),
        ("parts", "4 0,2"): np.float32([0.5, -10]),
        ("parts", "4 2,2"): np.float32([np.nan, 0.125]),
        "step": np.int32(7),
    }
    return save(tmp_path_factory.mktemp("model") / "m", tensors)


def values_text(*arguments):
    return cli("show", *arguments).stdout.split("\n", 1)[1].rstrip("\n")


def test_ls(model):
    assert cli("ls", "m", cwd=model.parent).stdout == (
        "name   dtype    shape            size\n"
        "cube   int64    [12, 11, 10]  10.6 kB\n"
        "empty  bool     [2, 0]            0 B\n"
        "parts  float32  [4]              16 B  2 slices\n"
        "step   int32    []                4 B\n"
        "\n"
        "m (tf-v2): 4 tensors, 1,325 values, 10.6 kB\n"
    )
    listed = cli_json("ls", model, "--include", "s", "--exclude", "^c|y")
    assert (listed["path"], listed["format"]) == (str(model), "tf-v2")
    assert listed["tensors"] == [
        {"name": "parts", "dtype": "float32", "shape": [4], "bytes": 16, "slices": ["0,2", "2,2"]},
        {"name": "step", "dtype": "int32", "shape": [], "bytes": 4, "slices": []},
    ]
    assert "nothing" in cli("ls", model, "--include", "nothing", status=2).stderr


def test_ls_tells_weights_from_optimizer_state_with_only_an_index(tmp_path):
    prefix = save(tmp_path / "m", dict.fromkeys(["w", "w/Adam", "w/Adam_1"], np.ones(250, "f4")))
    data_file(prefix).unlink()
    result = cli("ls", prefix)
    assert result.stdout.endswith("\nweights 1.0 kB, optimizer state 2.0 kB\n")
    assert "m.data-00000-of-00001 is missing" in result.stderr
    assert not cli("ls", prefix, "--quiet").stderr
    selected = cli_json("ls", prefix, "--include", "_1")
    assert (selected["weight_bytes"], selected["optimizer_bytes"]) == (0, 1000)


@pytest.mark.parametrize("version", [1, 2])
def test_ls_draws_slices_and_holes(tmp_path, version):
    text = cli("ls", save(tmp_path / "m", HOLED, version), "--slices").stdout
    assert "3 slices, incomplete" in text
    assert "  0 aaaaa\n  1 aaaaa\n  2 bbb..\n  3 bbbcc\n" in text
    assert "  a 0,2:-\n  b 2,2:0,3\n  c 3,1:3,2\n" in text
    assert "2,1:3,2" in text


def test_ls_draws_a_hole_too_small_for_a_character(tmp_path):
    parts = {("v", "4800 0,250"): np.zeros(250), ("v", "4800 251,4549"): np.zeros(4549)}
    assert f"  aa:{'b' * 45}\n" in cli("ls", save(tmp_path / "m", parts), "--slices").stdout


def test_json_is_valid_for_any_bytes(tmp_path):
    odd = [bytes(range(1, 256)), b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80", b"a\xe2\x82"]
    odd += ['"\\é\u2028\U0001f600'.encode(), b"a\0b"]
    prefix = save(tmp_path / "m", {name: name for name in odd})
    tensors = json.loads(cli("show", prefix, "--json", text=False).stdout.decode())["tensors"]
    for key in ["name", "values"]:
        assert [tensor[key].encode(errors="surrogateescape") for tensor in tensors] == sorted(odd)


def test_show_lays_arrays_out_as_numpy_does(model):
    assert values_text(model, "cube") == str(CUBE)
    assert values_text(model, "cube", "--slice", "[-2:, :3]") == str(CUBE[-2:, :3])
    assert values_text(model, "cube", "--slice", "10,2:0,3:-") == str(CUBE[-2:, :3])
    assert values_text(model, "cube", "--rows", "11, 0,-1") == str(CUBE[[11, 0, -1]])
    assert values_text(model, "cube", "--all") == np.array2string(CUBE, threshold=CUBE.size)
    assert cli("show", model, "--exclude", "cube").stdout == (
        "empty  bool  [2, 0]\n[]\n\n"
        "parts  float32  [4]\n[  0.5   -10.0   nan       0.125]\n\n"
        "step  int32  []\n7\n"
    )


@given(st.integers(1, CUBE.size + 10))
def test_show_max(model, most):
    tensor = cli_json("show", model, "cube", "--max", most)["tensors"][0]
    expected = CUBE[np.ix_(*tensor["indices"])]
    assert tensor["values"] == expected.tolist()
    assert most / 2 <= expected.size <= most
    text = values_text(model, "cube", "--max", most)
    assert [int(number) for number in re.findall(r"\d+", text)] == expected.ravel().tolist()
    assert ("..." in text) == (most < CUBE.size)
    assert text.count("[") == text.count("]")


@pytest.mark.parametrize("shape", [(10000,), (5000, 1), (3, 4099), (7, 9, 11, 13)])
def test_show_all_crosses_batches(tmp_path, shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    prefix = save(tmp_path / "m", {"numbers": values, "strings": values.astype("S")})
    assert shown(prefix, "numbers") == values.tolist()
    assert shown(prefix, "strings") == values.astype(str).tolist()
    text = values_text(prefix, "numbers", "--all")
    assert re.findall(r"\d+", text) == values.ravel().astype(str).tolist()
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_have_the_fewest_digits_that_read_back(tmp_path, dtype):
    info = np.finfo(dtype)
    patterns = (
        np.arange(1 << 16, dtype="u2") if dtype == "f2" else np.random.default_rng(1).bytes(80000)
    )
    powers = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp)).astype(dtype)
    values = np.concatenate([np.frombuffer(patterns, dtype), powers])
    texts = values_text(save(tmp_path / "m", {"x": values}), "x", "--all").strip("[]").split()
    for value, text in zip(values, texts, strict=True):
        whole = np.isfinite(value) and abs(float(value)) < 1e16 and value == int(value)
        assert text == repr(float(value if whole else str(value)))


def test_show_other_dtypes(tmp_path, tf):
    cases = {
        "bfloat16": (np.array([0.1, 3], ml_dtypes.bfloat16), "[0.1 3.0]", [0.1, 3]),
        "bool": (np.array([True, False]), "[ true false]", [True, False]),
        "complex": (np.complex64([1 - 0.1j]), "[1.0-0.1j]", [[1, -0.1]]),
        "float8": (np.array([0.875], ml_dtypes.float8_e4m3fn), "[0.875]", [0.875]),
        "int4": (np.array([-8, 7], ml_dtypes.int4), "[-8  7]", [-8, 7]),
        "int64": (np.int64(-(2**63)), str(-(2**63)), -(2**63)),
        "special": (np.float32([np.nan, -np.inf]), "[ nan -inf]", ["NaN", "-Infinity"]),
        "string": ([b'a"\n', b""], '["a\\"\\n" ""]', ['a"\n', ""]),
        "uint64": (np.uint64(2**64 - 1), str(2**64 - 1), 2**64 - 1),
    }
    prefix = save(tmp_path / "m", {name: case[0] for name, case in cases.items()})
    for name, (_, text, values) in cases.items():
        assert values_text(prefix, name) == text
        assert shown(prefix, name) == values
    variant = tf.raw_ops.EmptyTensorList(
        element_shape=[1], max_num_elements=-1, element_dtype="float32"
    )
    assert values_text(save(tmp_path / "v", {"list": variant}), "list") == "<TensorList>"


def test_show_cuts_long_strings_between_characters(tmp_path):
    prefix = save(tmp_path / "m", {"s": "€" * 1000})
    assert values_text(prefix, "s") == f'"{"€" * 66}"...(3.0 kB)'
    assert values_text(prefix, "s", "--all") == f'"{"€" * 1000}"'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cub", "'cube'"),
        ("parts/part_1", "'parts'"),
        ("cube --rows 12", "tensor 'cube': there is no row 12"),
        ("cube --rows 1,,2", "--rows takes whole numbers"),
        ("step --rows 0", "a scalar has no rows"),
        ("cube --slice 0,13:-:-", "tensor 'cube'"),
        ("cube --slice [0] --rows 1", "not both"),
        ("cube --max 3 --all", "not both"),
        ("cube --describe", "--include"),
    ],
)
def test_show_refuses(model, arguments, message):
    assert message in cli("show", model, *arguments.split(), status=2).stderr


def test_show_describe(model):
    line = "{dtype: 1, shape: {4}, values: {0.5, -10, nan, 0.125}}"
    assert cli("show", model, "--describe", "--include", "parts").stdout == f"parts {line}\n"
    assert cli_json("show", model, "--describe")["parts"] == line


@pytest.mark.parametrize("shape", [(), (9001,), (3, 3001), (1500, 2, 3), (5000, 1)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "bool"])
def test_json_holds_every_value_of_rows_of_any_length(tmp_path, shape, dtype):
    rng = np.random.default_rng(0)
    values = np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-18, 18, shape), dtype)
    if values.dtype.kind == "f":
        values.flat[7::1000] = np.nan, np.inf, -np.inf
    tensor = cli_json("show", save(tmp_path / "m", {"t": values}))["tensors"][0]
    np.testing.assert_array_equal(np.array(tensor["values"], dtype), values, strict=True)


def test_rows_of_an_embedding_table_are_its_ids(tmp_path):
    table = tfckpt.EmbeddingTable(1)
    table.set([70, -1, 0], [[1], [2], [3]])
    tfckpt.save({"t": table}, tmp_path / "m", format="elasticdl")
    tensor = cli_json("show", tmp_path / "m", "--rows=0,-1,70,0")["tensors"][0]
    assert (tensor["ids"], tensor["values"]) == ([0, -1, 70, 0], [[3], [2], [1], [3]])
    assert (
        cli("show", tmp_path / "m", "--rows=70").stdout == "t  float32  [3, 1]  ids 70\n[[1.0]]\n"
    )
    assert "no row has the id 1" in cli("show", tmp_path / "m", "--rows=1", status=2).stderr


def test_show_reads_only_what_it_prints(tmp_path):
    huge = {("w", f"{2**40} 3 0,2:-"): np.ones((2, 3), "f4")}
    assert shown(save(tmp_path / "huge", huge), "w", "--rows", "1") == [[1, 1, 1]]
    large = save(tmp_path / "large", {"w": np.ones((4096, 4096), "f4")})
    small = save(tmp_path / "small", {"w": np.ones(1, "f4")})
    assert peak_memory(COMMAND, "show", large) - peak_memory(COMMAND, "show", small) < 16e6


def test_damage_to_one_tensor_hides_no_other(tmp_path):
    prefix = save(tmp_path / "m", {name: np.float32([1, 2]) for name in "abc"})
    assert cli("verify", prefix).stdout == f"ok: {prefix}: 3 tensors, 24 B\n"
    flip_bit(data_file(prefix), 0)
    flip_bit(data_file(prefix), 16)
    report = cli("verify", prefix, status=1).stdout
    assert re.findall(r"tensor '(.)'.*checksum", report) == ["a", "c"]
    assert report.endswith(f"damaged: {prefix}: 2 of 3 tensors\n")
    verdict = cli_json("verify", prefix, status=1)
    assert (verdict["ok"], [damage["name"] for damage in verdict["damage"]]) == (False, ["a", "c"])
    assert cli_json("verify", prefix, "--include", "b")["ok"]
    result = cli("show", prefix, status=2)
    assert result.stdout.count("[1.0 2.0]") == 1
    assert "could not show 2 of 3 tensors" in result.stderr
    tensors = cli_json("show", prefix, status=2)["tensors"]
    assert [("values" in t, "error" in t) for t in tensors] == [(0, 1), (1, 0), (0, 1)]
    assert shown(prefix, "a", "--no-verify") == [1.0000001, 2]


def test_json_stays_valid_when_reading_fails_halfway(tmp_path):
    prefix = save(tmp_path / "m", {("w", "9 1000 0,5:-"): np.ones((5, 1000), "i4")})
    assert "missing" in cli_json("show", prefix, status=2)["tensors"][0]["error"]


def test_a_damaged_block_of_the_index(tmp_path):
    tensors = {f"{number:04}" + "x" * 300: np.int32(number) for number in range(2000)}
    first, *_, last = tensors
    prefix = save(tmp_path / "m", tensors)
    assert names_in(prefix) == list(tensors)
    flip_bit(index_file(prefix), 300_000)
    assert "m.index" in cli("ls", prefix, status=2).stderr
    assert (shown(prefix, first), shown(prefix, last)) == (0, 1999)
    assert "m.index" in cli("show", prefix, list(tensors)[1000], status=2).stderr
    assert "its catalogue, and 0 of" in cli("verify", prefix, status=1).stdout
    assert "m.index" in cli("verify", prefix, "--include", "^0000", status=1).stdout


def test_verify_exit_statuses(tmp_path):
    prefix = save(tmp_path / "m", HOLED)
    assert "2,1:3,2" in cli("verify", prefix, status=1).stdout
    index_file(prefix).write_bytes(index_file(prefix).read_bytes()[:-9])
    assert "truncated" in cli("verify", prefix, status=1).stdout
    assert cli_json("verify", prefix, status=1)["damage"][0]["name"] is None
    assert "no such file" in cli("verify", tmp_path / "absent", status=2).stderr


def test_verify_says_when_there_are_no_checksums(model, tmp_path):
    cli("convert", model, "-o", tmp_path / "m.safetensors")
    assert "no checksums" in cli("verify", tmp_path / "m.safetensors").stdout
