"""TensorFlow cannot tell our checkpoints from its own."""

import numpy as np
import pytest

import tables
import tf_ops
import tfckpt
from support import cli, cli_json, run_python
from tf_ops import Piece, assert_same, files_of

FORMATS = {"tf-v1": tf_ops.V1_DTYPES, "tf-v2": tf_ops.V2_DTYPES}


def write(path, pieces, format):
    with tfckpt.Writer(path, format=format) as writer:
        for piece in pieces:
            values = piece.whole[piece.index]
            if piece.dtype.startswith("q"):
                values = values.view([(piece.dtype, values.dtype)])
            if piece.extents:
                writer.add_slice(piece.name, piece.whole.shape, piece.slice, values)
            else:
                writer.add(piece.name, values)


def assert_identical(folder, pieces, format):
    """Both the incremental writer and a conversion give TensorFlow's bytes."""
    if format == "tf-v1":
        pieces = sorted(pieces, key=lambda piece: piece.name.encode())
    tf_ops.save(folder / "theirs", pieces, format)
    write(folder / "added", pieces, format)
    tfckpt.convert(folder / "theirs", folder / "converted", format=format)
    assert files_of(folder, "added") == files_of(folder, "theirs")
    assert files_of(folder, "converted") == files_of(folder, "theirs")


@pytest.mark.filterwarnings("ignore:TensorFlow cannot assemble")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("seed", range(3))
def test_random_tensors_give_tensorflows_bytes(tmp_path, format, seed):
    rng = np.random.default_rng(seed)
    for dtype in FORMATS[format]:
        # Above 16 inputs, TensorFlow's sort may shuffle the slices of a V1 tensor.
        pieces = [
            piece
            for name in ("é", "a/b", "a")
            for piece in tf_ops.random_pieces(rng, name, dtype, 4)
        ]
        (tmp_path / dtype).mkdir()
        assert_identical(
            tmp_path / dtype, [pieces[i] for i in rng.permutation(len(pieces))], format
        )


