"""open, load and indexing, on files that TensorFlow wrote, against NumPy's own indexing."""

import copy
import gc
import html.parser
import os
import pickle
import re
import types

import hypothesis.extra.numpy as hnp
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfckpt
from support import bytes_read

ARRAYS = {
    "cube": np.arange(6 * 7 * 5, dtype=np.float32).reshape(6, 7, 5),
    "empty": np.zeros((3, 0, 2), np.int16),
    "half": np.arange(-4, 8).astype(ml_dtypes.bfloat16).reshape(4, 3),
    "scalar": np.array(7, np.int64),
    "text": np.array([b"w%d\0" % i * (i % 4) for i in range(3000)], object).reshape(3, 1000),
    "wide": np.arange(5 * 6 * 700, dtype=np.float64).reshape(5, 6, 700),
    "word": np.array(b"\xff\0", object),
}


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.flags.c_contiguous
    assert np.array_equal(ours, theirs)


@pytest.fixture(scope="module")
def path(tf, tmp_path_factory):
    """ARRAYS, with "cube" in two slices."""
    prefix = str(tmp_path_factory.mktemp("reading") / "model")
    parts = [(name, "", array) for name, array in ARRAYS.items() if name != "cube"]
    parts += [("cube", "6 7 5 -:0,3:-", ARRAYS["cube"][:, :3])]
    parts += [("cube", "6 7 5 -:3,4:-", ARRAYS["cube"][:, 3:])]
    names, specs, values = zip(*parts)
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=names,
        shape_and_slices=specs,
        tensors=[tf.constant(value) for value in values],
    )
    return prefix


@pytest.fixture
def ckpt(path):
    with tfckpt.open(path) as opened:
        yield opened


def test_load_gives_writable_arrays_that_outlive_everything(path):
    loaded = tfckpt.load(path)
    assert list(loaded) == sorted(ARRAYS)
    for name, array in loaded.items():
        assert_same(array, ARRAYS[name])
        assert array.flags.writeable
    kept = loaded["half"]
    loaded["cube"][...] = 0
    del loaded, array
    gc.collect()
    kept.flags.writeable = False
    kept.flags.writeable = True
    assert_same(kept, ARRAYS["half"])
    assert_same(tfckpt.load(path)["cube"], ARRAYS["cube"])


def test_mapped_arrays_are_read_only_views_of_the_file(tmp_path):
    tfckpt.save({"a": np.zeros(4, np.uint8), "s": "text"}, tmp_path / "m")
    loaded = tfckpt.load(tmp_path / "m", mmap=True)
    assert not any(array.flags.writeable for array in loaded.values())
    with pytest.raises(ValueError, match="WRITEABLE"):
        loaded["a"].flags.writeable = True
    with open(tmp_path / "m.data-00000-of-00001", "r+b") as data:
        data.write(b"\x09")
    assert loaded["a"].tolist() == [9, 0, 0, 0]


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda b: np.frombuffer(b, "u1")])
def test_contents_stay_alive_while_they_are_in_use(kind):
    values = np.arange(100_000, dtype=np.float32)
    checkpoint = tfckpt.open(kind(tfckpt.dumps({"a": values})))
    lent = tfckpt.load(kind(tfckpt.dumps({"a": values})), mmap=True)["a"]
    litter = [b"\xff" * values.nbytes for _ in range(4)]
    assert_same(checkpoint["a"][...], values)
    assert_same(pickle.loads(pickle.dumps(checkpoint))["a"][...], values)
    assert_same(lent, values)
    del litter


def test_an_open_bytearray_cannot_be_resized():
    contents = bytearray(tfckpt.dumps({"a": 1.0}))
    with tfckpt.open(contents), pytest.raises(BufferError):
        contents.clear()
    contents.clear()


def test_selection(path):
    assert list(tfckpt.load(path, include="^w")) == ["wide", "word"]
    patterns = [re.compile("^W", re.IGNORECASE), "half"]
    assert list(tfckpt.load(path, include=patterns, exclude="rd$")) == ["half", "wide"]
    for nothing in "absent", []:
        with pytest.raises(tfckpt.Error, match="match"):
            tfckpt.load(path, include=nothing)


