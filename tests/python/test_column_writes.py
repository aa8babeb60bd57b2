"""Writing a tensor as many narrow slices must not read it once for each."""

import numpy as np
import pytest

import tfckpt
from support import bytes_read, cli
from tf_ops import assert_same

NUMBERS = np.random.default_rng(0).integers(0, 1000, (9000, 131), dtype="i4")
VALUES = {
    "float32": NUMBERS.astype("f4"),
    "int32": NUMBERS,
    "rank 3": NUMBERS.reshape(3000, 131, 3),
    "string": NUMBERS[:3000].astype("S").astype(object),
}


def passes_over(folder, job):
    """How many times the job reads as much as the folder holds."""
    size = sum(path.stat().st_size for path in folder.iterdir())
    before = bytes_read()
    job()
    return (bytes_read() - before) / size


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("format", ["tf-v2", "tf-v1"])
@pytest.mark.parametrize("kind", VALUES)
def test_narrow_slices_share_their_reads(tmp_path, kind, format, transpose):
    value, source, target = VALUES[kind], tmp_path / "in" / "ck", tmp_path / "out"
    tfckpt.save({"w": value}, source, format)
    edits = {"partition": "w=64:1"}
    if transpose:
        edits = {"partition": "w=64:0", "transpose": "w=1,0,2" if value.ndim == 3 else "w"}
    passes = passes_over(
        source.parent, lambda: tfckpt.convert(source, target, format=format, **edits)
    )
    assert passes < 12  # encoded values are also indexed and measured
    assert_same(tfckpt.load(target)["w"], value.swapaxes(0, 1) if transpose else value)


def test_a_mean_in_columns_reads_each_input_about_once(tmp_path):
    value, inputs = VALUES["float32"], [tmp_path / "in" / "whole", tmp_path / "in" / "columns"]
    tfckpt.save({"w": value}, inputs[0])
    tfckpt.save({"w": value * 3}, tmp_path / "other")
    tfckpt.convert(tmp_path / "other", inputs[1], partition="w=64:1")
    assert passes_over(tmp_path / "in", lambda: tfckpt.average(inputs, tmp_path / "out")) < 2.5
    assert_same(tfckpt.load(tmp_path / "out")["w"], value * 2)


@pytest.mark.parametrize("kind", ["int32", "string"])
def test_slices_that_were_measured_together_go_to_different_files(tmp_path, kind):
    tfckpt.save({"w": VALUES[kind]}, tmp_path / "in")
    options = "--format=tf-v1", "--partition=w=131:1", "--shards=50"
    cli("convert", tmp_path / "in", "-o", tmp_path / "out", *options)
    assert_same(tfckpt.load(tmp_path / "out")["w"], VALUES[kind])


def test_a_row_of_long_strings_is_dealt_out_in_parts(tmp_path):
    value = VALUES["string"].copy()
    value[1500, 2:10] = b"x" * 2**20
    tfckpt.save({"w": value}, tmp_path / "in")
    tfckpt.convert(tmp_path / "in", tmp_path / "out", partition="w=30:1")
    assert_same(tfckpt.load(tmp_path / "out")["w"], value)
