"""ElasticDL checkpoints and embedding tables, against the protobuf runtime and upstream's files."""

import json
import pickle
import shutil

import numpy as np
import pytest
import safetensors.numpy

import elasticdl_schema as schema
import tfckpt
from support import cli, corpus_samples
from tfckpt import elasticdl

IDS = np.array([7, -1, 2**40 + 1, 0, -(2**63), 2**63 - 1, -5, -6, 8])
ROWS = np.arange(27, dtype=np.float32).reshape(9, 3)
DENSE = {
    "dense/kernel:0": np.arange(6, dtype=np.float32).reshape(2, 3),
    "dense/bias:0": np.array([0.5, -1.0]),
    "权重": np.array([7, -9], np.int64),
    "mask": np.array([True, False]),
    "nothing": np.zeros((2, 0, 1, 9), np.int32),
}
TABLES = {"e": (IDS, ROWS), "unused": (IDS[:0], np.zeros((0, 2), np.float32))}


def by_id(ids, rows):
    return dict(zip(map(int, ids), np.asarray(rows).tolist(), strict=True))


def assert_holds(model, dense, tables):
    assert model.dense.keys() == dense.keys()
    assert model.tables.keys() == tables.keys()
    for name, array in dense.items():
        np.testing.assert_array_equal(model[name], array, strict=True)
    for name, (ids, rows) in tables.items():
        table = model[name]
        assert by_id(table.ids, table.values) == by_id(ids, rows)
        assert (len(table), table.dim, table.dtype) == (len(set(ids)), rows.shape[1], rows.dtype)


def write_shards(root, *messages, version=1):
    for shard, message in enumerate(messages):
        path = schema.shard_path(root, version, shard, len(messages))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(message if isinstance(message, bytes) else message.SerializeToString())
    return path.parent


@pytest.fixture
def root(tmp_path):
    schema.write(tmp_path / "root", "2020", 300, 3, DENSE, TABLES, initializer="zeros")
    return tmp_path / "root"


# ---- Reading ----


@pytest.mark.corpus
@pytest.mark.parametrize("sample", corpus_samples("elasticdl"), ids=lambda path: path.name)
def test_corpus(sample):
    expected = json.loads((sample / "expected.json").read_text())
    with tfckpt.open(sample / expected["path"]) as checkpoint:
        assert checkpoint.format == "elasticdl"
        assert checkpoint.keys() == expected["tensors"].keys()
        for name, want in expected["tensors"].items():
            tensor = checkpoint[name]
            assert (tensor.dtype, list(tensor.shape)) == (want["dtype"], want["shape"])
            assert (None if tensor.ids is None else sorted(tensor.ids)) == want.get("ids")
            values = tensor.rows(want["ids"]) if "ids" in want else tensor[...]
            assert np.ravel(values).tolist() == want["values"]


@pytest.mark.parametrize("shards", [1, 3, 12])
@pytest.mark.parametrize("layout", schema.LAYOUTS)
def test_every_layout_as_a_root_a_folder_or_a_file(tmp_path, layout, shards):
    tables = {} if layout == "oldest" else TABLES
    folder = schema.write(tmp_path, layout, 9, shards, DENSE, tables)
    for path in tmp_path, folder, schema.shard_path(tmp_path, 9, shards - 1, shards):
        model = elasticdl.restore(path)
        assert_holds(model, DENSE, tables)
        assert model.version == 9


@pytest.mark.parametrize("layout", schema.LAYOUTS)
def test_a_bare_message_is_recognised_by_content(tmp_path, layout):
    data = schema.model(layout, 5, DENSE, {}).SerializeToString()
    (tmp_path / "anything").write_bytes(data)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "model_v5.chkpt").write_bytes(data)
    (tmp_path / "old" / "model_v4.chkpt").write_bytes(b"older")
    for src in data, tmp_path / "anything", tmp_path / "old":
        assert_holds(elasticdl.restore(src), DENSE, {})


@pytest.mark.parametrize(
    "data",
    [b"\x08\x01", b"hello, world\n", b"\x08\x01\x12\x04\x0a\x00\x12\x00", b"\x12\x00", b'"\x00'],
)
def test_other_bytes_are_not_claimed(data):
    with pytest.raises(tfckpt.CorruptError, match="not a checkpoint"):
        tfckpt.open(data)


