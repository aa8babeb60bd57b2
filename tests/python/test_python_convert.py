"""convert and merge: each Python form of an edit does what the command's text does."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tfckpt
from support import cli

ARRAYS = {
    "conv/kernel": np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4),
    "dense/kernel": np.arange(12, dtype=np.float32).reshape(4, 3) * 10_000,
    "dense/kernel/Adam": np.ones((4, 3), np.float32),
    "dense/kernel/Adam_1": np.ones((4, 3), np.float32),
    "rate=0.1": np.float32(0.1),
}


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tfckpt.save(ARRAYS, "source")


def files(prefix):
    return {
        path.name.removeprefix(prefix): path.read_bytes() for path in Path().glob(f"{prefix}.*")
    }


@pytest.mark.parametrize(
    ("keywords", "options"),
    [
        ({"cast": None, "use_ema": False, "rename": {}, "shards": 2}, "--shards 2"),
        ({"include": iter(["conv", "rate"])}, "--include conv --include rate"),
        ({"exclude": re.compile("ADAM", re.IGNORECASE)}, "--exclude Adam"),
        ({"drop_optimizer": True}, "--drop-optimizer"),
        ({"cast": np.float16, "saturate": True}, "--cast f16 --saturate"),
        ({"cast": {"conv": ml_dtypes.bfloat16, "e=0": "f64"}}, "--cast conv=bf16 --cast rate=f64"),
        ({"rename": {"e=0": "e_0"}}, "--rename ^rate.=rate_"),
        ({"rename": [("conv(?=/)", "x"), ("^(x)/", r"\1=")]}, "--rename conv/=x="),
        ({"rename": ["conv=a", "dense=b"]}, "--rename conv=a --rename dense=b"),
        ({"transpose": "dense/kernel$"}, "--transpose dense/kernel$"),
        (
            {"transpose": {"conv": (3, 2, 0, 1), "dense/kernel$": None}},
            "--transpose conv=3,2,0,1 --transpose dense/kernel$",
        ),
        ({"resize": {"conv": (2, np.int64(7))}}, "--resize conv=2:7"),
        ({"partition": {"conv": (2, 3), "dense": 4}}, "--partition conv=2:3 --partition dense=4"),
    ],
)
def test_forms_of_edits(keywords, options):
    assert tfckpt.convert("source", "python", **keywords) is None
    cli("convert", "source", "-o", "command", *options.split())
    assert files("python") == files("command") != files("source")


def test_a_dry_run_gives_the_plan():
    plan = tfckpt.convert(ARRAYS, "m", include="conv|rate", rename={"conv": "c"}, dry_run=True)
    assert [change.new_name for change in plan] == ["c/kernel", None, None, None, "rate=0.1"]
    assert not files("m")


@pytest.mark.parametrize(
    "keywords",
    [
        {"include": []},
        {"drop_optimiser": True},
        {"drop_optimizer": "no"},
        {"cast": object()},
        {"rename": [("a", "b", "c")]},
        {"partition": {"conv": 1.5}},
    ],
)
def test_bad_edits(keywords):
    with pytest.raises(tfckpt.InvalidArgumentError):
        tfckpt.convert("source", "m", **keywords)


def test_damaged_tensors_are_filled_from_a_path():
    tfckpt.save(ARRAYS, "backup")
    with open("source.data-00000-of-00001", "r+b") as data:
        data.write(b"oops")
    tfckpt.convert("source", "m", fill_from=Path("backup"))
    assert files("m") == files("backup")


def test_merge_takes_any_sources(tf):
    tfckpt.merge(["source", {"step": 3}, tfckpt.dumps({"b": 1.0})], "m", exclude="kernel")
    assert [name for name, _ in tf.train.list_variables("m")] == ["b", "rate=0.1", "step"]


def test_a_job_in_parts(tf):
    for part in (0, 2), "1/2":
        tfckpt.convert("source", "m", part=part)
    tfckpt.merge("m", "m", move=True)
    for name, array in ARRAYS.items():
        assert np.array_equal(tf.train.load_variable("m", name), array)
    shares = [tfckpt.verify("m", part=(i, 2)).bytes for i in range(2)]
    assert 0 < shares[0] < sum(shares) == tfckpt.verify("m").bytes
    with pytest.raises(tfckpt.InvalidArgumentError, match="below N"):
        tfckpt.verify("m", part=(2, 2))


def test_merge_by_moving(tf):
    tfckpt.save({"step": 3}, "other")
    with pytest.raises(ValueError, match="no edits"):
        tfckpt.merge(["source", "other"], "m", move=True, cast="f16")
    tfckpt.merge(["source", "other"], "m", move=True)
    assert not files("source") and not files("other")
    assert tf.train.load_variable("m", "step") == 3
    assert np.array_equal(tf.train.load_variable("m", "conv/kernel"), ARRAYS["conv/kernel"])


@pytest.mark.parametrize(
    "edit", [{"exclude": b"s"}, {"include": 1}, {"transpose": 1}, {"fill_from": {"k115": 1}}]
)
def test_a_value_of_the_wrong_type_is_not_taken_for_a_pattern(edit):
    with pytest.raises(tfckpt.WrongTypeError):
        tfckpt.convert({"k115": np.ones((2, 3))}, "m", **edit)


def test_a_compiled_pattern_may_hold_an_equals_sign():
    tfckpt.convert({"a=b": np.ones((2, 3))}, "m", transpose=re.compile("a=b"))
    assert tfckpt.load("m")["a=b"].shape == (3, 2)


def test_a_file_that_does_not_open_is_damage_as_for_the_command():
    Path("m").write_text("no checkpoint at all")
    (fault,) = tfckpt.verify("m").damage
    assert fault.name is None
    assert fault.message in cli("verify", "m", status=1).stdout


def test_a_name_that_is_not_utf8_can_be_given_back():
    assert tfckpt.read_variable({"\udcff": 7}, "\udcff") == 7
    tfckpt.save({"\udcff": [7]}, "ps", "npz", metadata={"elasticdl.version": "9" * 5000})
    shard = tfckpt.elasticdl.shard_of("\udcff", 9)
    model = tfckpt.elasticdl.restore("ps", shard, 9)
    assert (list(model), model.version) == (["\udcff"], 0)
