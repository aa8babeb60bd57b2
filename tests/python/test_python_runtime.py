"""The module among threads, signals and forks, and what it imports and leaks."""

import gc
import os
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfckpt
from support import run_python

TABLE = np.arange(2_000_000, dtype=np.int64).reshape(2000, 1000)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("runtime") / "model"
    tfckpt.save({"table": TABLE, "text": ["a", "b"]}, prefix)
    return prefix


def test_importing_and_loading_need_only_numpy(path):
    code = """
        import sys, tfckpt
        tfckpt.load(sys.argv[1])
        print(*{"ml_dtypes", "logging", "torch", "tensorflow"} & sys.modules.keys())
    """
    assert run_python(code, path).stdout.strip() == ""


def test_every_public_name_exists_and_is_documented():
    for name in set(tfckpt.__all__) - {"__version__"}:
        assert getattr(tfckpt, name).__doc__, name
    assert not hasattr(tfckpt, "absent")


def test_other_threads_run_during_a_load(path):
    ran, go = threading.Event(), threading.Lock()
    go.acquire()
    other = threading.Thread(target=lambda: (go.acquire(), ran.set()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # now only giving up the GIL lets the other thread in
    try:
        go.release()
        assert any(tfckpt.load(path, threads=1) and ran.is_set() for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_closing_while_threads_read(path):
    checkpoint = tfckpt.open(path)
    tensor, started = checkpoint["table"], threading.Barrier(5)

    def read_until_closed(first):
        assert np.array_equal(tensor[first], TABLE[first])
        started.wait()
        with pytest.raises(ValueError, match="closed"):
            while True:
                assert np.array_equal(tensor[first:], TABLE[first:])

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(read_until_closed, range(4))
        started.wait(60)
        tensor.read()
        checkpoint.close()
        list(results)


def test_threads_share_a_writer(tmp_path):
    with tfckpt.Writer(tmp_path / "m") as writer, ThreadPoolExecutor(4) as pool:

        def add(row):
            writer.add_slice("table", TABLE.shape, np.s_[row : row + 20], TABLE[row : row + 20])

        list(pool.map(add, range(0, 2000, 20)))
    assert np.array_equal(tfckpt.load(tmp_path / "m")["table"], TABLE)


def test_progress_reports_and_cancels(path, tmp_path):
    seen = []
    tfckpt.convert(path, tmp_path / "a", progress=lambda *counts: seen.append(counts))
    assert seen[0][0] < seen[-1][0] == seen[-1][1] >= TABLE.nbytes

    def cancel_at_the_end(done, total):
        if done == total:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        tfckpt.convert(path, tmp_path / "b", progress=cancel_at_the_end)
    assert not [name for name in os.listdir(tmp_path) if not name.startswith("a.")]


def test_a_writer_cannot_be_closed_from_its_own_callback(tmp_path):
    writer = tfckpt.Writer(tmp_path / "m", "tf-v1", progress=lambda *counts: writer.abort())
    with pytest.raises(ValueError, match="callback"), writer:
        writer.add("table", TABLE)
    assert not os.listdir(tmp_path)


def test_ctrl_c_stops_a_long_call(tmp_path):
    code = """
        import os, signal, sys, threading, numpy as np, tfckpt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = tfckpt.open({"a": np.broadcast_to(np.float32(1), (2**25, 2**20))})
        verify = tfckpt.verify  # imported before the clock starts
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            verify(endless)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(code, timeout=60).stdout == "interrupted\n"


def test_forked_children_read_and_leave_the_writer_alone(path, tmp_path):
    code = """
        import os, sys, threading, tfckpt
        checkpoint = tfckpt.open(sys.argv[1])
        table, done = checkpoint["table"], threading.Event()

        def keep_reading():
            while not done.is_set():
                table[7]

        threading.Thread(target=keep_reading).start()
        with tfckpt.Writer(sys.argv[2]) as writer:
            writer.add("a", table[...])
            for row in range(12):
                if not os.fork():
                    try:
                        writer.add("b", 1)
                    except tfckpt.Error:
                        sys.exit(int(tfckpt.load(checkpoint)["table"][row, 0] != row * 1000))
                    sys.exit(2)
                print(os.wait()[1], end="", flush=True)
            done.set()
    """
    assert run_python(code, path, tmp_path / "m", timeout=120).stdout == "0" * 12
    assert np.array_equal(tfckpt.load(tmp_path / "m")["a"], TABLE)


@pytest.mark.parametrize(
    "make",
    [
        "tfckpt.Writer(folder + '/open')",
        "committed(tfckpt.Writer(folder + '/done'))",
        "tfckpt.SliceSet([4], 'float32')",
        "tfckpt.open(folder + '/model')",
        "tfckpt.open(bytearray(tfckpt.dumps(ARRAYS)))",
        "tfckpt.open(ARRAYS)",
        "tfckpt.load(folder + '/model', mmap=True)",
        "tfckpt.Aggregator(sum='.')",
        "tfckpt.elasticdl.EmbeddingTable(4)",
    ],
)
def test_the_collector_frees_a_cycle(tmp_path, make):
    """The frames of a caught exception can keep an object's parts after the object is cleared."""
    code = f"""
        import gc, sys, numpy, tfckpt
        ARRAYS, folder = {{"x": numpy.ones(4, "float32")}}, sys.argv[1]
        tfckpt.save(ARRAYS, folder + "/model")
        def committed(writer):
            writer.commit()
            return writer
        gc.disable()
        made = {make}
        cycle = [made, *getattr(made, "__dict__", {{}}).values()]
        cycle.append(cycle)
        del cycle, made
        assert gc.collect()
    """
    run_python(code, tmp_path, env={"PYTHONMALLOC": "debug"})  # which spoils what it frees
    assert not list(tmp_path.glob(".*"))


def test_nothing_leaks(tmp_path):
    arrays = {"a": np.ones((4, 4)).T, "s": ["x\udcff", "y"], "v": tfckpt.Variant(b"\n\x01v")}

    def exercise():
        tfckpt.save(arrays, tmp_path / "m", dry_run=True)
        data = tfckpt.dumps({"a": arrays["a"], "s": arrays["s"]})
        with tfckpt.open(data) as checkpoint:
            tensor = checkpoint["a"]
            results = [tensor[::2], tensor.rows([1]), tensor.slices, checkpoint.get("absent")]
        results += tfckpt.load(data, mmap=True, include="a"), tfckpt.load(arrays)
        results += tfckpt.summarize(data), tfckpt.verify(data)
        results += tfckpt.merge([data, {"b": 1}], tmp_path / "m", dry_run=True, exclude="s")
        slices = tfckpt.SliceSet((2,), "string")
        slices.register("0,2", "tag", arrays["s"])
        return results, slices.query("-"), slices.query_meta("-")

    def growth(rounds):
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(rounds):
            exercise()
        assert gc.collect() == 0  # this also empties Python's free lists
        return tracemalloc.get_traced_memory()[0] - before

    exercise()
    references = sys.getrefcount(arrays["a"])
    gc.collect()
    gc.disable()  # files and memory must come back at once, not at some later collection
    tracemalloc.start()
    try:
        # Caches fill in the first runs; a leak shows in every one.
        assert any(growth(300) < 300 * 16 for _ in range(8))
    finally:
        tracemalloc.stop()
        gc.enable()
    references -= sys.getrefcount(arrays["a"])
    assert references == 0