@pytest.mark.parametrize("format", FORMATS)
def test_tables_of_many_blocks_give_tensorflows_bytes(tmp_path, format):
    rng = np.random.default_rng(0)
    small = tf_ops.random_values(rng, "int32", (7,))
    pieces = [Piece(rng.bytes(150).hex(), "int32", small) for _ in range(2000)]
    for i, count in enumerate([60_000, 65_530, 131_060, 131_072, 400_000]):
        for dtype in "float32", "int64", "string":
            values = tf_ops.random_values(rng, dtype, (count // (16 if dtype == "string" else 1),))
            pieces.append(Piece(f"{i * 3:x}/{dtype}", dtype, values))
    assert_identical(tmp_path, pieces, format)
    table = tmp_path / ("theirs" if format == "tf-v1" else "theirs.index")
    assert len(tables.blocks(table.read_bytes())) > 2


@pytest.mark.parametrize("format", FORMATS)
def test_saving_a_whole_set_gives_tensorflows_bytes(tmp_path, format):
    pieces = [
        Piece("z", "float32", np.float32([1, 2])),
        Piece("empty", "string", np.empty((0, 2), object)),
        Piece("a\0b", "string", np.array(b"text", object)),
    ]
    tf_ops.save(tmp_path / "theirs", pieces, format)
    tensors = {piece.name: piece.whole for piece in pieces}
    tfckpt.save(tensors, tmp_path / "ours", format=format)
    assert files_of(tmp_path, "ours") == files_of(tmp_path, "theirs")
    if format == "tf-v1":
        assert tfckpt.dumps(tensors) == (tmp_path / "theirs").read_bytes()


def test_variants_give_tensorflows_bytes(tf, tmp_path):
    iterator = iter(tf.data.Dataset.range(50).shuffle(20, seed=1))
    next(iterator)
    tf.train.Checkpoint(iterator=iterator).write(str(tmp_path / "theirs"))
    assert "variant" in [t["dtype"] for t in cli_json("ls", tmp_path / "theirs")["tensors"]]
    cli("convert", tmp_path / "theirs", "-o", tmp_path / "ours")
    assert files_of(tmp_path, "ours") == files_of(tmp_path, "theirs")


def test_moving_gives_the_bytes_of_tensorflows_merge(tf, tmp_path):
    whole = np.arange(12, dtype=np.float32).reshape(3, 4)
    for side in "ours", "theirs":
        for i in range(3):
            pieces = [
                Piece("w", "float32", whole, ((i, 1), None)),
                Piece(f"b{i}", "float32", whole),
            ]
            tf_ops.save(tmp_path / side / f"part{i}", pieces, "tf-v2")
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=[str(tmp_path / f"theirs/part{i}") for i in range(3)],
        destination_prefix=str(tmp_path / "theirs/ck"),
        delete_old_dirs=False,
    )
    parts = [tmp_path / f"ours/part{i}" for i in range(3)]
    cli("merge", *parts, "-o", tmp_path / "copied")
    cli("merge", *parts, "-o", tmp_path / "ours/ck", "--move")
    assert files_of(tmp_path / "ours", "") == files_of(tmp_path / "theirs", "")
    assert files_of(tmp_path, "copied") == files_of(tmp_path / "theirs", "ck")


def test_the_incremental_v1_writer_keeps_the_order_of_adding(tf, tmp_path):
    from tensorflow.core.util.saved_tensor_slice_pb2 import SavedTensorSlices

    column = np.arange(5).reshape(5, 1)
    floats = np.float32([[1.2, 1.3], [1.4, 2.1], [2.2, 2.3]])
    with tfckpt.Writer(tmp_path / "checkpoint", format="tf-v1") as writer:
        writer.add_slice("test", (5, 10), "-:0,1", np.int32(column))
        writer.add_slice("test", (5, 10), "-:3,1", np.int32(column + 10))
        writer.add_slice("AA", (3, 2), "-:-", floats)
        writer.add_slice("int64", (5, 10), "-:3,1", np.int64(column + 10))
        writer.add_slice("int16", (5, 10), "-:3,1", np.int16(column + 10))

    def text(message):
        return ":".join(f"{e.start},{e.length}" if e.length else "-" for e in message.extent)

    records = {k: SavedTensorSlices.FromString(v) for k, v in tables.read(tmp_path / "checkpoint")}
    first = records.pop(b"")
    assert (first.meta.versions.producer, first.meta.versions.min_consumer) == (1, 0)
    assert not first.HasField("data")
    assert [
        (t.name, [d.size for d in t.shape.dim], tf.as_dtype(t.type), [text(s) for s in t.slice])
        for t in first.meta.tensor
    ] == [
        ("test", [5, 10], tf.int32, ["-:0,1", "-:3,1"]),
        ("AA", [3, 2], tf.float32, ["-:-"]),
        ("int64", [5, 10], tf.int64, ["-:3,1"]),
        ("int16", [5, 10], tf.int16, ["-:3,1"]),
    ]
    expected = [
        ("AA", b"\x80\x7f", "-:-", "float_val", floats.ravel().tolist()),
        ("int16", b"\x83\x81", "-:3,1", "int_val", [10, 11, 12, 13, 14]),
        ("int64", b"\x83\x81", "-:3,1", "int64_val", [10, 11, 12, 13, 14]),
        ("test", b"\x80\x81", "-:0,1", "int_val", [0, 1, 2, 3, 4]),
        ("test", b"\x83\x81", "-:3,1", "int_val", [10, 11, 12, 13, 14]),
    ]
    for (key, record), (name, code, slice, field, values) in zip(
        records.items(), expected, strict=True
    ):
        assert key == b"\0" + name.encode() + b"\0\1\1\2\x80\x7f" + code
        assert not record.HasField("meta")
        assert (record.data.name, text(record.data.slice)) == (name, slice)
        assert [(f.name, list(v)) for f, v in record.data.data.ListFields()] == [(field, values)]
    assert sorted(tfckpt.open(tmp_path)) == ["AA", "int16", "int64", "test"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("option", ["--shards=3", "--shards=40", "--max-shard-size=300"])
def test_what_tensorflow_restored_before_it_restores_after(tmp_path, format, option):
    rng = np.random.default_rng(3)
    tensors = [Piece(d, d, tf_ops.random_values(rng, d, (20, 9))) for d in tf_ops.V1_DTYPES]
    table = tensors[0]._replace(name="table")
    slices = [table._replace(extents=box) for box in tf_ops.random_tiling(rng, (20, 9), 6)]
    tf_ops.save(tmp_path / "old", tensors + slices, "tf-v2")
    cli(
        "convert",
        tmp_path / "old",
        "-o",
        tmp_path / "run/ck",
        f"--format={format}",
        option,
        "--set-latest",
    )

    latest = tf_ops.tensorflow().train.latest_checkpoint(str(tmp_path / "run"))
    for piece in [*tensors, table, *slices]:
        assert_same(
            tf_ops.restore(latest, piece.name, piece.dtype, piece.spec), piece.whole[piece.index]
        )
    with tfckpt.open(tmp_path / "run") as checkpoint:
        assert sorted(checkpoint["table"].slices) == sorted(piece.slice for piece in slices)
    assert len(list((tmp_path / "run").glob("ck*-of-*"))) >= 3


def test_tensorflow_restores_unsigned_integers_from_v1(tmp_path):
    tensors = {"uint32": np.uint32([0, 2**32 - 1]), "uint64": np.uint64([2**64 - 1, 5])}
    tfckpt.save(tensors, tmp_path / "ck", format="tf-v1")
    for name, values in tensors.items():
        assert_same(tf_ops.restore(tmp_path / "ck", name, name), values)


def test_a_checkpoint_manager_carries_on_after_set_latest(tf, tmp_path):
    state = tf.train.Checkpoint(v=tf.Variable(1.0))
    tf.train.CheckpointManager(state, str(tmp_path), max_to_keep=5).save()
    cli("convert", tmp_path, "-o", tmp_path / "edited", "--set-latest")
    manager = tf.train.CheckpointManager(state, str(tmp_path), max_to_keep=5)
    assert manager.checkpoints == [str(tmp_path / "ckpt-1"), str(tmp_path / "edited")]
    state.restore(manager.latest_checkpoint).assert_consumed()


def test_tensorflow_still_finds_a_checkpoint_that_is_converted_in_place(tf, tmp_path):
    tfckpt.save({"a": np.ones(2), "b": np.zeros(3)}, tmp_path / "ck", set_latest=True)
    for options in (["--format=tf-v1", "--shards=2"], ["--format=tf-v2"]):
        cli("convert", tmp_path, "-o", tmp_path / "ck", "--force", *options)
        assert_same(
            tf_ops.restore(tf.train.latest_checkpoint(tmp_path), "a", "float64"), np.ones(2)
        )


def test_a_tensor_too_large_for_one_v1_slice_is_cut(tmp_path):
    tfckpt.save({"t": np.broadcast_to(np.int8(-1), (300, 1_000_000))}, tmp_path / "v2")
    cli("convert", tmp_path / "v2", "-o", tmp_path / "v1", "--format=tf-v1")
    run_python(
        """
        import sys, tf_ops
        values = tf_ops.restore(sys.argv[1], "t", "int8")
        assert values.shape == (300, 1_000_000) and (values == -1).all()
        """,
        tmp_path / "v1",
    )
    for path in tmp_path.iterdir():
        path.unlink()