def test_catalogue(ckpt, path):
    assert (ckpt.path, ckpt.format, ckpt.shards, len(ckpt)) == (path, "tf-v2", 1, len(ARRAYS))
    cube = ckpt["cube"]
    assert (cube.name, cube.dtype, cube.shape) == ("cube", "float32", (6, 7, 5))
    assert (cube.ndim, cube.size, cube.nbytes, len(cube)) == (3, 210, 840, 6)
    assert (cube.slices, cube.ids, cube.complete) == (["-:0,3:-", "-:3,4:-"], None, True)
    assert (ckpt["text"].dtype, ckpt["text"].slices) == ("string", [])
    assert "cube" in ckpt
    assert not any(key in ckpt for key in ("cub", "cube\0", 3, None, "\ud800"))
    assert ckpt.get("absent") is ckpt.get(3) is None
    assert ckpt.get("scalar")
    assert cube in ckpt.values() and cube != ckpt["wide"]


@pytest.mark.parametrize("name", ARRAYS)
@settings(max_examples=120)
@given(data=st.data())
def test_basic_indexing_is_numpys(ckpt, name, data):
    key = data.draw(hnp.basic_indices(ARRAYS[name].shape, allow_newaxis=True))
    assert_same(ckpt[name][key], ARRAYS[name][key])


@pytest.mark.parametrize(
    "key", [np.s_[:: 10**30], np.s_[-(10**30) : 10**30, ::-2], np.s_[np.int8(-1), ::5, ::600]]
)
def test_extreme_indices(ckpt, key):
    assert_same(ckpt["wide"][key], ARRAYS["wide"][key])


def test_steps_read_only_what_they_need_and_large_ones_are_read_in_parts(tmp_path):
    array = np.arange(6_000_000, dtype=np.int32).reshape(60, 100_000)
    tfckpt.save({"a": array}, tmp_path / "m")
    tensor = tfckpt.open(tmp_path / "m", verify=False)["a"]
    before = bytes_read()
    assert_same(tensor[::-20], array[::-20])
    assert bytes_read() - before < 4 * array[0].nbytes
    assert_same(tensor[:, 1::3], array[:, 1::3])


@pytest.mark.parametrize(
    "key", [6, -7, (0, 0, 0, 0), (..., ...), [1, 2], True, 1.0, "a", np.array([1])]
)
def test_bad_indices_are_index_errors(ckpt, key):
    with pytest.raises(IndexError) as caught:
        ckpt["cube"][key]
    assert isinstance(caught.value, tfckpt.Error)


def test_rows(ckpt):
    for name in "cube", "text", "half", "empty":
        for rows in [2, 0, 2, -1], np.zeros(0, int), np.array([[0, 1], [2, 0]], np.uint8):
            assert_same(ckpt[name].rows(rows), ARRAYS[name][rows])
    assert_same(ckpt["cube"].rows(range(1, 6, 2)), ARRAYS["cube"][1::2])
    assert_same(ckpt["cube"].rows(4), ARRAYS["cube"][4])
    for rows in [6], [-7], np.array([2**64 - 1], np.uint64):
        with pytest.raises(tfckpt.OutOfRangeError):
            ckpt["cube"].rows(rows)
    for rows in [1.5], [True, False]:
        with pytest.raises(TypeError):
            ckpt["cube"].rows(rows)
    with pytest.raises(tfckpt.Error, match="scalar"):
        ckpt["scalar"].rows([0])


