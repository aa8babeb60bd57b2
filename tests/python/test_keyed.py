"""The rows of tables go with their keys: in diff and average, and in edits."""

import numpy as np
import pytest

import checkpoints
import tables
import tfckpt
from support import COMMAND, cli, run


def pair(keys, values):
    return {"t-keys": np.array(keys), "t-values": np.array(values, np.float32)}


def tensorflow_table(tf, kind, markers=(-1, -2), **options):
    default = tf.zeros(2)
    if kind == "dense":
        table = tf.lookup.experimental.DenseHashTable(
            tf.int64, tf.float32, default, *markers, **options
        )
    else:
        keys = tf.string if kind == "strings" else tf.int64
        table = tf.lookup.experimental.MutableHashTable(keys, tf.float32, default)
    return table, tf.train.Checkpoint(table=table)


@pytest.mark.parametrize("kind", ["integers", "strings", "dense"])
def test_tensorflows_hash_tables(tf, tmp_path, kind):
    random = np.random.default_rng(0)
    numbers = random.choice(10**9, 203, replace=False)
    keys, extra = np.split(numbers.astype("S") if kind == "strings" else numbers, [200])
    values = random.integers(100, size=(200, 2)).astype(np.float32)

    def save(name, order, scale, buckets, removed=()):
        table, checkpoint = tensorflow_table(tf, kind, initial_num_buckets=buckets)
        if len(removed):
            table.insert(removed, np.ones((len(removed), 2), np.float32))
        table.insert(keys[order], scale * values[order])
        if len(removed):
            table.remove(removed)
        return checkpoint.write(str(tmp_path / name))

    a = save("a", np.arange(200), 1, 256)
    shuffled = save("shuffled", random.permutation(200), 1, 1024, extra)
    tripled = save("tripled", random.permutation(200), 3, 512)
    fewer = save("fewer", np.arange(1, 200), 1, 256)
    name = "table/.ATTRIBUTES/table-keys"
    assert not np.array_equal(tfckpt.load(a)[name], tfckpt.load(shuffled)[name])

    assert tfckpt.diff(a, shuffled).same and tfckpt.diff(shuffled, a).same
    (found,) = tfckpt.diff(a, tripled).different
    assert (found.differing, found.max_abs) == (np.count_nonzero(values), 2 * values.max())
    (found,) = tfckpt.diff(a, fewer).different
    assert (found.reason, found.keys_only_in_a, found.keys_only_in_b) == ("keys", 1, 0)
    assert found.differing == 0

    cli("average", shuffled, tripled, "-o", tmp_path / "mean")
    table, checkpoint = tensorflow_table(tf, kind)
    checkpoint.read(str(tmp_path / "mean")).assert_consumed()
    np.testing.assert_array_equal(table.lookup(tf.constant(keys)), 2 * values)
    assert table.size() == 200
    refused = cli("average", a, fewer, "-o", tmp_path / "no", status=2)
    assert "keys" in refused.stderr and "1 only in the first" in refused.stderr


def test_embedding_tables_in_any_form(tmp_path):
    random = np.random.default_rng(0)
    ids, rows = random.choice(2**40, 60_000, replace=False), random.random((60_000, 16), np.float32)
    three, five, plain = tmp_path / "three", tmp_path / "five", tmp_path / "plain.safetensors"
    tfckpt.save(pair(ids, rows), plain)
    tfckpt.convert(plain, three, format="elasticdl", shards=3)
    tfckpt.convert(pair(ids, 3 * rows), five, format="elasticdl", shards=5)
    assert list(tfckpt.open(three)) == ["t"]

    assert tfckpt.diff(three, plain).same and tfckpt.diff(plain, three).same
    assert tfckpt.diff(three, plain, include="^t$").same
    assert tfckpt.diff(three, five).different[0].max_rel == pytest.approx(2 / 3)
    assert tfckpt.diff(three, {"t": tfckpt.open(three)["t"][...]}).different[0].reason == "keys"

    tfckpt.average([plain, three, five], tmp_path / "mean", format="elasticdl", weights=[1, 1, 2])
    np.testing.assert_allclose(tfckpt.open(tmp_path / "mean")["t"].rows(ids), 2 * rows, 2e-7)


