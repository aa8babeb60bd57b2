"""We read what TensorFlow writes, and the unusual files that it reads."""

import itertools
import struct

import numpy as np
import pytest

import tables
import tf_ops
import tfckpt
from checkpoints import save
from support import COMMAND, cli, cli_json, peak_memory, run_python
from tf_ops import Piece, assert_same

FORMATS = {"tf-v1": tf_ops.V1_DTYPES, "tf-v2": tf_ops.V2_DTYPES}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("seed", range(8))
def test_random_boxes_of_random_tilings(tmp_path, format, seed):
    rng = np.random.default_rng(seed)
    tensors = [tf_ops.random_pieces(rng, f"é/{dtype}", dtype) for dtype in FORMATS[format]]
    pieces = [piece for tensor in tensors for piece in tensor]
    tf_ops.save(tmp_path / "ck", [pieces[i] for i in rng.permutation(len(pieces))], format)

    with tfckpt.open(tmp_path / "ck") as checkpoint:
        assert checkpoint.format == format
        assert sorted(checkpoint) == sorted(tensor[0].name for tensor in tensors)
        for (name, dtype, whole, _), *_ in tensors:
            assert (checkpoint[name].dtype, checkpoint[name].shape) == (dtype, whole.shape)
            for _ in range(5 if whole.size else 0):
                index = Piece(name, dtype, whole, tf_ops.random_box(rng, whole.shape)).index
                assert_same(checkpoint[name][index], whole[index])
            assert_same(checkpoint[name][...], whole)
    assert cli("verify", tmp_path / "ck").returncode == 0


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "int64", "int8", "float16", "string"])
def test_tensors_of_many_chunks(tmp_path, format, dtype):
    rng = np.random.default_rng(1)
    whole = tf_ops.random_values(rng, dtype, (101, 997) if dtype == "string" else (1001, 997))
    sliced = [Piece("b", dtype, whole, box) for box in tf_ops.random_tiling(rng, whole.shape, 5)]
    tf_ops.save(tmp_path / "ck", [Piece("a", dtype, whole), *sliced], format)
    for name in "ab":
        index = Piece(name, dtype, whole, tf_ops.random_box(rng, whole.shape)).index
        assert_same(tfckpt.open(tmp_path / "ck")[name][index], whole[index])
        assert_same(tfckpt.load(tmp_path / "ck")[name], whole)


@pytest.mark.parametrize("mmap", [False, True])
def test_v1_lists_of_millions_among_other_tensors(tmp_path, mmap):
    count, rng = 2**22 + 5, np.random.default_rng(2)
    arrays = {
        "a": rng.integers(-(2**63), 2**63, count) >> rng.integers(64, size=count),
        "b": rng.random(7, np.float32),
        "c": rng.random(count).astype(np.float16),
        "d": rng.integers(9, size=7),
    }
    pieces = [Piece(name, array.dtype.name, array) for name, array in arrays.items()]
    tf_ops.save(tmp_path / "ck", pieces, "tf-v1")
    loaded = tfckpt.load(tmp_path / "ck", mmap=mmap)
    for name, array in arrays.items():
        assert_same(loaded[name], array)


@pytest.mark.parametrize("version", [1, 2])
def test_slices_that_start_at_numbers_of_every_length(tmp_path, version):
    starts = sorted({2**bits - less for bits in range(1, 62) for less in (0, 1)})
    values = {("t", f"{2**62} {start},1"): np.int8([i]) for i, start in enumerate(starts)}
    with tfckpt.open(save(tmp_path / "ck", values, version)) as checkpoint:
        assert [checkpoint["t"][start] for start in starts] == list(range(len(starts)))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_random_boxes_of_rows_stored_in_order(tmp_path, version, seed):
    rng = np.random.default_rng(seed)
    whole = rng.random((200, 5), np.float32)
    ends = [0, *np.unique(rng.integers(1, 200, 40)), 200]
    parts = {("t", f"200 5 {a},{b - a}:-"): whole[a:b] for a, b in itertools.pairwise(ends)}
    with tfckpt.open(save(tmp_path / "ck", parts, version)) as checkpoint:
        for _ in range(100):
            index = Piece("t", "float32", whole, tf_ops.random_box(rng, whole.shape)).index
            assert_same(checkpoint["t"][index], whole[index])


@pytest.mark.parametrize("format", FORMATS)
def test_slices_above_rank_8(tmp_path, format):
    whole = np.arange(2**11, dtype=np.int32).reshape([2] * 11)
    halves = [Piece("t", "int32", whole, (*[None] * 10, (i, 1))) for i in range(2)]
    tf_ops.save(tmp_path / "ck", halves, format)
    assert_same(tfckpt.open(tmp_path / "ck")["t"][1, ..., 0, :], whole[1, ..., 0, :])