def test_rows_of_a_table_go_by_id_and_its_ids_stay_with_it(tmp_path):
    rows = np.arange(6, dtype=np.float32).reshape(3, 2)
    table = types.SimpleNamespace(_ids_and_rows=lambda: ([70, -1, 2**40], rows))
    checkpoint = tfckpt.open({"emb": table})
    tensor = checkpoint["emb"]
    assert tensor.ids.tolist() == [70, -1, 2**40]
    assert_same(tensor.rows([-1, 2**40, -1]), rows[[1, 2, 1]])
    assert tensor.rows([0, 70], default=9).tolist() == [[9, 9], [0, 1]]
    with pytest.raises(KeyError, match="0"):
        tensor.rows([0])
    counts = types.SimpleNamespace(_ids_and_rows=lambda: ([7], np.ones((1, 2), np.int32)))
    with pytest.raises(ValueError, match="do not fit in int32"):
        tfckpt.open({"counts": counts})["counts"].rows([0], default=0.5)
    tfckpt.save({"copy": tensor}, tmp_path / "m")
    assert_same(tfckpt.load(tmp_path / "m")["copy-keys"], tensor.ids)

    loaded = tfckpt.load(checkpoint)["emb"]
    loaded *= 1
    for_torch = tfckpt.load(checkpoint, framework="torch")["emb"]
    pickled = pickle.loads(pickle.dumps(loaded))
    for same in loaded, copy.deepcopy(loaded), loaded.astype("f2"), pickled, for_torch:
        saved = tfckpt.open({"emb": same})["emb"]
        assert_same(saved.ids, tensor.ids)
        assert np.array_equal(saved, rows)
    assert loaded[::-1].ids is None
    assert_same(loaded + 1, rows + 1)
    assert_same(loaded.sum(), rows.sum())


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("order", "CF")
def test_read_into_an_array(ckpt, name, order):
    out = np.empty_like(ARRAYS[name], order=order)
    assert ckpt[name].read(out=out) is out
    assert np.array_equal(out, ARRAYS[name])


def test_read_refuses_an_array_that_does_not_fit(ckpt):
    locked = np.zeros((6, 7, 5), "f4")
    locked.flags.writeable = False
    for out in np.zeros((6, 7, 5), "i4"), np.zeros((6, 7, 5), ">f4"), np.zeros(210, "f4"), locked:
        with pytest.raises(tfckpt.InvalidArgumentError, match="cube"):
            ckpt["cube"].read(out=out)
        assert not out.any()


def test_a_tensor_is_array_like(ckpt):
    assert_same(np.asarray(ckpt["cube"], np.float64), ARRAYS["cube"].astype(np.float64))
    assert_same(np.stack(list(ckpt["half"])), ARRAYS["half"])


def test_closing_releases_the_files_and_keeps_the_arrays(path):
    gc.collect()  # or files that earlier tests left might close meanwhile
    before = len(os.listdir("/proc/self/fd"))
    with tfckpt.open(path) as checkpoint:
        tensor = checkpoint["cube"]
        array = tensor[...]
    assert len(os.listdir("/proc/self/fd")) == before
    assert_same(array, ARRAYS["cube"])
    assert "closed" in repr(checkpoint)
    for use in tensor.read, lambda: list(checkpoint), lambda: tfckpt.load(checkpoint):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_a_pickle_names_the_same_checkpoint_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tfckpt.save({"a": np.ones(10_000)}, "run/ckpt-1", set_latest=True)
    pickled = pickle.dumps(tfckpt.open("run")["a"])
    tfckpt.save({"a": np.zeros(10_000)}, "run/ckpt-2", set_latest=True)
    monkeypatch.chdir("/")
    assert len(pickled) < 500
    assert pickle.loads(pickled)[5] == 1