def test_the_latest_complete_version_is_taken(tmp_path, caplog):
    for version in 9, 10, 11:
        schema.write(tmp_path, "2020", version, 2, {"step": np.array([version])}, {})
    schema.shard_path(tmp_path, 11, 0, 2).unlink()
    for stray in "README", "version-10/.DS_Store", "version-12", "version-11/variables-7-of-2.ckpt":
        (tmp_path / stray).write_text("stray")
    shutil.copytree(tmp_path / "version-9", tmp_path / "foo-20")
    with caplog.at_level("INFO", "tfckpt"):
        assert tfckpt.load(tmp_path)["step"] == 10
    assert "version-11" in caplog.text
    with pytest.raises(FileNotFoundError, match=r"variables-0-of-2\.ckpt is missing"):
        tfckpt.open(tmp_path / "version-11")


def test_the_last_row_of_an_id_wins_within_and_across_shards(tmp_path):
    parts = [([1, 2, 1], ROWS[:3]), ([3, 2], ROWS[3:5])]
    write_shards(tmp_path, *(schema.model("2020", 1, {}, {"e": part}) for part in parts))
    assert_holds(elasticdl.restore(tmp_path), {}, {"e": ([1, 3, 2], ROWS[2:5])})


@pytest.mark.parametrize("layout", ["2019", "2020"])
def test_pythons_placeholder_for_no_rows_is_ignored(tmp_path, layout):
    empty = schema.model(layout, 1, {}, {"e": ([], ROWS[:0])})
    if layout == "2019":
        empty.param[0].CopyFrom(schema.tensor("e", np.zeros(0)))
    else:
        empty.tables["e"].concat_tensors.CopyFrom(schema.tensor_proto(np.zeros(0)))
    write_shards(tmp_path, empty, schema.model(layout, 1, {}, {"e": ([5], ROWS[:1])}))
    assert_holds(elasticdl.restore(tmp_path), {}, {"e": ([5], ROWS[:1])})


def without_infos(message):
    del message.infos[:]
    return message


def table_model(ids, rows, version=1):
    return schema.model("2020", version, {}, {"e": (ids, rows)})


GOOD = table_model([1], ROWS[:1])