def test_shards_of_both_formats(tf, tmp_path):
    whole = np.arange(12, dtype=np.float32).reshape(3, 4)
    rows = [Piece("w", "float32", whole, ((i, 1), None)) for i in range(3)]
    for i, row in enumerate(rows):
        tf_ops.save(tmp_path / f"v1-{i:05}-of-00003", [row], "tf-v1")
        tf_ops.save(tmp_path / f"part{i}", [row], "tf-v2")
    parts = [str(tmp_path / f"part{i}") for i in range(3)]
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=str(tmp_path / "v2"), delete_old_dirs=False
    )
    for path in "v1", "v1-?????-of-00003", "v1-00001-of-00003", "v2":
        assert_same(tfckpt.load(tmp_path / path)["w"], whole)

    (tmp_path / "v1-00002-of-00003").unlink()
    assert "v1-00002-of-00003 is missing" in cli("ls", tmp_path / "v1", status=2).stderr


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("size", [3, 4], ids=["too many", "as many as the shape"])
def test_an_overlap_spoils_only_its_own_tensor(tmp_path, format, size):
    whole = np.arange(size, dtype=np.float32)
    overlapping = [Piece("w", "float32", whole, ((start, 2),)) for start in (0, 1)]
    tf_ops.save(tmp_path / "ck", [*overlapping, Piece("b", "float32", whole)], format)
    checkpoint = tfckpt.open(tmp_path / "ck")
    assert_same(checkpoint["b"][...], whole)
    with pytest.raises(tfckpt.Error, match=r"tensor 'w'.*overlap"):
        checkpoint["w"][:1]
    assert "overlap" in cli("verify", tmp_path / "ck", status=1).stdout


@pytest.mark.parametrize(("format", "table"), [("tf-v1", "ck"), ("tf-v2", "ck.index")])
@pytest.mark.parametrize("snappy", [False, True])
def test_tables_laid_out_by_other_writers(tmp_path, format, table, snappy):
    """Early writers compressed blocks, and let a large record share a block with small ones."""
    large = np.arange(5 if snappy else 80_000, dtype=np.float32)
    pieces = [
        Piece("a", "int64", np.array([0, -1, 2**40])),
        Piece("b", "string", np.array([b"aaaaaaaaaaaa", b""], object)),
        Piece("c", "float32", large),
        Piece("d", "float32", np.zeros(9, np.float32)),
    ]
    tf_ops.save(tmp_path / "ck", pieces, format)
    tables.write(tmp_path / table, tables.read(tmp_path / table), per_block=4, snappy=snappy)
    loaded = tfckpt.load(tmp_path / "ck")
    for name, dtype, whole, _ in pieces:
        assert_same(tf_ops.restore(tmp_path / "ck", name, dtype), whole)
        assert_same(loaded[name], whole)


def test_v1_lists_that_are_not_packed(tmp_path):
    pieces = [Piece("f", "float32", np.float32([1, 2, 3])), Piece("i", "int32", np.int32([1, 300]))]
    tf_ops.save(tmp_path / "ck", pieces, "tf-v1")
    meta, (float_key, _), (int_key, _) = tables.read(tmp_path / "ck")
    floats = b"\x2d" + struct.pack("<f", 1) + tables.field(5, struct.pack("<2f", 2, 3))
    integers = b"\x38\x01\x38\xac\x02"
    records = [
        (key, tables.field(2, tables.field(3, values)))
        for key, values in [(float_key, floats), (int_key, integers)]
    ]
    tables.write(tmp_path / "ck", [meta, *records])
    for name, dtype, whole, _ in pieces:
        assert_same(tf_ops.restore(tmp_path / "ck", name, dtype), whole)
        assert_same(tfckpt.load(tmp_path / "ck")[name], whole)


def write_bundle(prefix, tensors, big_endian=False):
    """Each tensor is (name, dtype number, shape, stored bytes, the bytes that its CRC covers)."""
    from tensorflow.core.protobuf import tensor_bundle_pb2 as bundle

    header = bundle.BundleHeaderProto(num_shards=1, endianness=int(big_endian))
    entries, data = [(b"", header.SerializeToString())], b""
    for name, dtype, shape, stored, checked in tensors:
        entry = bundle.BundleEntryProto(
            dtype=dtype,
            shape={"dim": [{"size": size} for size in shape]},
            offset=len(data),
            size=len(stored),
            crc32c=tables.masked_crc(checked),
        )
        entries.append((name.encode(), entry.SerializeToString()))
        data += stored
    tables.write(prefix.with_suffix(".index"), entries)
    prefix.with_suffix(".data-00000-of-00001").write_bytes(data)


