"""safetensors against its own package, through both NumPy and PyTorch."""

import json
import os
import struct

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import tfckpt
from flat_support import NUMPY_DTYPES, arrays_of, assert_same, misfits, random_array
from support import cli, cli_json

SHARED_DTYPES = [dtype for dtype in NUMPY_DTYPES if dtype != "c16"]
TORCH_DTYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]

# What the first release wrote for misfits(). Every later one must read it.
GOLDEN_MANIFEST = (
    '{"version":1,"tensors":['
    '{"name":"pair","dtype":"complex128","shape":[1]},'
    '{"name":"nibble","dtype":"int4","shape":[1]},'
    '{"name":"__tfckpt__","dtype":"uint8","shape":[1],"key":"__tfckpt__.0"},'
    '{"name_hex":"ff","dtype":"uint8","shape":[1],"key":"__tfckpt__.7"},'
    '{"name":"words","dtype":"string","shape":[3],"data":"0200026162ff00"},'
    '{"name":"opaque","dtype":"variant","shape":[1],"data":"0176"}'
    '],"properties":[]}'
)
GOLDEN_HEADER = (
    '{"__metadata__":{"format":"pt","__tfckpt__":' + json.dumps(GOLDEN_MANIFEST) + "},"
    '"pair":{"dtype":"I64","shape":[1,2],"data_offsets":[0,16]},'
    '"w":{"dtype":"F32","shape":[2],"data_offsets":[16,24]},'
    '"brain":{"dtype":"BF16","shape":[1],"data_offsets":[24,26]},'
    '"nibble":{"dtype":"U8","shape":[1],"data_offsets":[26,27]},'
    '"__tfckpt__.0":{"dtype":"U8","shape":[1],"data_offsets":[27,28]},'
    '"__tfckpt__.7":{"dtype":"U8","shape":[1],"data_offsets":[28,29]}}'
)
GOLDEN_DATA = struct.pack("<ddffH3B", 1, 2, 1, 2, 0x3F80, 3, 7, 8)


def file_of(header, data=b""):
    text = header.encode(errors="surrogateescape")
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def header_of(path):
    contents = path.read_bytes()
    (size,) = struct.unpack_from("<Q", contents)
    return size, json.loads(contents[8 : 8 + size])


def metadata_of(path):
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()


