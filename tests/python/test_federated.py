"""FCv1 reports and the aggregator, against upstream's files and exact arithmetic."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tfckpt
from support import COMMAND, cli, cli_json, corpus_samples, peak_memory
from tfckpt import Aggregator

f32, f64, i32, i64 = np.float32, np.float64, np.int32, np.int64


def lists(tensors):
    return {name: array.tolist() for name, array in tensors.items()}


def fed(*reports, **options):
    aggregator = Aggregator(**options)
    for report in reports:
        aggregator.add(report)
    return aggregator


def write_reports(folder, reports, format="fcv1"):
    folder.mkdir(exist_ok=True)
    for i, report in enumerate(reports):
        data = report if isinstance(report, bytes) else tfckpt.dumps(report, format)
        (folder / f"client{i}").write_bytes(data)
    return folder


def test_long_names_that_differ_at_the_end_are_two_reports():
    filesystem = MemoryFileSystem()
    paths = [f"/long/{'x' * 400}{i}" for i in range(2)]
    filesystem.pipe(dict.fromkeys(paths, tfckpt.dumps({"n": i64(1)}, "fcv1")))
    aggregator = Aggregator(sum="n")
    aggregator.add_all(paths, filesystem=filesystem)
    filesystem.rm(paths)
    assert aggregator.clients == 2


# ---- Upstream's samples ----


@pytest.mark.corpus
@pytest.mark.parametrize("sample", corpus_samples("federated"), ids=lambda path: path.name)
def test_corpus(sample):
    expected = json.loads((sample / "expected.json").read_text())
    path = sample / expected["path"]
    for src in path, path.read_bytes():
        with tfckpt.open(src) as report:
            assert report.keys() == expected["tensors"].keys()
            for name, want in expected["tensors"].items():
                assert (report[name].dtype, list(report[name].shape)) == (
                    want["dtype"],
                    want["shape"],
                )
                values = report[name].read().ravel()
                if want["dtype"] == "string":
                    assert [value.decode() for value in values] == want["values"]
                else:
                    np.testing.assert_array_equal(values, np.array(want["values"], values.dtype))
            if path.suffix == ".fcv1":
                assert tfckpt.dumps(report, "fcv1") == path.read_bytes()
    for name, function in ("describe.json", tfckpt.describe), ("summary.json", tfckpt.summarize):
        if (sample / name).exists():
            assert function(path) == json.loads((sample / name).read_text())


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        ("agg_sum", "--sum ."),
        ("agg_mean", "--mean w"),
        ("agg_weighted_mean", "--mean w --weight weight"),
        ("agg_group_by", "--group-by city,day --sum count|amount"),
    ],
)
def test_aggregating_the_corpus_gives_upstreams_bytes(corpus, tmp_path, sample, options):
    folder = corpus / "federated" / sample
    clients = sorted(folder.glob("client*"))
    result = cli("aggregate", *clients, "-o", tmp_path / "out.fcv1", *options.split())
    assert result.stdout == "counted 3 reports\n"
    assert (tmp_path / "out.fcv1").read_bytes() == (folder / "result.fcv1").read_bytes()


# ---- FCv1 ----

T = "0174 11 0803 12030a0102 22080100000002000000"
S = "0173 0f 0807 12030a0103 2206020001616263"


def fcv1(records, end="00000000"):
    return b"FCv1" + bytes.fromhex(records + end)


def record(message):
    return f"0178 {len(bytes.fromhex(message)):02x} {message}"


def test_fcv1_bytes_equal_upstreams():
    tensors = {"t": i32([1, 2]), "s": [b"ab", b"", b"c"]}
    assert tfckpt.dumps(tensors, "fcv1") == fcv1(T + S)
    assert tfckpt.dumps({"w": f32(1)}, "fcv1") == fcv1("0177 0a 0801 1200 22040000803f")
    assert tfckpt.dumps({}, "fcv1") == fcv1("")
    assert lists(tfckpt.load(fcv1(T + S))) == {"t": [1, 2], "s": tensors["s"]}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (fcv1(T, "00 ffff"), {"t": [1, 2]}),
        (fcv1(T + T.replace("02000000", "09000000")), {"t": [1, 2]}),
        (fcv1(record("0803 220407000000")), {"x": 7}),
        (fcv1(record("0807 2204 01616263")), {"x": b"a"}),
        (fcv1(record("0803 1204 0801 0801 220407000000 520178")), {"x": [[7]]}),
    ],
    ids=["after the end", "first wins", "no shape", "surplus string bytes", "unpacked and named"],
)
def test_fcv1_that_upstream_accepts(data, expected):
    assert lists(tfckpt.load(data)) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (fcv1(T, ""), "no end marker"),
        (fcv1(T, "")[:-1], "truncated"),
        (fcv1(record("0801 120c0a0affffffffffffffffff01")), "negative"),
        (fcv1(record("0801 22020000")), "content is 2 bytes"),
        (fcv1(record("0801 2a040000803f")), "content is 0 bytes"),
        (fcv1(record("0807 22020561")), "'x'"),
        (fcv1(record("0801 120c0a0a80808080108080808010")), "too large"),
        (fcv1(record("1200")), "no dtype 0"),
        (fcv1(record("080a 220101")), "no dtype 10"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fcv1_that_is_refused(data, cause):
    with pytest.raises(tfckpt.Error, match=cause):
        tfckpt.load(data)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"": f32(1)}, "empty name"),
        ({"b": True}, "--cast"),
        ({"x": np.broadcast_to(f32(0), 2**29)}, "2 GiB"),
    ],
)
def test_fcv1_refuses_what_upstream_would_lose(tensors, cause):
    with pytest.raises(tfckpt.UnsupportedError, match=cause):
        tfckpt.dumps(tensors, "fcv1")


def test_describe():
    floats = np.random.default_rng(0).integers(2**32, size=(3, 50), dtype=np.uint32).view(f32)
    floats[0, :7] = 1 / 3, 1234567, np.inf, -0.0, 1e5, 999999.5, 1e-4
    floats[np.isnan(floats)] = np.nan
    shown = ", ".join(f"{value:g}" for value in floats.ravel()[:100].tolist())
    tensors = {
        "f": floats,
        "s": [b"ab", b"", b"\0"],
        "none": np.zeros((2, 0), i64),
        "nan": -f64("nan"),
    }
    assert tfckpt.describe(tensors) == {
        "f": f"{{dtype: 1, shape: {{3, 50}}, values: {{{shown}...}}}}",
        "s": "{dtype: 7, shape: {3}, values: {ab, , \\000}}",
        "none": "{dtype: 9, shape: {2, 0}, values: {}}",
        "nan": "{dtype: 2, shape: {}, values: {-nan}}",
    }


# ---- Arithmetic ----


@pytest.mark.parametrize(
    ("use", "values", "expected"),
    [
        ("sum", f32([2**24, 1, 1, -(2**24)]), 2),
        ("sum", f64([2**53, 1, 1, -(2**53)]), 2),
        ("mean", f32([3e38, 3e38]), f32(3e38)),
        ("mean", np.float16([65504, 65504]), 65504),
        ("sum", i32([2**31 - 1, 1, -1]), 2**31 - 1),
        ("sum", i64([-(2**63), -(2**63), 2**63 - 1, 1]), -(2**63)),
        ("sum", np.uint64([2**63, 2**63 - 1]), 2**64 - 1),
    ],
)
def test_totals_are_wide(use, values, expected):
    result = fed(*({"x": value} for value in values), **{use: "x"}).result()["x"]
    assert (result.item(), result.dtype) == (expected, values.dtype)


@pytest.mark.parametrize(
    "values",
    [
        i32([2**31 - 1, 1]),
        np.uint64([2**64 - 1, 2]),
        i64([-(2**63), -1]),
        f32([3e38, 3e38]),
        np.uint8([255, 1]),
    ],
)
def test_overflow_is_an_error(values):
    reports = [{"x": value} for value in values]
    with pytest.raises(tfckpt.LimitError, match=f"'x': the result overflows {values.dtype}"):
        fed(*reports, sum="x").result()
    if values.itemsize < 8:
        assert fed(*reports, sum="x", wide=True).result()["x"] == sum(values.tolist())


def test_weights_do_not_wrap():
    report = {"x": f32(1), "n": i32(2**30)}
    assert lists(fed(*[report] * 4, mean=".", weight="n").result()) == {"x": 1}


@pytest.mark.parametrize("dtype", [f32, f64, np.float16, ml_dtypes.bfloat16])
def test_a_weighted_mean_is_the_exact_one_rounded(dtype):
    random = np.random.default_rng(1)
    values, weights = random.uniform(1, 9, (7, 600)).astype(dtype), random.integers(1, 99, 7)
    reports = ({"x": x, "n": n} for x, n in zip(values, weights, strict=True))
    result = fed(*reports, mean="x", sum="n", weight="n").result()
    exact = [
        float(
            sum(Fraction(x) * int(n) for x, n in zip(column, weights, strict=True))
            / int(sum(weights))
        )
        for column in values.T.astype(f64)
    ]
    assert (result["x"].dtype, result["n"]) == (dtype, sum(weights))
    np.testing.assert_allclose(result["x"].astype(f64), f64(exact).astype(dtype).astype(f64), 5e-16)


def test_large_tensors_are_added_by_several_threads():
    values = np.random.default_rng(2).integers(99, size=(2, 1_100_001))
    reports = [{"f": row.astype(f32), "i": row.astype(np.int16)} for row in values]
    result = fed(*reports, sum=".", threads=3).result()
    assert all(np.array_equal(array, values.sum(0)) for array in result.values())
    reports[0]["f"][-1] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        fed(*reports, sum=".", threads=3)


def columns(seed, rows):
    random = np.random.default_rng(seed)
    return {
        "city": np.array([b"", b"a", b"ab", b"\0"], object)[random.integers(4, size=rows)],
        "day": random.integers(90, size=rows, dtype=i32),
        "count": random.integers(2**31, size=rows, dtype=i32),
        "amount": random.integers(99, size=rows).astype(f32),
        "clients": i32(1),
    }


def test_groups_come_out_as_first_seen():
    reports, groups = [columns(seed, rows) for seed, rows in enumerate([3, 0, 900, 40])], {}
    for report in reports:
        for city, day, count, amount in zip(
            *(report[n].tolist() for n in list(report)[:4]), strict=True
        ):
            totals = groups.setdefault((city, day), [0, 0])
            totals[:] = totals[0] + count, totals[1] + amount
    result = fed(*reports, group_by="city,day", sum=".").result()
    assert list(zip(result["city"], result["day"].tolist(), strict=True)) == list(groups)
    assert np.stack([result["count"], result["amount"]], 1).tolist() == list(groups.values())
    assert (result["count"].dtype, result["amount"].dtype, result["clients"]) == (i64, f64, 4)


def test_keys_compare_by_bits():
    report = {"key": f32([0.0, -0.0, np.nan, np.nan]), "n": i32([1, 2, 4, 8])}
    assert fed(report, group_by="key", sum="n").result()["n"].tolist() == [1, 2, 12]


# ---- Rejections ----

GOOD = {"n": i64(5), "w": f32([1, 2]), "big": f64(1e308), "weight": f32(1)}
GOOD |= {"key": [b"a", b"b"], "votes": i32([1, 2])}
RULES = {"sum": ["^n$", "votes"], "mean": ["^w$", "big"], "weight": "weight", "group_by": "key"}
NEXT = GOOD | {"big": f64(1), "key": [b"c", b"a"]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"w": f32([1, np.nan])}, "'w'.*not finite"),
        ({"big": f64(-np.inf)}, "'big'.*not finite"),
        ({"big": f64(1e308)}, "'big'.*overflow"),
        ({"weight": f32(0)}, "'weight'.*zero"),
        ({"weight": i32(-1)}, "'weight'.*negative"),
        ({"weight": f32(np.nan)}, "'weight'.*not finite"),
        ({"weight": f32([1, 1])}, "'weight'.*one number"),
        ({"w": f64([1, 2])}, "'w'.*float64, but float32"),
        ({"w": f32([[1, 2]])}, r"'w'.*\[1, 2\], but \[2\]"),
        ({"w": None}, "'w'.*missing"),
        ({"other": f32(1)}, "'other'.*no option matches"),
        ({"more votes": i32([1, 2])}, "'more votes'.*not expected"),
        ({"votes": i32([1])}, "'votes'.*1 rows, but 'key' has 2"),
        ({"key": b"a", "votes": i32(1)}, "'key'.*vector"),
        ({"key": [b"c", b"d"]}, "'key'.*more than 3 groups"),
        ({"key": [b"c", bytes(3 << 20)]}, "above the limit"),
        ({"key": [b"a", bytes(1 << 20)]}, "keys would take more"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rejected_report_leaves_no_trace(change, cause):
    aggregator = fed(GOOD, **RULES, max_groups=3, max_report_size="2MB")
    before = lists(aggregator.state())
    with pytest.raises(ValueError, match=cause):
        aggregator.add(
            {name: value for name, value in (NEXT | change).items() if value is not None}
        )
    assert lists(aggregator.state()) == before
    aggregator.add(NEXT)
    assert lists(aggregator.state()) == lists(fed(GOOD, NEXT, **RULES).state())


def test_a_rejected_first_report_fixes_nothing():
    aggregator = Aggregator(sum="n", group_by="key", max_groups=1)
    with pytest.raises(tfckpt.LimitError):
        aggregator.add({"key": i32([1, 2]), "n": i32([1, 1])})
    aggregator.add({"key": [b"a"], "n": f32([1])})
    assert lists(aggregator.result()) == {"key": [b"a"], "n": [1]}


def test_a_damaged_v1_report_is_rejected():
    data = bytearray(tfckpt.dumps({"w": np.ones(9999, f32)}))
    data[len(data) // 2] ^= 1
    with pytest.raises(tfckpt.CorruptError, match="checksum"):
        fed(data, mean="w")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give --sum"),
        ({"mean": "."}, "'n': a mean needs floats"),
        ({"sum": ".", "mean": "w"}, "both"),
        ({"sum": [".", "typo"]}, "'typo' matches none"),
        ({"sum": ".", "weight": "n"}, "needs --mean"),
        ({"sum": "n", "mean": "w", "weight": "typo"}, "'typo' matches none"),
        ({"sum": ".", "min_clients": 0}, "at least 1"),
        ({"sum": ".", "like": {"n": i32(0), "w": f32([0, 0])}}, "shape"),
    ],
)
def test_options_that_do_not_fit(options, cause):
    with pytest.raises(ValueError, match=cause):
        fed({"n": i32(1), "w": f32(1)}, **options)


def test_strings_cannot_be_summed_but_can_be_left_out():
    report = {"id": b"phone", "n": i32(1)}
    with pytest.raises(ValueError, match="'id': a sum cannot be of string"):
        fed(report, sum=".")
    for selection in {"exclude": "id"}, {"include": "n"}:
        assert lists(fed(report, {"n": i32(2)}, sum=".", **selection).result()) == {"n": 3}


def test_a_result_needs_enough_clients():
    with pytest.raises(ValueError, match="0 clients were counted"):
        Aggregator(mean=".").result()
    with pytest.raises(ValueError, match="needs at least 2"):
        fed({"w": f32(1)}, mean=".", min_clients=2).result()


def test_many_threads_add_at_once():
    reports = [tfckpt.dumps(columns(i, 20), ["tf-v1", "fcv1"][i % 2]) for i in range(200)]
    aggregator = Aggregator(sum=".", group_by=["city", "day"])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(aggregator.add, reports))
    result = aggregator.result()
    assert aggregator.clients == result["clients"] == 200
    assert result["count"].sum() == sum(columns(i, 20)["count"].sum() for i in range(200))


# ---- States ----

# Version 1 of the saved state. Every release must read this, and so it must never be changed.
STATE_V1 = {
    "tfckpt.aggregate/header": i64([1, 2]),
    "sum/int64/n": i64([10, 0]),
    "mean/float32/w": f64([2, 4]),
    "mean/float64/big": f64([1e308, 1]),
    "weight/float64/weight": f64([2]),
    "key/string/key": np.array([b"a", b"b", b"c"], object),
    "column/int32/votes": i64([[3, 0], [2, 0], [1, 0]]),
}
RESULT = {"n": 10, "w": [1, 2], "big": 5e307, "key": [b"a", b"b", b"c"], "votes": [3, 2, 1]}


def test_the_state_is_as_documented():
    assert lists(fed(GOOD, NEXT, **RULES).state()) == lists(STATE_V1)
    assert lists(Aggregator.load(STATE_V1).result()) == RESULT


@pytest.mark.parametrize("format", ["tf-v2", "tf-v1", "fcv1", "safetensors", "npz"])
def test_resuming_equals_never_stopping(tmp_path, format):
    fed(GOOD, **RULES).save(tmp_path / "state", format=format)
    for options in {}, RULES:
        resumed = Aggregator.load(tmp_path / "state", **options)
        resumed.add(NEXT)
        assert lists(resumed.state()) == lists(STATE_V1)


def test_merging():
    first, second = fed(GOOD, **RULES), fed(NEXT, **RULES)
    for other in Aggregator(**RULES), pickle.loads(pickle.dumps(second)):
        first.merge(other)
    assert (lists(first.result()), first.clients, second.clients) == (RESULT, 2, 1)
    with pytest.raises(ValueError, match="twice"):
        first.merge(first)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tfckpt.aggregate/header": i64([2, 2, 0])}, "version 2"),
        ({"tfckpt.aggregate/header": i64([1, -1])}, "negative"),
        ({"tfckpt.aggregate/header": i64([1, 2**63 - 1])}, "overflow"),
        ({"sum/int64/n": i64([0, 2**63 - 1])}, "overflow"),
        ({"sum/int64/n": i64([10])}, "no state has"),
        ({"mean/float32/w": f32([2, 4])}, "no state has"),
        ({"mean/float32/w": f64([2, np.nan])}, "not finite"),
        ({"mean/float32/w": f64([2])}, "shape"),
        ({"weight/float64/weight": None}, "--weight|missing"),
        ({"key/string/key": None}, "whole state"),
        ({"mean/float32/w": None, "sum/float32/w": f64([2, 4])}, "as a sum"),
        ({"tfckpt.aggregate/header": None}, "not an aggregator's"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_state_that_does_not_fit_is_not_merged(change, cause):
    aggregator = fed(NEXT, **RULES)
    before = lists(aggregator.state())
    with pytest.raises(tfckpt.Error, match=cause):
        aggregator.merge({name: a for name, a in (STATE_V1 | change).items() if a is not None})
    assert lists(aggregator.state()) == before


def test_a_client_cannot_report_a_state(tmp_path):
    with pytest.raises(ValueError, match="not a client's report"):
        fed(STATE_V1, **RULES)
    with pytest.raises(ValueError, match="not a client's report"):
        Aggregator(**RULES).add_all(write_reports(tmp_path, [STATE_V1]))


# ---- The command, and many reports at once ----


def numbered(count):
    return [{"n": i32([i])} for i in range(1, count + 1)]


def test_a_folder_counts_each_checkpoint_once_and_never_the_output(tmp_path):
    write_reports(tmp_path, numbered(2))
    tfckpt.save({"n": i32([10])}, tmp_path / "v2", set_latest=True)
    tfckpt.save({"n": i32([100])}, tmp_path / "v1", "tf-v1", shards=2)
    (tmp_path / ".hidden").write_text("junk")
    for given in [tmp_path], [".", "client0"], None:
        inputs = given or sorted(tmp_path.glob("[!.]*"))
        result = cli("aggregate", *inputs, "-o", "out", "--sum=n", "--force", cwd=tmp_path)
        assert result.stdout == "counted 4 reports\n"
        assert tfckpt.load(tmp_path / "out")["n"] == 113


@pytest.mark.parametrize("format", ["fcv1", "tf-v2"])
def test_reports_that_are_named_like_shards_each_count(tmp_path, format):
    for i, report in enumerate(numbered(3)):
        tfckpt.save(report, tmp_path / f"client-{i:05}-of-00003", format)
    assert Aggregator(sum="n").add_all(tmp_path) == (3, 0)


def test_tensorflow_writes_the_reports_and_reads_the_result(tf, tmp_path):
    for i in 1, 3:
        data = [f32([i, 2 * i]), i64(i)]
        tf.raw_ops.Save(filename=str(tmp_path / f"r{i}"), tensor_names=["w", "n"], data=data)
    counts = tfckpt.aggregate(tmp_path, tmp_path / "out", mean="w", weight="n", format="tf-v1")
    assert counts == (2, 0)
    assert tf.train.load_variable(str(tmp_path / "out"), "w").tolist() == [2.5, 5]


@pytest.mark.parametrize("threads", [1, 5])
def test_the_first_bad_report_stops_the_command_unless_skipped(tmp_path, threads):
    reports = numbered(400)
    reports[130], reports[131], reports[399] = b"junk", {"n": i64([1])}, b""
    arguments = [write_reports(tmp_path / "in", reports), "-o", tmp_path / "out", "--sum=n"]
    arguments += ["--threads", threads]
    stopped = cli("aggregate", *arguments, status=2)
    assert stopped.stdout == "counted 130 reports\n"
    assert "client130" in stopped.stderr
    assert cli("aggregate", *arguments, "--skip-bad", "--min-clients=398", status=2).stdout
    assert not list(tmp_path.glob("out*"))
    skipped = cli("aggregate", *arguments, "--skip-bad")
    assert skipped.stdout == "counted 397 reports, skipped 3\n"
    assert all(f"client{i}" in skipped.stderr for i in (130, 131, 399))
    assert tfckpt.load(tmp_path / "out")["n"] == math.comb(401, 2) - 131 - 132 - 400


def test_an_odd_first_report_is_the_one_skipped(tmp_path):
    write_reports(tmp_path, [{"n": i32([1, 1])}, *numbered(2)])
    told = cli_json("aggregate", tmp_path, "-o", tmp_path / "out", "--sum=n", "--skip-bad")
    assert (told["counted"], told["skipped"], told["tensors"][0]["shape"]) == (2, 1, [1])


def test_the_result_does_not_depend_on_the_threads():
    reports = [columns(i, 2000) for i in range(60)]
    for i, report in enumerate(reports):
        report["amount"] *= f32(1.7) ** i
    contents, states = [tfckpt.dumps(report, "fcv1") for report in reports], []
    for threads in 1, 6:
        aggregator = Aggregator(sum=".", group_by="city,day", threads=threads)
        assert aggregator.add_all(contents) == (60, 0)
        states.append(lists(aggregator.state()))
    assert states[0] == states[1]


def test_cancelling_stops_all_threads():
    def cancel(done, _total):
        if done:
            raise KeyboardInterrupt

    aggregator = Aggregator(sum=".", threads=4)
    with pytest.raises(KeyboardInterrupt):
        aggregator.add_all([{"x": np.ones(500_000, f32)}] * 9000, progress=cancel)
    assert 0 < aggregator.clients < 9000
    assert set(aggregator.result()["x"]) == {aggregator.clients}


def test_partial_states_are_inputs(tmp_path):
    for part, reports in enumerate([numbered(3), [], numbered(2)]):
        folder = write_reports(tmp_path / f"in{part}", reports)
        cli("aggregate", folder, "-o", tmp_path / f"part{part}", "--sum=n", "--partial")
    inputs = [*sorted(tmp_path.glob("part*")), tmp_path / "in2"]
    assert cli("aggregate", *inputs, "-o", tmp_path / "out").stdout == "counted 7 reports\n"
    assert tfckpt.load(tmp_path / "out")["n"] == 12
    refused = cli("aggregate", *inputs, "-o", tmp_path / "part0", "--partial", "--force", status=2)
    assert "both an input and the output" in refused.stderr


def test_memory_does_not_grow_with_the_clients(tmp_path):
    report = tmp_path / "report"
    report.write_bytes(tfckpt.dumps({"w": np.ones(50_000, f32), "key": [bytes(50_000)]}))
    peaks = []
    for count in 150, 1500:
        folder = tmp_path / str(count)
        folder.mkdir()
        for i in range(count):
            (folder / str(i)).hardlink_to(report)
        options = ["--mean=w", "--group-by=key", "--threads=1"]
        peaks.append(peak_memory(COMMAND, "aggregate", folder, "-o", folder / "out", *options))
    assert peaks[1] < peaks[0] + 4_000_000


@pytest.mark.parametrize("count", [1, 3, 9])
def test_parts_join_to_what_one_process_gives(tmp_path, count):
    folder = write_reports(tmp_path / "in", [b"junk", *(columns(i, 50 * i) for i in range(6))])
    options = ["--group-by=city,day", "--sum=.", "--wide", "--skip-bad"]
    cli("aggregate", folder, "-o", tmp_path / "alone", *options)
    out = folder / "out"
    told = [
        cli_json("aggregate", folder, "-o", out, *options, f"--part={i}/{count}")
        for i in reversed(range(count))
    ]
    assert [sum(part[key] for part in told) for key in ("counted", "skipped")] == [6, 1]
    assert cli_json("aggregate", folder, "-o", out, *options, f"--part=0/{count}") == told[-1]
    one = next(folder.glob("*.index"))
    assert "only one part" in cli("aggregate", one, "-o", tmp_path / "x", status=2).stderr
    joined = cli("merge", out, "-o", tmp_path / "joined.npz", "--move")
    assert "counted 6 reports" in joined.stderr
    assert not list(folder.glob("out*"))
    cli("diff", tmp_path / "alone", tmp_path / "joined.npz")


def test_the_join_keeps_to_the_options_of_the_parts(tmp_path):
    folder = write_reports(tmp_path / "in", numbered(3))
    for i in range(2):
        for name, option in ("few", "--min-clients=4"), ("state", "--partial"):
            cli("aggregate", folder, "-o", tmp_path / name, "--sum=n", option, f"--part={i}/2")
    refused = cli("merge", tmp_path / "few", "-o", tmp_path / "few", "--move", status=2)
    assert "3 clients were counted" in refused.stderr
    assert len(list(tmp_path.glob("few*.index"))) == 2
    cli("merge", tmp_path / "state", "-o", tmp_path / "state", "--move")
    assert Aggregator.load(tmp_path / "state").result()["n"] == 6