def test_a_big_endian_bundle(tf, tmp_path):
    rng = np.random.default_rng(2)
    numbers = {
        dtype: tf_ops.random_values(rng, dtype, (3, 5))
        for dtype in ("complex128", "complex64", "float16", "float32", "int64", "int8")
    }
    lengths = struct.pack(">2I", 2, 3)
    check = struct.pack(">I", tables.masked_crc(lengths))
    tensors = [
        (dtype, tf.as_dtype(dtype).as_datatype_enum, (3, 5), *[values.byteswap().tobytes()] * 2)
        for dtype, values in numbers.items()
    ]
    tensors.append(("string", 7, (2,), b"\2\3" + check + b"abcde", lengths + check + b"abcde"))
    write_bundle(tmp_path / "ck", tensors, big_endian=True)

    cli("convert", tmp_path / "ck", "-o", tmp_path / "little")
    for dtype, values in {**numbers, "string": np.array([b"ab", b"cde"], object)}.items():
        assert_same(tf_ops.restore(tmp_path / "ck", dtype, dtype), values)
        assert_same(tf_ops.restore(tmp_path / "little", dtype, dtype), values)
        assert_same(tfckpt.open(tmp_path / "ck")[dtype][..., 1:], values[..., 1:])


def test_bad_entries_spoil_only_their_own_tensors(tf, tmp_path):
    write_bundle(
        tmp_path / "ck",
        [
            ("fine", 4, (2,), b"ab", b"ab"),
            ("future", 77, (2,), b"ab", b"ab"),
            ("int2", 31, (2,), b"\1\3", b"\1\3"),
            ("liar", 1, (2**40,), b"abcd", b"abcd"),
            ("many", 7, (2**40,), b"abcd", b"abcd"),
        ],
    )
    listed = cli_json("ls", tmp_path / "ck")["tensors"]
    assert [tensor["dtype"] for tensor in listed] == [
        "uint8",
        "unknown",
        "int2",
        "float32",
        "string",
    ]
    assert tfckpt.open(tmp_path / "ck")["fine"][...].tobytes() == b"ab"
    report = cli("verify", tmp_path / "ck", status=1, timeout=10).stdout
    assert all(f"'{name}'" in report for name in ("future", "liar", "many"))
    assert "'fine'" not in report
    for name, cause in ("liar", "stored in 4 bytes"), ("many", "cannot hold"):
        arguments = "convert", tmp_path / "ck", "--include", name, "-o", tmp_path / "copy"
        assert cause in cli(*arguments, status=2, timeout=10).stderr


def test_a_damaged_index_block_is_reported_and_the_rest_stays_readable(tmp_path):
    """TensorFlow skips such a block in silence."""
    tfckpt.save({f"t{i:05}": np.float32(i) for i in range(30_000)}, tmp_path / "ck")
    index = bytearray((tmp_path / "ck.index").read_bytes())
    index[tables.blocks(index)[1][0] + 100] ^= 4
    (tmp_path / "ck.index").write_bytes(index)
    assert "ck.index" in cli("convert", tmp_path / "ck", "-o", tmp_path / "copy", status=2).stderr
    assert "checksum" in cli("verify", tmp_path / "ck", status=1).stdout
    assert "29999" in cli("show", tmp_path / "ck", "t29999").stdout.split("t29999")[-1]


def test_a_tensor_above_2_gib_converts(tmp_path):
    count = 2**31 + 110_000_000
    run_python(
        f"""
        import sys, tensorflow as tf
        values = tf.tile(tf.cast(tf.range(251), tf.uint8), [{count // 251}])
        tf.raw_ops.SaveV2(
            prefix=sys.argv[1], tensor_names=["t"], shape_and_slices=[""], tensors=[values]
        )
        """,
        tmp_path / "ck",
    )
    target = tmp_path / "big.safetensors"
    assert peak_memory(COMMAND, "convert", tmp_path / "ck", "-o", target) < 64 << 20
    (tmp_path / "ck.data-00000-of-00001").unlink()

    import safetensors

    with safetensors.safe_open(target, "np") as file:
        tensor = file.get_slice("t")
        assert tensor.get_shape() == [count // 251 * 251]
        for start in 0, 2**31 - 500, count - 2000:
            assert tensor[start : start + 1000].tolist() == [(start + i) % 251 for i in range(1000)]
    target.unlink()


def test_a_transpose_into_v1_encodes_in_bounded_memory(tmp_path):
    array = np.random.default_rng(0).integers(-128, 0, (1200, 9000), "i1")  # ten bytes each
    source, target = tmp_path / "ck", tmp_path / "v1"
    tfckpt.save({"w": array}, source)
    options = "--format", "tf-v1", "--transpose", "w"
    assert peak_memory(COMMAND, "convert", source, "-o", target, *options) < 64 << 20
    assert np.array_equal(tfckpt.load(target)["w"], array.T)