def test_the_first_version_of_the_manifest_is_written_and_read():
    golden = file_of(GOLDEN_HEADER, GOLDEN_DATA)
    assert_same(tfckpt.load(golden), misfits())
    assert tfckpt.dumps(misfits(), "safetensors") == golden
    assert len(safetensors.torch.load(golden)) == 6


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('version\\":1', 'version\\":2', "version 2.*later"),
        ('"I64"', '"F64"', "'pair'.*another program"),
        ('string\\",\\"shape\\":[3]', 'string\\",\\"shape\\":[3000000000]', "'words'.*not fit"),
        ("int4", "int5", "unknown dtype"),
        ("0176", "01z6", "hex digits"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(old, new, words):
    with pytest.raises(tfckpt.Error, match=words):
        tfckpt.load(file_of(GOLDEN_HEADER.replace(old, new), GOLDEN_DATA))


def test_numpy_reads_ours_and_we_read_theirs(tmp_path):
    arrays = arrays_of(SHARED_DTYPES)
    tfckpt.save(arrays, tmp_path / "ours.safetensors")
    assert_same(safetensors.numpy.load_file(tmp_path / "ours.safetensors"), arrays)
    assert metadata_of(tmp_path / "ours.safetensors") == {"format": "pt"}
    assert_same(tfckpt.load(safetensors.numpy.save(arrays)), arrays)


def test_pytorch_reads_ours_and_we_read_theirs(tmp_path):
    arrays = arrays_of(SHARED_DTYPES + TORCH_DTYPES)
    tfckpt.save(arrays, tmp_path / "ours.safetensors")
    tensors = safetensors.torch.load_file(tmp_path / "ours.safetensors")
    for name, array in arrays.items():
        assert tensors[name].dtype == getattr(torch, array.dtype.name)
        assert tensors[name].shape == array.shape
        assert bytes(tensors[name].flatten().view(torch.uint8).numpy()) == array.tobytes()
    safetensors.torch.save_file(tensors, tmp_path / "theirs.safetensors")
    assert_same(tfckpt.load(tmp_path / "theirs.safetensors"), arrays)


def test_every_array_is_aligned_and_can_be_lent(tmp_path):
    path = tmp_path / "a.safetensors"
    arrays = {f"t{i}": random_array(dtype, 3) for i, dtype in enumerate(["u1", "f2", "f4", "c8"])}
    tfckpt.save(arrays, path)
    size, header = header_of(path)
    for name, array in arrays.items():
        assert (8 + size + header[name]["data_offsets"][0]) % array.itemsize == 0
    contents = bytearray(path.read_bytes())
    lent = tfckpt.load(contents, mmap=True)
    assert all(np.shares_memory(array, np.frombuffer(contents, "u1")) for array in lent.values())


@pytest.mark.parametrize(("size", "embedded"), [(999_997, True), (999_998, False)])
def test_strings_past_a_megabyte_become_byte_tensors(size, embedded):
    arrays = {"text": np.array([b"x" * size], object)}
    contents = tfckpt.dumps(arrays, "safetensors")
    assert list(safetensors.numpy.load(contents)) == ([] if embedded else ["text"])
    assert_same(tfckpt.load(contents), arrays)


@given(st.lists(st.text(), unique=True, max_size=4), st.booleans())
def test_names_pass_through_json(names, escape):
    arrays = {name: np.array([i], "u1") for i, name in enumerate(names) if name[:2] != "__"}
    assert_same(safetensors.numpy.load(tfckpt.dumps(arrays, "safetensors")), arrays)
    header = {
        name: {"data_offsets": [i, i + 1], "more": [{}, -1.5e-9, None], "shape": [1], "dtype": "U8"}
        for i, name in enumerate(arrays)
    }
    text = "\n " + json.dumps(header, ensure_ascii=escape, indent=1)
    assert_same(tfckpt.load(file_of(text, b"".join(map(bytes, arrays.values())))), arrays)


def test_metadata_carries_over_even_through_npz(tmp_path):
    metadata = {"format": "flax", "note": 'a "b"\n\u540d', "": ""}
    safetensors.numpy.save_file({"w": np.ones(2)}, tmp_path / "a.safetensors", metadata)
    cli("convert", tmp_path / "a.safetensors", "-o", tmp_path / "b.npz")
    cli("convert", tmp_path / "b.npz", "-o", tmp_path / "c.safetensors")
    assert metadata_of(tmp_path / "c.safetensors") == metadata


def entry(name="a", dtype="U8", shape="[2]", offsets="[0,2]"):
    return f'"{name}":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}'


@pytest.mark.parametrize(
    ("entries", "size", "words"),
    [
        ([entry(), entry(offsets="[2,4]")], 4, "'a'.*twice"),
        ([entry(shape="[0]", offsets="[0,0]")] * 2, 0, "'a'.*twice"),
        ([entry(), entry("b", offsets="[1,3]")], 3, "'b'.*overlap"),
        ([entry(offsets="[1,3]")], 3, "'a'.*gap"),
        ([entry()], 3, "appended"),
        ([entry(shape="[3]")], 2, "'a'.*need 3"),
        ([entry(offsets="[2,0]")], 2, "'a'.*stored in"),
        ([entry(shape="[4294967296,4294967296]")], 2, "'a'"),
        ([entry(shape="[9223372036854775808]")], 2, "too large"),
        ([entry(shape="[-2]")], 2, "not negative"),
        ([entry(shape="[2.0]")], 2, "comma"),
        ([entry(shape="[2,]")], 2, "number"),
        ([entry(shape=str([1] * 300))], 2, "too many"),
        ([entry(shape='[2],"shape":[2]')], 2, "repeated"),
        ([entry(shape='[2],"x":' + "[" * 10**5)], 2, "nested"),
        ([entry(offsets="[0]")], 2, "lacks"),
        ([entry("\udcff")], 2, "UTF-8"),
        ([entry("\\ud800")], 2, "escape"),
        ([entry("\n")], 2, "control"),
        (['"__metadata__":{"k":"1","k":"2"}'], 0, "repeated"),
        (['"__metadata__":{"k":1}'], 0, "string"),
        ([entry() + "}{"], 2, "follows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_refused(entries, size, words):
    with pytest.raises(tfckpt.Error, match=words):
        tfckpt.open(file_of("{" + ",".join(entries) + "}", bytes(size)))


def test_a_dtype_that_tensorflow_lacks_spoils_no_other_tensor():
    header = "{" + entry() + "," + entry("scale", "F8_E8M0", "[1]", "[2,3]") + "}"
    with tfckpt.open(file_of(header, b"abc")) as checkpoint:
        assert checkpoint["a"][...].tobytes() == b"ab"
        with pytest.raises(tfckpt.Error, match="scale"):
            checkpoint["scale"][...]


def test_a_truncated_file_gives_up_what_it_has():
    contents = safetensors.numpy.save({"a": np.arange(4), "b": np.arange(4)})
    with tfckpt.open(contents[:-1]) as checkpoint:
        assert checkpoint["a"][...].tolist() == [0, 1, 2, 3]
        with pytest.raises(tfckpt.Error, match=f"'b'.*{len(contents) - 1}.*{len(contents)}"):
            checkpoint["b"][...]


@pytest.mark.parametrize("target", ["b.safetensors", "b.npz"])
def test_no_disk_is_reserved_for_a_size_that_is_only_claimed(tmp_path, target):
    header = "{" + entry(shape=f"[{10**15}]", offsets=f"[0,{10**15}]") + "}"
    with pytest.raises(tfckpt.Error, match=r"'a'.*truncated"):
        tfckpt.convert(file_of(header, b"ab"), tmp_path / target)


def layers(seed=0):
    return {f"layer{i}": random_array("f4", 100, seed + i) for i in range(6)}


def shard_names(count):
    return [f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)]


def save_as_transformers_does(folder, arrays):
    """Two shards, with an index that is sorted by name and begins with the second."""
    files = {name: shard_names(2)[1 - i % 2] for i, name in enumerate(arrays)}
    for file in shard_names(2):
        own = {name: arrays[name] for name in arrays if files[name] == file}
        safetensors.numpy.save_file(own, folder / file, {"format": "pt"})
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 1.0}, "weight_map": files}, indent=2))
    (folder / "config.json").write_text("{}")
    (folder / "pytorch_model.bin.index.json").write_text('{"weight_map":{"a":"a.bin"}}')
    return index