@pytest.mark.parametrize(
    ("shards", "cause"),
    [
        ([table_model([1, 2, 3], ROWS[:2])], "2 rows, but 3 ids"),
        ([table_model([1000], ROWS[:2])], "2 rows, but 1 ids"),
        ([table_model([], ROWS[:2])], "2 rows, but no ids"),
        ([GOOD, table_model([2], ROWS[:1, :2])], "width is 3"),
        ([GOOD, table_model([2], ROWS[:1].astype(float))], "rows are float64"),
        ([GOOD, table_model([2], ROWS[:1], version=2)], "different saves"),
        ([without_infos(table_model([1], ROWS[:1]))], "no shard describes"),
        ([GOOD, b""], "empty"),
        ([GOOD, bytes(64)], "zero-filled"),
        ([GOOD, GOOD.SerializeToString()[:-1]], "truncated"),
        ([GOOD, b"version https://git-lfs.github.com/spec/v1\n"], "LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(tmp_path, shards, cause):
    write_shards(tmp_path, *shards)
    with pytest.raises(tfckpt.CorruptError, match=cause) as raised:
        tfckpt.open(tmp_path)
    assert "variables-" in str(raised.value)
    assert not tfckpt.verify(tmp_path)


def test_a_shard_cut_between_fields_is_noted(tmp_path):
    cut = table_model([2], ROWS[:1])
    cut.tables.clear()
    write_shards(tmp_path, GOOD, cut)
    assert "lack the table 'e'" in cli("ls", tmp_path).stderr


# ---- Writing ----


@pytest.mark.parametrize("shards", [1, 2, 7])
@pytest.mark.parametrize(("layout", "message"), [("2019", "List"), ("2020", "Newest")])
def test_the_protobuf_runtime_reads_what_upstream_would_write(
    root, tmp_path, layout, message, shards
):
    out = tmp_path / "out"
    cli(
        "convert", root, "-o", out, "--format=elasticdl", f"--layout={layout}", f"--shards={shards}"
    )
    whole = {name: table._ids_and_rows() for name, table in elasticdl.restore(root).tables.items()}
    assert len(list(out.glob("*/*"))) == shards
    for shard in range(shards):
        found = schema.parse(message, schema.shard_path(out, 300, shard, shards).read_bytes())
        expected = schema.model(layout, 300, *schema.share(shard, shards, DENSE, whole), "zeros")
        for model in found, expected:
            model.infos.sort(key=lambda info: info.name)
            if layout == "2019":
                model.param.sort(key=lambda tensor: tensor.name)
        assert found == expected


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (
            "2019",
            "0801 12160a0165120201021a080000803f000000402201072806 1a0c0a016510021a057a65726f73",
        ),
        (
            "2020",
            "0801 120e0a016510021a057a65726f732001 "
            "22200a0165121b0a1608011208120208011202080222080000803f00000040120107",
        ),
    ],
)
def test_bytes_equal_upstreams(tmp_path, layout, expected):
    table = tfckpt.EmbeddingTable(2, initializer="zeros")
    table[7] = [1, 2]
    tfckpt.save({"e": table}, tmp_path / "version-1", "elasticdl", layout=layout)
    assert schema.shard_path(tmp_path, 1, 0, 1).read_bytes() == bytes.fromhex(expected)


@pytest.mark.parametrize(("count", "width"), [(9, 3), (40_000, 5), (7, 70_000)])
def test_resharding_3_to_5_to_1_loses_no_row(tmp_path, count, width):
    random = np.random.default_rng(count)
    ids = np.concatenate([IDS, random.integers(-(2**62), 2**62, count)])[:count]
    tables = {"e": (ids, random.random((count, width), np.float32))}
    source = schema.write(tmp_path / "3", "2020", 4, 3, DENSE, tables, initializer="he_normal")
    for shards in 5, 1:
        target = tmp_path / str(shards)
        tfckpt.convert(source, target, format="elasticdl", shards=shards)
        model, source = elasticdl.restore(target), target
        assert_holds(model, DENSE, tables)
        assert (model.version, model["e"].initializer) == (4, "he_normal")


@pytest.mark.parametrize("shards", [2, 4, 7, 1000])
def test_names_and_ids_go_to_upstreams_shards(root, shards):
    for name in "", "a", *DENSE:
        assert elasticdl.shard_of(name, shards) == schema.shard_of_name(name, shards)
    for shard in range(min(shards, 8)):
        assert_holds(
            elasticdl.restore(root, shard, shards), *schema.share(shard, shards, DENSE, TABLES)
        )
    assert (elasticdl.shard_of("dense/kernel:0", 1000), elasticdl.shard_of(-5, 7)) == (254, 2)
    with pytest.raises(ValueError, match="no shard"):
        elasticdl.restore(root, shards, shards)


def test_the_command_extracts_one_servers_share(root, tmp_path):
    cli("extract-shard", root, "--shard=1/2", "-o", tmp_path / "one.npz")
    assert_holds(elasticdl.restore(tmp_path / "one.npz"), *schema.share(1, 2, DENSE, TABLES))
    assert "--shard" in cli("extract-shard", root, "--shard=2/2", "-o", "x", status=2).stderr


def test_a_changed_model_is_saved_with_its_version_and_initializers(root):
    model = elasticdl.restore(root)
    model["e"][[7, 99]] = [[1, 1, 1], [2, 2, 2]]
    model.version += 1
    tfckpt.save(model, root, "elasticdl", shards=2)
    again = elasticdl.restore(root)
    assert (again.version, again["e"].initializer, len(again["e"])) == (301, "zeros", 10)
    assert again["e"][[99, 7, 8]].tolist() == [[2, 2, 2], [1, 1, 1], ROWS[8].tolist()]


def test_only_a_folder_of_shards_is_replaced(root, tmp_path):
    def convert(target, *options, status=2):
        return cli("convert", root, "-o", target, "--format=elasticdl", *options, status=status)

    folder = root / "version-300"
    assert "--force" in convert(root).stderr
    (folder / "notes.txt").write_text("mine")
    assert "notes.txt" in convert(root, "--force").stderr
    (folder / "notes.txt").unlink()
    convert(f"{root}/", "--force", "--shards=2", status=0)
    assert sorted(path.name for path in folder.iterdir()) == [
        f"variables-{i}-of-2.ckpt" for i in range(2)
    ]
    assert_holds(elasticdl.restore(root), DENSE, TABLES)
    schema.write(tmp_path / "later", "2020", 301, 1, DENSE, {})
    assert "would be read in place of" in convert(tmp_path / "later", "--force").stderr
    (tmp_path / "file").write_text("mine")
    assert "cannot replace" in convert(tmp_path / "file", "--force").stderr


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        (np.float32(1), {"layout": "2019"}, "scalar"),
        (np.zeros(1, np.float16), {}, "--cast"),
        (np.zeros(1, np.uint8), {"layout": "2019"}, "--cast"),
        (np.zeros(1), {"layout": "2018"}, "unknown layout"),
        (np.zeros(1), {"max_shard_size": "1GB"}, "--shards"),
        (np.broadcast_to(np.int8(0), 2**31), {}, "2 GiB"),
    ],
)
def test_refusals_leave_nothing(tmp_path, value, options, cause):
    with pytest.raises(tfckpt.Error, match=cause):
        tfckpt.save({"x": value}, tmp_path / "out", "elasticdl", **options)
    assert not list(tmp_path.iterdir())


