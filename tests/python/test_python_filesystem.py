"""filesystem=, over fsspec's memory and local file systems."""

import gc
import pickle
import weakref

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tfckpt

TABLE = np.arange(1_000_000, dtype=np.int64).reshape(1000, 1000)


class Watched(MemoryFileSystem):
    """Counts the bytes of tensor data that are read, or fails to read them."""

    cachable = False
    fetched = 0
    failure = None

    def cat_file(self, path, start=None, end=None):
        data = super().cat_file(path, start, end)
        if ".data-" not in path:
            return data
        self.fetched += len(data)
        return self.failure(data) if self.failure else data


@pytest.fixture
def memory(tmp_path):
    tfckpt.save({"table": TABLE * 0}, tmp_path / "run/ckpt-1")
    tfckpt.save({"table": TABLE, "s": "x"}, tmp_path / "run/ckpt-2", shards=2, set_latest=True)
    filesystem = Watched()
    filesystem.put(str(tmp_path / "run"), "/run", recursive=True)
    yield filesystem
    filesystem.rm("/run", recursive=True)


@pytest.mark.parametrize("path", ["/run", "run/", "memory://run/ckpt-2", "/run/ckpt-2.index"])
def test_any_path(memory, path):
    assert np.array_equal(tfckpt.load(path, filesystem=memory)["table"], TABLE)
    copy = pickle.loads(pickle.dumps(tfckpt.open(path, filesystem=memory)))
    assert np.array_equal(copy["table"][7], TABLE[7])


def test_every_function_that_opens(memory, tmp_path):
    assert tfckpt.verify("/run", filesystem=memory)
    assert tfckpt.summarize("/run", filesystem=memory)["s"] == "x"
    assert tfckpt.load_variable("/run", "s", filesystem=memory) == b"x"
    assert tfckpt.latest_checkpoint("/run", filesystem=memory) == "/run/ckpt-2"
    tfckpt.convert("/run", tmp_path / "copy", filesystem=memory)
    assert np.array_equal(tfckpt.load(tmp_path / "copy")["table"], TABLE)
    memory.rm("/run/checkpoint")
    assert tfckpt.list_checkpoints("/run", filesystem=memory) == ["/run/ckpt-1", "/run/ckpt-2"]


def test_local_files(memory, tmp_path):
    local = fsspec.filesystem("file")
    assert np.array_equal(tfckpt.load(tmp_path / "run", filesystem=local)["table"], TABLE)
    for absent in tmp_path / "absent", tmp_path / "run/checkpoint/x":
        with pytest.raises(tfckpt.NotFoundError):
            tfckpt.open(absent, filesystem=local)


def test_only_what_is_needed_is_fetched(memory):
    table = tfckpt.open("/run", verify=False, filesystem=memory)["table"]
    assert np.array_equal(table[5:7], TABLE[5:7])
    assert memory.fetched == TABLE[5:7].nbytes


def raising(exception):
    def fail(data):
        raise exception

    return fail


def test_failures_keep_their_cause(memory):
    cause = PermissionError("the token has expired")
    memory.failure = raising(cause)
    with pytest.raises(PermissionError, match="ckpt-2.*token has expired") as caught:
        tfckpt.load("/run", filesystem=memory, threads=4)
    assert isinstance(caught.value, tfckpt.Error)
    assert caught.value.__cause__ is cause

    memory.failure = raising(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        tfckpt.verify("/run", filesystem=memory)
    memory.failure = lambda data: data[1:]
    with pytest.raises(tfckpt.StorageError, match="asked for"):
        tfckpt.load("/run", filesystem=memory, verify=False)
    with pytest.raises(TypeError, match="filesystem"):
        tfckpt.open("/run", filesystem="memory")


def test_a_checkpoint_holds_its_file_system_until_it_is_closed(memory):
    filesystem = Watched()
    held = weakref.ref(filesystem)
    checkpoint = tfckpt.open("/run", filesystem=filesystem)
    del filesystem
    gc.collect()
    assert checkpoint["s"][()] == b"x"
    del checkpoint
    assert held() is None


class Listed(MemoryFileSystem):
    """Counts how often a folder is listed."""

    cachable = False
    listings = 0

    def ls(self, path, *arguments, **options):
        self.listings += 1
        return super().ls(path, *arguments, **options)


def test_many_inputs_do_not_each_list_their_folder(tmp_path):
    """V1 shards are found by a listing. Each stem is the start of other stems too."""
    stems = [f"c-{i}" for i in range(1, 21)]
    for i, stem in enumerate(stems):
        values = {"a": np.float32(i), "b": np.float32(0)}
        tfckpt.save(values, tmp_path / "in" / stem, format="tf-v1", shards=2)
    recorded = "".join(f'all_model_checkpoint_paths: "{stem}"\n' for stem in [*stems, "c-", "d"])
    (tmp_path / "in/checkpoint").write_text('model_checkpoint_path: "c-20"\n' + recorded)
    filesystem = Listed()
    filesystem.put(str(tmp_path / "in"), "/many", recursive=True)
    paths = [f"/many/{stem}" for stem in stems]

    filesystem.listings = 0
    assert tfckpt.list_checkpoints("/many", filesystem=filesystem) == paths
    assert filesystem.listings == 1
    tfckpt.average(paths, tmp_path / "mean", filesystem=filesystem)
    assert tfckpt.load(tmp_path / "mean")["a"] == 9.5
    assert filesystem.listings == 2
    aggregator = tfckpt.Aggregator(mean=".")
    aggregator.add_all(paths, filesystem=filesystem)
    assert aggregator.result()["a"] == 9.5
    assert filesystem.listings == 3
    filesystem.rm("/many", recursive=True)