@pytest.mark.parametrize(
    ("options", "count"), [({"shards": 3}, 3), ({"max_shard_size": 1200}, 2), ({"shards": 9}, 6)]
)
def test_shards_are_laid_out_as_on_hugging_face(tmp_path, options, count):
    words = {"words": np.array([b"a"], object)}
    tfckpt.save(layers() | words, tmp_path / "model.safetensors", **options)
    assert sorted(os.listdir(tmp_path)) == [*shard_names(count), "model.safetensors.index.json"]
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    assert index["metadata"] == {"total_size": 2400}
    found = {
        name: safetensors.numpy.load_file(tmp_path / file)[name]
        for name, file in index["weight_map"].items()
    }
    assert_same(found, layers())
    assert all(metadata_of(tmp_path / file)["format"] == "pt" for file in shard_names(count))
    assert_same(tfckpt.load(tmp_path), layers() | words)


def test_any_path_to_a_sharded_model_opens_all_of_it(tmp_path):
    index = save_as_transformers_does(tmp_path, layers())
    for name in ["", index.name, "model.safetensors", *shard_names(2)]:
        assert_same(tfckpt.load(tmp_path / name), layers())
    index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().replace(b"\n", b"\r\n"))
    assert_same(tfckpt.load(tmp_path), layers())
    index.unlink()
    for name in ["", *shard_names(2)]:
        assert_same(tfckpt.load(tmp_path / name), layers())