# ---- Other formats ----


def test_tables_go_to_safetensors_and_back(root, tmp_path):
    cli("convert", root, "-o", tmp_path / "m.safetensors")
    arrays = safetensors.numpy.load_file(tmp_path / "m.safetensors")
    assert by_id(arrays["e-keys"], arrays["e-values"]) == by_id(IDS, ROWS)
    cli("convert", tmp_path / "m.safetensors", "-o", tmp_path / "back", "--format=elasticdl")
    for path in "m.safetensors", "back":
        model = elasticdl.restore(tmp_path / path)
        assert_holds(model, DENSE, TABLES)
        assert (model.version, model["e"].initializer) == (300, "zeros")


def test_tensorflows_hash_tables_are_tables(tf, root, tmp_path):
    def saver_of_table():
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [-1.0] * 3, name="e")
        return table, tf.compat.v1.train.Saver()

    cli("convert", root, "-o", tmp_path / "ours")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        table, saver = saver_of_table()
        saver.restore(session, str(tmp_path / "ours"))
        np.testing.assert_array_equal(session.run(table.lookup(tf.constant(IDS))), ROWS)
        saver.save(session, str(tmp_path / "theirs"))
    notes = cli(
        "convert", tmp_path / "theirs", "-o", tmp_path / "back", "--format=elasticdl"
    ).stderr
    assert "no initializer is known for 'e'" in notes
    assert_holds(elasticdl.restore(tmp_path / "back"), {}, {"e": (IDS, ROWS)})


@pytest.mark.parametrize(("count", "height"), [(0, 3), (5, 8), (300, 400_000), (150_000, 200_000)])
def test_densify(tmp_path, count, height):
    random = np.random.default_rng(count)
    ids, rows = random.permutation(height)[:count], random.random((count, 24), np.float32)
    expected = np.zeros((height, 24), np.float32)
    expected[ids] = rows
    schema.write(tmp_path / "table", "2020", 1, 2, {}, {"e": (ids, rows)})
    tfckpt.save({"e-keys": ids, "e-values": rows}, tmp_path / "pair")
    for source in "table", "pair":
        target = tmp_path / f"{source}.safetensors"
        cli("convert", tmp_path / source, "-o", target, "--densify", f"^e$={height}")
        assert np.array_equal(safetensors.numpy.load_file(target)["e"], expected)


@pytest.mark.parametrize("outside", [-1, 4])
def test_densify_refuses_an_id_outside(tmp_path, outside):
    write_shards(tmp_path / "in", table_model([0, outside], ROWS[:2]))
    result = cli("convert", tmp_path / "in", "-o", tmp_path / "out", "--densify", "e=4", status=2)
    assert f"the id {outside}," in result.stderr


# ---- Rows by id ----


def test_rows_of_an_open_table(root):
    with tfckpt.open(root) as checkpoint:
        table = checkpoint["e"]
        np.testing.assert_array_equal(table.rows([8, -1, 8]), ROWS[[8, 1, 8]])
        assert table.rows([3, 7], default=[9, 8, 7]).tolist() == [[9, 8, 7], [0, 1, 2]]
        with pytest.raises(KeyError, match="id 3"):
            table.rows([7, 3])


