"""npz against NumPy, and against the zip readers of Python and Info-ZIP."""

import io
import os
import pickle
import struct
import time
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

import tfckpt
from flat_support import NUMPY_DTYPES, archive, arrays_of, assert_same, misfits, random_array
from support import COMMAND, cli, peak_memory, run

each_saver = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
each_layout = pytest.mark.parametrize("layout", ["stored", "deflate"])

# What the first release wrote for misfits(). Every later one must read it.
GOLDEN = {
    "w": np.array([1, 2], "f4"),
    "brain": np.array([0x3F80], "u2"),
    "nibble": np.array([3], "u1"),
    "pair": np.array([1 + 2j], "c16"),
    "__tfckpt__.0": np.array([7], "u1"),
    "__tfckpt__.7": np.array([8], "u1"),
    "__tfckpt__": np.frombuffer(
        b'{"version":1,"tensors":['
        b'{"name":"brain","dtype":"bfloat16","shape":[1]},'
        b'{"name":"nibble","dtype":"int4","shape":[1]},'
        b'{"name":"__tfckpt__","dtype":"uint8","shape":[1],"key":"__tfckpt__.0"},'
        b'{"name_hex":"ff","dtype":"uint8","shape":[1],"key":"__tfckpt__.7"},'
        b'{"name":"words","dtype":"string","shape":[3],"data":"0200026162ff00"},'
        b'{"name":"opaque","dtype":"variant","shape":[1],"data":"0176"}'
        b'],"properties":[]}',
        "u1",
    ),
}