def test_rows_that_both_have_are_still_compared():
    a, b = pair([1, 2, 3], [10, 20, 30]), pair([4, 3, 5, 1], [0, 33, 0, 10])
    (found,) = tfckpt.diff(a, b, include="values").different
    assert (found.keys_only_in_a, found.keys_only_in_b, found.compared) == (1, 2, 2)
    assert (found.differing, found.max_abs, found.max_abs_at) == (1, 3, (2,))


def test_swapped_keys_are_a_difference():
    assert tfckpt.diff(pair([1, 2], [10, 20]), pair([2, 1], [10, 20])).different[0].differing == 2


def test_what_only_looks_like_a_table_hides_nothing():
    attention = tfckpt.diff(pair([1.0, 2.0], [1, 2]), pair([2.0, 1.0], [2, 1]))
    assert len(attention.different) == 2
    for keys in ([7, 7, 8, 9], [[7], [7], [8]], [[1], [1], [2], [2], [3], [3], [4], [5]]):
        values = np.arange(len(keys))
        assert tfckpt.diff(pair(keys, values), pair(keys, values)).same
        assert tfckpt.diff(pair(keys, values), pair(keys, values + (values == 1)))


# ---- Edits ----


def saved_table(tf, path, kind, ids, removed=(), **options):
    """Saves a table in which the row of each id is [id + 1, 7]."""
    table, checkpoint = tensorflow_table(tf, kind, **options)
    keys = np.array(ids, "S" if kind == "strings" else np.int64)
    table.insert(keys, np.float32([[number + 1, 7] for number in ids]))
    table.remove(np.array(removed, keys.dtype))
    return table, checkpoint.write(str(path))


@pytest.mark.parametrize("kind", ["integers", "dense"])
@pytest.mark.parametrize(
    "edits",
    [
        {"resize": "values=0:2"},
        {"resize": "values=-2:2"},
        {"resize": "keys=-1:2"},
        {"resize": "table=0:16"},
        {"transpose": "values"},
        {"cast": "keys=bfloat16"},
        {"cast": "keys=int32", "saturate": True},
    ],
    ids=str,
)
def test_no_edit_parts_rows_from_their_keys(tf, tmp_path, kind, edits):
    _, path = saved_table(tf, tmp_path / "in", kind, [0, 257, 256], initial_num_buckets=8)
    with pytest.raises(ValueError, match="hash table"):
        tfckpt.convert(path, tmp_path / "out", **edits)


def test_the_rows_of_a_hash_table_can_be_widened_or_taken_alone(tf, tmp_path):
    _, path = saved_table(tf, tmp_path / "in", "integers", [4, 2])
    tfckpt.convert(path, tmp_path / "wide", resize="values=1:3")
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, tf.zeros(3))
    tf.train.Checkpoint(table=table).read(str(tmp_path / "wide")).assert_consumed()
    assert table.lookup(np.int64([2, 4])).numpy().tolist() == [[3, 7, 0], [5, 7, 0]]
    tfckpt.convert(pair([4, 2], [5, 3]), tmp_path / "cut", exclude="keys", resize="values=0:1")
    assert tfckpt.load(tmp_path / "cut")["t-values"].tolist() == [5]


@pytest.mark.parametrize("markers", [(-1, -2), (0, 1), (2**62, -5)])
@pytest.mark.parametrize("removals", [0, 1, 2, 150])
def test_a_dense_hash_table_is_densified(tf, tmp_path, markers, removals):
    ids = np.random.default_rng(removals).choice(np.arange(2, 5000), 400, replace=False)
    options = {"markers": markers, "initial_num_buckets": 512}
    table, path = saved_table(tf, tmp_path / "in", "dense", ids, ids[:removals], **options)
    cli("convert", path, "-o", tmp_path / "out.npz", "--densify", "table=5000", "--clean-names")
    matrix = np.load(tmp_path / "out.npz")["table"]
    legal = np.setdiff1d(np.arange(5000), markers)
    assert matrix.shape == (5000, 2)
    np.testing.assert_array_equal(matrix[legal], table.lookup(legal))
    assert not np.delete(matrix, legal, axis=0).any()


