"""A write that is killed, or that fails, at any system call loses nothing."""

import collections
import contextlib
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tf_ops
import tfckpt
from support import COMMAND, cli, run

OLD = {"a": np.float32([1, 2, 3]), "b": np.float32([4, 5]), "c": np.float32(6)}
NEW = {"a": np.float32([7, 8, 9]), "b": np.float32([10, 11]), "c": np.float32(12)}
V2, V2_SHARDS = ["--format=tf-v2"], ["--format=tf-v2", "--shards=2"]
V1, V1_SHARDS = ["--format=tf-v1"], ["--format=tf-v1", "--shards=2"]
SAFETENSORS, SAFETENSORS_SHARDS = ["--format=safetensors"], ["--format=safetensors", "--shards=2"]
NPZ, FCV1, ELASTICDL = ["--format=npz"], ["--format=fcv1"], ["--format=elasticdl", "--shards=2"]

CALLS = "%file,%desc"
UNEVENTFUL = {"mmap", "write", "ioctl"}  # memory, and the terminal
FILLS_THE_DISK = {"mkdir", "mkdirat", "fallocate", "pwrite64", "fsync", "linkat", "rename"}


@pytest.fixture
def folder():
    """In memory, since a test syncs thousands of times and a kill spares the page cache anyway."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as path:
        tfckpt.save(OLD, Path(path) / "old")
        tfckpt.save(NEW, Path(path) / "new")
        yield Path(path)


def interrupt_everywhere(folder, arguments, check):
    """Runs the command once for each way to stop it, each time on a fresh copy of `before`."""
    work, log = folder / "work", folder / "trace"

    def attempt(*injection):
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(folder / "before", work)
        strace = "strace", "-qq", "-o", log, f"--trace={CALLS}", *injection
        return run(*strace, COMMAND, *arguments, cwd=work, status=None)

    assert attempt().returncode == 0
    check(work, finished=True)
    calls, counts, started = [], collections.Counter(), False
    for name, rest in re.findall(r"^(\w+)\((.*)", log.read_text(), re.MULTILINE):
        counts[name] += 1
        started = started or (name != "execve" and ".index" in rest)
        if started and name not in UNEVENTFUL:
            calls.append((name, counts[name]))
    assert ("fsync", 1) in calls

    for name, nth in calls:
        assert attempt(f"--inject={name}:signal=KILL:when={nth}").returncode == -9
        check(work, finished=False)
        error = "ENOSPC" if name in FILLS_THE_DISK else "EIO"
        result = attempt(f"--inject={name}:error={error}:when={nth}")
        assert result.returncode in (0, 2), (name, nth, result.stderr)
        check(work, finished=result.returncode == 0)


def identify(tensors):
    """Which of the two it is, whole; anything else fails."""
    for label, expected in ("old", OLD), ("new", NEW):
        if tensors.keys() == expected.keys() and all(
            np.array_equal(tensors[name], expected[name]) for name in expected
        ):
            return label
    raise AssertionError(f"neither checkpoint: {tensors}")


def seen_by_tfckpt(path):
    try:
        checkpoint = tfckpt.open(path)
    except tfckpt.Error:
        return None
    with checkpoint:
        return identify({name: tensor[...] for name, tensor in checkpoint.items()})


def seen_by_others(path):
    """What the format's own reader finds, by each name under which the checkpoint may go."""
    tf, seen = tf_ops.tensorflow(), set()
    for name in () if path.is_dir() else (str(path), f"{path}-?????-of-00002"):
        try:
            reader = tf.train.load_checkpoint(name)
        except (tf.errors.NotFoundError, tf.errors.DataLossError):
            continue
        seen.add(
            identify({key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()})
        )
    if path.is_file():
        with contextlib.suppress(safetensors.SafetensorError):
            seen.add(identify(safetensors.numpy.load_file(path)))
    if (index := path.with_name(path.name + ".index.json")).exists():
        files = json.loads(index.read_text())["weight_map"].items()
        seen.add(identify({k: safetensors.numpy.load_file(path.parent / v)[k] for k, v in files}))
    if path.is_file() and path.read_bytes().startswith(b"PK"):
        seen.add(identify(dict(np.load(path))))
    return seen


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[(None, new) for new in (V2_SHARDS, V1, V1_SHARDS, SAFETENSORS_SHARDS, NPZ, ELASTICDL)],
        (V2_SHARDS, V2_SHARDS),
        (V2_SHARDS, V2),
        (V2, V1),
        (V2, V1_SHARDS),
        (V1, V2),
        (V1_SHARDS, V2),
        (V1, SAFETENSORS),
        (SAFETENSORS_SHARDS, SAFETENSORS_SHARDS),
        (FCV1, FCV1),
        (ELASTICDL, ELASTICDL),
    ],
    ids=lambda options: "".join(options or ["none"]).replace("--format=", ""),
)
def test_the_target_is_the_whole_old_or_the_whole_new(folder, old, new):
    name = "ck.safetensors" if new is SAFETENSORS_SHARDS else "ck"
    (folder / "before").mkdir()
    if old:
        cli("convert", folder / "old", "-o", folder / "before" / name, *old)
    convert = ["convert", folder / "new", "-o", name]
    cli(*convert, *new, cwd=folder)
    final_names = sorted(path.name for path in folder.glob("ck*"))

    def check(work, finished):
        ours, theirs = seen_by_tfckpt(work / name), seen_by_others(work / name)
        assert ours == "new" if finished else ours in ("new", "old" if old else None)
        if new not in (FCV1, ELASTICDL):
            assert ours in theirs if ours else not theirs
        # One set of V1 shards cannot replace another, so the next run then writes one file.
        again = V1 if new is V1_SHARDS and (old or ours) else None
        cli(*convert, *(again or new), *["--force"] * bool(ours), cwd=work)
        assert seen_by_tfckpt(work / name) == "new"
        assert sorted(path.name for path in work.iterdir()) == ([name] if again else final_names)

    interrupt_everywhere(folder, [*convert, *new, *["--force"] * bool(old)], check)