def saved(save, arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def numpy_load(contents):
    with np.load(io.BytesIO(contents), allow_pickle=False) as file:
        return dict(file)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@each_saver
def test_the_first_version_of_the_manifest_is_written_and_read(save):
    assert_same(tfckpt.load(saved(save, GOLDEN)), misfits())
    assert_same(numpy_load(tfckpt.dumps(misfits(), "npz")), GOLDEN)


@each_layout
def test_numpy_and_unzip_read_ours(tmp_path, layout):
    arrays = arrays_of(NUMPY_DTYPES) | {
        "noise": random_array("u1", 10_000_000),
        "zeros/\u540d": np.zeros((1000, 1000)),
    }
    path = tmp_path / "a.npz"
    tfckpt.save(arrays, path, layout=layout)
    assert_same(numpy_load(path.read_bytes()), arrays)
    assert (path.stat().st_size < 10_200_000) == (layout == "deflate")
    assert os.listdir(tmp_path) == ["a.npz"]
    run("unzip", "-tqq", path)  # unlike Python, it reads the sizes and CRCs in local headers


def test_an_unknown_layout_is_refused(tmp_path):
    with pytest.raises(ValueError, match="'stored' and 'deflate'"):
        tfckpt.save({}, tmp_path / "a.npz", layout="zstd", dry_run=True)
    with pytest.raises(ValueError, match="'stored' and 'deflate'"):
        tfckpt.dumps({}, "npz", layout="zstd")


@each_saver
def test_we_read_every_dtype_in_either_order_of_bytes_and_axes(save):
    arrays = arrays_of(NUMPY_DTYPES)
    for order in "CF":
        for byte_order in "<>":
            stored = {
                name: array.astype(array.dtype.newbyteorder(byte_order), order)
                for name, array in arrays.items()
            }
            assert_same(tfckpt.load(saved(save, stored)), arrays)


def test_an_empty_archive_passes_both_ways():
    assert tfckpt.load(saved(np.savez, {})) == numpy_load(tfckpt.dumps({}, "npz")) == {}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_we_read_each_version_of_npy(version):
    array = np.arange(6).reshape(2, 3)
    assert_same(tfckpt.load(archive({"a.npy": npy(array, version), "b/": b""})), {"a": array})


def test_we_read_what_python_2_wrote():
    header = b"{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }\n"
    member = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + b"\1\2"
    assert tfckpt.load(archive({"a.npy": member}))["a"].tolist() == [[1, 2]]


@given(
    st_numpy.arrays(
        st_numpy.byte_string_dtypes() | st_numpy.unicode_string_dtypes(),
        st_numpy.array_shapes(min_dims=0, min_side=0),
    ),
    st.sampled_from("CF"),
    st.sampled_from([np.savez, np.savez_compressed]),
)
def test_strings_of_one_width_are_read_as_numpy_gives_them(array, order, save):
    got = tfckpt.load(saved(save, {"a": array.copy(order)}))["a"]
    assert got.shape == array.shape
    assert list(got.flat) == [s.encode() if isinstance(s, str) else s for s in array.flat]


@each_saver
def test_boxes_of_large_members_are_read_in_any_order(tmp_path, save):
    random = np.random.default_rng(0)
    array = random.integers(100, size=(60, 70, 80)).astype("f4")
    save(tmp_path / "a.npz", c=array, f=np.asfortranarray(array), big=array.astype(">f4"))
    with tfckpt.open(tmp_path / "a.npz") as checkpoint:
        for _ in range(20):
            box = tuple(slice(*sorted(random.integers(size + 1, size=2))) for size in array.shape)
            for tensor in checkpoint.values():
                assert np.array_equal(tensor[box], array[box])


def test_reading_a_deflated_member_backwards_is_not_quadratic(tmp_path):
    array = np.random.default_rng(0).integers(9, size=(2000, 2000), dtype="i4")
    tfckpt.save({"a": array}, tmp_path / "a.npz", layout="deflate")
    with tfckpt.open(tmp_path / "a.npz") as checkpoint:
        began = time.process_time()
        assert np.array_equal(checkpoint["a"][...], array)
        once = time.process_time() - began
        for row in reversed(range(2000)):
            assert checkpoint["a"][row][0] == array[row, 0]
        assert time.process_time() - began < 100 * once  # starting again each time takes 1000


@each_saver
def test_a_large_fortran_array_converts_in_bounded_memory(tmp_path, save):
    array = np.zeros((5000, 5000), "f4", order="F")
    array[::7, ::13] = np.arange(5000)[::7, None]
    save(tmp_path / "a.npz", a=array)
    peak = peak_memory(COMMAND, "convert", tmp_path / "a.npz", "-o", tmp_path / "b.safetensors")
    assert peak < 64e6
    assert np.array_equal(tfckpt.load(tmp_path / "b.safetensors")["a"], array)


def test_zip64_is_written_and_read(monkeypatch):
    many = {f"t{i}": np.int32(i) for i in range(70_000)}
    contents = tfckpt.dumps(many, "npz")
    with np.load(io.BytesIO(contents)) as file:
        assert len(file.files) == 70_000
        assert file["t69999"] == 69_999
    assert tfckpt.load(contents) == many

    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # as if every size and offset were large
    arrays = arrays_of(["f4"])
    for save in (np.savez, np.savez_compressed):
        assert_same(tfckpt.load(saved(save, arrays)), arrays)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize(
    ("member", "words"),
    [
        (npy(np.array([Trap()])), "pickled"),
        (npy(np.array([], object)), "pickled"),
        (npy(np.zeros(2, [("a", "i4")])), "structured"),
        (npy(np.zeros(2, "M8[s]")), "M8"),
        (npy(np.zeros(2, "V2")), "bfloat16"),
        (npy(np.array(["\ud800"])), "Unicode"),
        (npy(np.zeros(2)).replace(b"(2,), }" + b" " * 12, b"(2000000000000,), }"), "not fit"),
        (npy(np.zeros(2)).replace(b"False", b"eval("), "malformed"),
        (pickle.dumps(Trap()), "not a NumPy array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_member_that_is_no_tensor_is_refused_by_name(tmp_path, member, words):
    path = tmp_path / "a.npz"
    path.write_bytes(archive({"good.npy": npy(np.arange(3)), "odd.npy": member}))
    with pytest.raises(tfckpt.Error, match=f"'odd'.*{words}"):
        tfckpt.load(path)
    assert words in cli("convert", path, "-o", tmp_path / "b.safetensors", status=2).stderr
    assert_same(tfckpt.load(path, exclude="odd"), {"good": np.arange(3)})


def test_other_methods_of_compression_are_refused_by_name():
    with pytest.raises(tfckpt.Error, match=r"'a'.*other than deflate"):
        tfckpt.load(archive({"a.npy": npy(np.arange(3))}, zipfile.ZIP_BZIP2))


@each_saver
def test_damage_is_found_and_spares_the_other_members(save):
    arrays = {"a": random_array("u1", 1_000_000), "b": np.arange(3)}
    contents = bytearray(saved(save, arrays))
    contents[900_000] ^= 1
    with tfckpt.open(contents) as checkpoint:
        assert checkpoint["b"][...].tolist() == [0, 1, 2]
        with pytest.raises(tfckpt.Error, match=r"'a'.*checksum"):
            checkpoint["a"][:10]
    assert (tfckpt.load(contents, verify=False)["a"] != arrays["a"]).sum() == 1
    with pytest.raises(tfckpt.Error, match="truncated"):
        tfckpt.open(contents[:-1])


@pytest.mark.parametrize("writer", ["stored", "deflate", np.savez, np.savez_compressed])
def test_the_start_of_a_truncated_archive_is_rescued(tmp_path, writer):
    ours = isinstance(writer, str)
    kept = misfits() if ours else arrays_of(["f4"])
    arrays = kept | {"\udcff\udcff" if ours else "last": random_array("u1", 100_000)}
    contents = tfckpt.dumps(arrays, "npz", layout=writer) if ours else saved(writer, arrays)
    (tmp_path / "a.npz").write_bytes(contents[:50_000])
    assert "truncated" in cli("verify", tmp_path / "a.npz", status=1).stdout
    command = "convert", tmp_path / "a.npz", "-o", tmp_path / "b.safetensors"
    assert "--skip-damaged" in cli(*command, status=2).stderr
    cli(*command, "--skip-damaged")
    assert_same(tfckpt.load(tmp_path / "b.safetensors"), kept)


def test_members_may_not_share_bytes_or_claim_the_impossible():
    contents = saved(np.savez_compressed, {"a": np.arange(3), "b": np.arange(3)})
    first, second = contents.index(b"PK\1\2"), contents.rindex(b"PK\1\2")
    for offset, value, words in [(second + 42, 0, "member"), (first + 24, 2**31, "cannot inflate")]:
        forged = bytearray(contents)
        struct.pack_into("<I", forged, offset, value)
        with pytest.raises(tfckpt.Error, match=words):
            tfckpt.load(forged)


def test_other_zip_files_are_told_for_what_they_are(tmp_path):
    torch.save({"a": torch.ones(1)}, tmp_path / "torch.npz")
    (tmp_path / "keras.npz").write_bytes(archive({"metadata.json": '{"keras_version": "3"}'}))
    (tmp_path / "plain.npz").write_bytes(archive({"notes.txt": ""}))
    for name, words in [("torch", "PyTorch"), ("keras", ".keras"), ("plain", "zip archive")]:
        assert words in cli("ls", tmp_path / f"{name}.npz", status=2).stderr
