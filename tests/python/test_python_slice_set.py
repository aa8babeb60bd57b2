"""SliceSet, against slicing the whole array."""

import numpy as np
import pytest

import tfckpt

PARTS = {"0,2:-": np.s_[:2], "2,2:0,3": np.s_[2:, :3], "3,1:3,2": np.s_[3:, 3:]}
NUMBERS = np.arange(20).reshape(4, 5)


@pytest.mark.parametrize(
    "whole", [NUMBERS.astype(">f4"), NUMBERS.astype(bytes).astype(object)], ids=["float", "string"]
)
def test_queries_around_a_hole(whole):
    slices = tfckpt.SliceSet((4, 5), whole.dtype)
    for i, (text, part) in enumerate(PARTS.items()):
        data = whole.copy(order="F")[part]
        slices.register(text, f"part {i}", data)
        data[...] = whole[0, 0]
    for query, part in [
        ("0,2:-", np.s_[:2]),
        ("1,2:0,3", np.s_[1:3, :3]),
        ("[-1]", np.s_[3:]),
        (np.s_[..., 1:2], np.s_[:, 1:2]),
    ]:
        assert slices.query(query).tolist() == whole[part].tolist()
    assert slices.query_meta("1,2:0,3") == [("0,2:-", "part 0"), ("2,2:0,3", "part 1")]
    for query in slices.query, slices.query_meta:
        with pytest.raises(tfckpt.IncompleteError):
            query("1,2:2,3")
    with pytest.raises(ValueError, match="overlap"):
        slices.register("1,2:3,2")


def test_slices_without_data_answer_only_query_meta():
    slices = tfckpt.SliceSet((2**40, 2**10), "f32")
    with pytest.raises(tfckpt.IncompleteError):
        slices.query("-:-")
    slices.register("0,2:-", "top")
    assert slices.query_meta("1,1:0,1") == [("0,2:-", "top")]
    with pytest.raises(tfckpt.IncompleteError):
        slices.query("1,1:0,1")


def test_data_must_fit():
    slices = tfckpt.SliceSet((4,), np.int8)
    for data in [1.5, 2], [1, 300], ["a", "b"], np.ones(2, np.int64), [1, 2, 3], 1:
        with pytest.raises(tfckpt.InvalidArgumentError):
            slices.register("0,2", data=data)
    slices.register("0,2", data=[1, -2])
    assert slices.query("0,2").tolist() == [1, -2]


def test_v1_bounds():
    bounds = {"float32": 4, "double": 8, np.int64: 10, np.uint8: 2, "bool": 1, "string": 0}
    assert {dtype: tfckpt.v1_max_bytes_per_element(dtype) for dtype in bounds} == bounds


@pytest.mark.parametrize(
    ("dtype", "fits", "overflows"),
    [("int4", 7, 8), ("uint2", 3, -1), ("float16", 65504, 1e9), ("float4_e2m1fn", 6, 7)],
)
def test_numbers_that_overflow_are_refused_by_sets_and_tables(dtype, fits, overflows):
    slices, table = tfckpt.SliceSet((1,), dtype), tfckpt.EmbeddingTable(1, dtype)
    with pytest.raises(ValueError, match="do not fit"):
        slices.register("-", data=[overflows])
    with pytest.raises(ValueError, match="do not fit"):
        table[0] = [overflows]
    slices.register("-", data=[fits])
    table[0] = [fits]
    assert slices.query("-").tolist() == table[0].tolist() == [fits]