def test_names_are_any_bytes_and_stay_text_when_shown(tmp_path):
    names = ["<script>alert(1)</script>", "\x1b[2Jé", "nul\0led", "raw\udcff"]
    tfckpt.save({name: i for i, name in enumerate(names)}, tmp_path / "<b>")
    checkpoint = tfckpt.open(tmp_path / "<b>")
    assert [checkpoint[name][()] for name in names] == [0, 1, 2, 3]
    assert set(tfckpt.load(checkpoint)) == set(names)
    assert all(line.isprintable() for line in repr(checkpoint).splitlines())
    assert re.search(r"\\x1b\[2Jé +int64 +\[\] +8 B", repr(checkpoint))
    with pytest.raises(KeyError) as caught:
        checkpoint["\x1b[2J"]
    assert str(caught.value).isprintable()

    tags, texts = set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(checkpoint._repr_html_())
    assert tags == {"table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert names[0] in texts


def test_a_long_catalogue_is_shown_in_part():
    text = repr(tfckpt.open({f"t{i}": 1.0 for i in range(1000)}))
    assert "1,000 tensors, 8 kB" in text
    assert text.endswith("... and 960 more")


def test_errors_are_also_the_fitting_built_in(tmp_path, ckpt):
    tfckpt.save({"a": np.ones(100)}, tmp_path / "m")
    (tmp_path / "m.data-00000-of-00001").write_bytes(b"\x01" * 800)
    for built_in, text, failing in [
        (FileNotFoundError, "absent", lambda: tfckpt.open(tmp_path / "absent")),
        (KeyError, "'wide'", lambda: ckpt["widee"]),
        (FileExistsError, "exists", lambda: tfckpt.save({"a": 1}, tmp_path / "m")),
        (ValueError, "checksum", lambda: tfckpt.load(tmp_path / "m")),
        (ValueError, "checksum", lambda: tfckpt.load(tmp_path / "m", mmap=True)),
        (ValueError, "checksum", lambda: tfckpt.open(tmp_path / "m")["a"][::7]),
        (ValueError, "NUL", lambda: tfckpt.open(f"{tmp_path}/m\0x")),
        (ValueError, "threads", lambda: tfckpt.load(ckpt, threads=-1)),
        (ValueError, "zero", lambda: ckpt["cube"][::0]),
        (TypeError, "NoneType", lambda: tfckpt.open(None)),
        (OSError, "m.index", lambda: tfckpt.save({"a": 1}, tmp_path / "m.index" / "x")),
    ]:
        with pytest.raises(built_in, match=text) as caught:
            failing()
        assert isinstance(caught.value, tfckpt.Error)
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert tfckpt.load(tmp_path / "m", verify=False)["a"].tobytes() == b"\x01" * 800
    verdict = tfckpt.verify(tmp_path / "m")
    assert not verdict
    assert [damage.name for damage in verdict.damage] == ["a"]
    assert tfckpt.verify(ckpt).ok


def test_a_shape_beyond_numpy_is_a_clear_error(tf, tmp_path):
    prefix = str(tmp_path / "deep")
    deep = tf.reshape(1.0, [1] * 100)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["a"], shape_and_slices=[""], tensors=[deep])
    with pytest.raises(tfckpt.UnsupportedError, match="'a'.*100"):
        tfckpt.load(prefix)


def test_notes_are_logged(tmp_path, caplog):
    for step in 1, 2:
        tfckpt.save({"step": step}, tmp_path / f"ckpt-{step}")
    assert tfckpt.load(tmp_path)["step"] == 2
    assert [(record.name, record.levelname) for record in caplog.records] == [("tfckpt", "WARNING")]
    assert "ckpt-2" in caplog.text
    assert tfckpt.list_checkpoints(tmp_path) == [f"{tmp_path}/ckpt-{step}" for step in (1, 2)]


def test_summaries_of_contents():
    data = tfckpt.dumps({"m": np.arange(6).reshape(2, 3), "s": [b"a\n", b"\xff"]})
    assert tfckpt.summarize(data) == {"m": "[0 1 2][3 4 5]", "s": "a\\n \udcff"}
    assert tfckpt.summarize(data, max_entries=4, include="m") == {"m": "[0 1 2][3...]..."}


@pytest.mark.parametrize("format_name", ["tf-v2", "tf-v1", "safetensors", "npz"])
def test_a_file_copied_over_while_open_is_an_error(tmp_path, format_name):
    for folder, value in ("old", 1), ("new", 2):
        tfckpt.save({"w": np.full(64, value, "f4")}, tmp_path / folder / "ck", format=format_name)
    for file in (tmp_path / "old").iterdir():
        os.utime(file, (0, 0))
    with tfckpt.open(tmp_path / "old/ck") as checkpoint:
        assert checkpoint["w"][...].tolist() == [1] * 64
        for file in (tmp_path / "new").iterdir():
            (tmp_path / "old" / file.name).write_bytes(file.read_bytes())
        with pytest.raises(tfckpt.Error, match="changed after it was opened"):
            checkpoint["w"][...]