def test_a_table_behaves_as_a_dict():
    random = np.random.default_rng(0)
    table, oracle = tfckpt.EmbeddingTable(2, "int32"), {}
    for size in 0, 1, 5, 2000, 3, 700:
        ids, rows = random.integers(-900, 900, size) << 32, random.integers(99, size=(size, 2))
        before, snapshot = list(oracle.values()), table.values
        table.set(ids, rows)
        oracle |= by_id(ids, rows)
        assert snapshot.tolist() == before
        assert list(table) == list(oracle)
        wanted = (random.integers(-900, 900, 600) << 32).tolist()
        assert table.lookup(wanted, -1).tolist() == [oracle.get(id, [-1, -1]) for id in wanted]
    assert 1 not in table
    assert next(iter(oracle)) in table
    with pytest.raises(KeyError, match="id 1,"):
        table[1]
    assert by_id(*pickle.loads(pickle.dumps(table))._ids_and_rows()) == oracle


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        ("float32", [1, 2, 3]),
        ("float32", [[1, 2]] * 2),
        ("int8", [[1, 300]]),
        ("int8", [[1, 0.5]]),
        ("float16", [[1, 1e9]]),
    ],
)
def test_a_table_refuses_rows_that_it_would_change(dtype, rows):
    table = tfckpt.EmbeddingTable(2, dtype)
    with pytest.raises(ValueError, match=r"shape|do not fit"):
        table.set([1], rows)
    assert not len(table)


# ---- The Tensor message ----

DIVISORS = [1, 2, 3, 4, 6, 12]


def message(dim, dtype, size, indices=()):
    tensor = schema.new("Tensor", dim=dim, dtype=dtype, content=bytes(range(size)), indices=indices)
    return tensor.SerializeToString()


@pytest.mark.parametrize(
    ("dim", "size", "indices"),
    [([0], 0, []), ([2, 0, 1, 9], 0, [])]
    + [([m, 12 // m], 48, indices) for m in DIVISORS for indices in ([], [0] * m)],
)
def test_valid_messages(dim, size, indices):
    data = message(dim, 6, size, indices)
    name, values, found = elasticdl.decode_tensor(data)
    assert (list(values.shape), values.dtype) == (dim, np.float32)
    assert values.tobytes() == bytes(range(size))
    assert found.tolist() == indices if indices else found is None
    assert elasticdl.encode_tensor(name, values, indices) == data


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (([], 0, 0), "no dims"),
        (([], 6, 4), "no dims"),
        (([0], 0, 0), "dtype"),
        (([0], 9, 0), "dtype"),
        (([11], 6, 48), "size"),
        (([13], 6, 48), "size"),
        (([3, 4], 6, 48, [1, 2]), "3 rows, but fewer ids"),
        (([3, 4], 6, 48, [1, 2, 3, 4]), "3 rows, but 4 ids"),
        (([-3, -4], 6, 48), "negative"),
        (([-1, 0], 6, 0), "negative"),
        (([-1], 6, 0), "negative"),
        (([2**40, 0], 6, 0, [1]), "fewer ids"),
        (([1] * 300, 6, 4), "rank"),
    ],
)
def test_invalid_messages(fields, cause):
    with pytest.raises(ValueError, match=cause):
        elasticdl.decode_tensor(message(*fields))


@pytest.mark.parametrize("dtype", schema.OWN_CODES)
def test_encoding_equals_the_protobuf_runtimes(dtype):
    values = ROWS.astype(dtype)
    for given in values, np.asfortranarray(values), values.astype(values.dtype.newbyteorder(">")):
        data = elasticdl.encode_tensor("权重", given, IDS)
        assert data == schema.tensor("权重", values, IDS.tolist()).SerializeToString()
    decoded = elasticdl.decode_tensor(data)
    assert (decoded.name, decoded.indices.tolist()) == ("权重", IDS.tolist())
    np.testing.assert_array_equal(decoded.values, values, strict=True)


@pytest.mark.parametrize(
    ("values", "indices", "cause"),
    [(np.float32(1), None, "scalar"), (ROWS, [1, 2], "9 rows, but 2 ids"), (["a"], None, "string")],
)
def test_what_could_not_be_read_back_is_not_encoded(values, indices, cause):
    with pytest.raises(ValueError, match=cause):
        elasticdl.encode_tensor("t", values, indices)