def test_a_key_behind_a_removed_one_stays_when_no_bucket_is_empty(tf, tmp_path):
    table, checkpoint = tensorflow_table(tf, "dense", initial_num_buckets=8)
    for inserted, removed in ([0, 8, 2, 3], [2, 3]), ([4, 5], [4, 5]), ([6, 7], [0]):
        table.insert(np.int64(inserted), np.ones((len(inserted), 2), np.float32))
        table.remove(np.int64(removed))
    path = checkpoint.write(str(tmp_path / "in"))
    assert -1 not in tfckpt.load(path)["table/.ATTRIBUTES/table-keys"]
    tfckpt.convert(path, tmp_path / "out.npz", densify="table=9", clean_names=True)
    matrix = np.load(tmp_path / "out.npz")["table"]
    assert np.flatnonzero(matrix[:, 0]).tolist() == [6, 7, 8]


def test_keys_that_only_claim_their_size_are_refused_for_elasticdl(tmp_path):
    path = checkpoints.save(tmp_path / "in", pair([4, 2], [[5], [3]]))
    huge = tables.field(2, b"\x08" + tables.varint(2**31))
    claims = {b"t-keys": huge, b"t-values": huge + tables.field(2, b"\x08\x01")}
    index = checkpoints.index_file(path)
    entries = tables.read(index)
    tables.write(index, [(k, v + tables.field(2, claims[k]) if k else v) for k, v in entries])
    target = ["-o", tmp_path / "out", "--format=elasticdl"]
    refusal = run("prlimit", f"--as={2**28}", COMMAND, "convert", path, *target, status=2).stderr
    assert "'t-keys': it is stored in 16 bytes" in refusal


def test_no_real_key_is_taken_for_a_marker(tf, tmp_path):
    random = np.random.default_rng(0)
    for outside in [*range(1000, 1020), *range(-22, -2)]:
        ids = [*random.choice(1000, 50, replace=False), outside]
        removed = ids[: outside % 3]
        _, path = saved_table(tf, tmp_path / "in", "dense", ids, removed, initial_num_buckets=64)
        with pytest.raises(ValueError, match=f"the id {outside},"):
            tfckpt.convert(path, tmp_path / "out.npz", densify="table=1000")


def test_tables_of_scalars_and_of_int32_keys_are_densified(tmp_path):
    tfckpt.convert(pair(np.int32([2, 0]), [5, 3]), tmp_path / "out.npz", densify="t=4")
    assert np.load(tmp_path / "out.npz")["t"].tolist() == [3, 0, 5, 0]


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (pair([b"a"], [1]), "keys are strings"),
        (pair([[0], [-1]], [1, 0]), "empty_key"),
        (pair([[1, 2]], [1]), "keys are vectors"),
        (pair([[0], [0], [1], [1], [2], [2], [3], [4]], range(8)), "more than two repeat"),
        (pair([1], [1]) | {"t": np.ones(1)}, "another tensor has that name"),
    ],
)
def test_densify_says_why_it_cannot(tmp_path, tensors, cause):
    with pytest.raises(ValueError, match=f"table 't': .*{cause}"):
        tfckpt.convert(tensors, tmp_path / "out", densify="t=8")


def test_an_aggregate_adds_a_hash_table_only_by_key():
    with pytest.raises(ValueError, match="hash table"):
        tfckpt.Aggregator(sum="values", exclude="keys").add(pair([1, 2], [10, 20]))
    aggregator = tfckpt.Aggregator(sum="values", group_by="t-keys")
    aggregator.add_all([pair([1, 2], [10, 20]), pair([2, 1], [2, 1])])
    assert aggregator.result()["t-values"].tolist() == [11, 22]