@pytest.mark.parametrize("format", ["tf-v2", "tf-v1", "npz", "safetensors"])
def test_a_sharded_model_does_not_hide_another_checkpoint(tmp_path, format):
    save_as_transformers_does(tmp_path, layers())
    tfckpt.save(layers(), tmp_path / "other", format=format)
    with pytest.raises(tfckpt.Error, match=r"several checkpoints.*other"):
        tfckpt.open(tmp_path)


def test_shards_carry_over_and_can_be_joined(tmp_path):
    save_as_transformers_does(tmp_path, layers())
    cli("convert", tmp_path, "-o", tmp_path / "kept" / "model.safetensors")
    for file in shard_names(2):
        assert_same(
            *(safetensors.numpy.load_file(at / file) for at in (tmp_path / "kept", tmp_path))
        )
    cli("convert", tmp_path, "-o", tmp_path / "one.safetensors", "--shards", 1)
    assert_same(safetensors.numpy.load_file(tmp_path / "one.safetensors"), layers())


def test_merged_files_become_one_file(tmp_path):
    for name, array in layers().items():
        safetensors.numpy.save_file({name: array}, tmp_path / name)
    cli("merge", *tmp_path.iterdir(), "-o", tmp_path / "all.safetensors")
    assert_same(safetensors.numpy.load_file(tmp_path / "all.safetensors"), layers())


def test_replacing_a_model_leaves_only_the_new_files(tmp_path):
    for seed, count in enumerate([1, 3, 3, 2, 1]):
        if seed:
            with pytest.raises(FileExistsError):
                tfckpt.save(layers(), tmp_path / "model.safetensors", shards=count)
        tfckpt.save(layers(seed), tmp_path / "model.safetensors", shards=count, overwrite=True)
        sharded = [*shard_names(count), "model.safetensors.index.json"]
        assert sorted(os.listdir(tmp_path)) == (sharded if count > 1 else ["model.safetensors"])
        assert_same(tfckpt.load(tmp_path), layers(seed))


@pytest.mark.parametrize(
    ("contents", "words"), [(None, "missing"), (b"version https://git-lfs.github.com/", "LFS")]
)
def test_a_lost_shard_is_named_and_the_rest_can_be_rescued(tmp_path, contents, words):
    save_as_transformers_does(tmp_path, layers())
    lost = tmp_path / shard_names(2)[0]
    lost.write_bytes(contents) if contents else lost.unlink()
    with pytest.raises(tfckpt.Error, match=f"{lost.name}.*{words}"):
        tfckpt.load(tmp_path)
    assert lost.name in cli("verify", tmp_path, status=1).stdout
    cli("convert", tmp_path, "-o", tmp_path / "rest.npz", "--skip-damaged")
    assert len(cli_json("ls", tmp_path / "rest.npz")["tensors"]) == 3


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("../outside.safetensors", "plain name"),
        ("{outside}", "plain name"),
        ("..\\outside.safetensors", "plain name"),
        ("%2e%2e%2foutside.safetensors", "plain name"),
        (shard_names(2)[0], "'layer0'.*different saves"),
    ],
)
def test_an_index_that_misleads_is_refused(tmp_path, file, words):
    outside = tmp_path / "outside.safetensors"
    safetensors.numpy.save_file({"layer0": np.ones(1)}, outside)
    (tmp_path / "model").mkdir()
    index = save_as_transformers_does(tmp_path / "model", layers())
    parsed = json.loads(index.read_text())
    parsed["weight_map"]["layer0"] = file.format(outside=outside)
    index.write_text(json.dumps(parsed))
    with pytest.raises(tfckpt.Error, match=words):
        tfckpt.open(index)