def test_the_target_may_be_the_source(folder):
    cli("convert", folder / "old", "-o", folder / "before/ck")

    def check(work, finished):
        assert seen_by_tfckpt(work / "ck") == "old"
        assert seen_by_others(work / "ck") == {"old"}

    interrupt_everywhere(folder, ["convert", "ck", "-o", "ck", "--force"], check)


def test_moving_loses_nothing(folder):
    cli("convert", folder / "new", "-o", folder / "before/x", "--include=a")
    cli("convert", folder / "new", "-o", folder / "before/y", "--exclude=a")
    arguments = ["merge", "x", "y", "-o", "ck", "--move"]

    def check(work, finished):
        if not seen_by_tfckpt(work / "ck"):
            assert not finished
            cli(*arguments, cwd=work)
        assert seen_by_tfckpt(work / "ck") == "new"
        assert seen_by_others(work / "ck") == {"new"}

    interrupt_everywhere(folder, arguments, check)


def test_moving_syncs_each_folder_once_between_its_indexes_and_their_data(folder):
    inputs = {"a": "one/a", "b": "one/b", "c": "two/c"}
    for name, path in inputs.items():
        tfckpt.save({name: NEW[name]}, folder / path)
    strace = "strace", "-qqy", "-o", "trace", "--trace=unlink,unlinkat,fsync"
    run(*strace, COMMAND, "merge", *inputs.values(), "-o", "ck", "--move", cwd=folder)
    touched = re.findall(r"\b(?:one|two)\b(?:/\w\.\w+)?", (folder / "trace").read_text())
    assert touched == [
        *["one/a.index", "one/b.index", "one", "one/a.data", "one/b.data"],
        *["two/c.index", "two", "two/c.data"],
    ]
    assert seen_by_others(folder / "ck") == {"new"}


def test_moving_onto_an_input_leaves_no_hidden_link(folder):
    before = sorted(folder.iterdir())
    cli("merge", folder / "new", "-o", folder / "new", "--move", "--force")
    assert sorted(folder.iterdir()) == before
    assert seen_by_others(folder / "new") == {"new"}


@pytest.mark.parametrize("verb", [["convert", "--shards=2"], ["merge", "--move"]], ids=" ".join)
@pytest.mark.parametrize("target", ["fresh", "old"])
def test_every_file_is_synced_before_it_is_published(folder, verb, target):
    if verb[0] == "convert":
        cli("convert", "old", "-o", "old", "--force", "--shards=2", cwd=folder)
    strace = "strace", "-qq", "-y", "-o", "trace", "--trace=fsync,?rename,?renameat,renameat2"
    run(*strace, COMMAND, *verb, "new", "-o", target, "--force", cwd=folder)
    synced, published = set(), set()
    for line in (folder / "trace").read_text().splitlines():
        if hidden := re.search(r"tfckpt-tmp\.\d+", line):
            (synced if line.startswith("fsync") else published).add(hidden[0])
            assert published <= synced, line
    assert len(published) >= 2
