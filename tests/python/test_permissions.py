"""Who can read a target, while it is written and after."""

import contextlib
import os
import stat

import numpy as np
import pytest

import tfckpt

TENSORS = {"a": np.arange(3, dtype="f4"), "b": np.ones((2, 2), "f4")}
FORMATS = [{}, {"format": "tf-v1", "shards": 2}, {"format": "npz"}, {"format": "elasticdl"}]


@contextlib.contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("options", FORMATS, ids=str)
@pytest.mark.parametrize("mask", [0o022, 0o002, 0o077])
def test_a_new_target_follows_the_umask(tmp_path, options, mask):
    with umask(mask):
        tfckpt.save(TENSORS, tmp_path / "ck", **options)
    assert {mode(path) for path in tmp_path.rglob("*") if path.is_file()} == {0o666 & ~mask}
    assert all(mode(path) == 0o777 & ~mask for path in tmp_path.rglob("*") if path.is_dir())


@pytest.mark.parametrize("options", FORMATS, ids=str)
def test_nobody_else_can_read_what_is_being_written(tmp_path, options):
    seen = []

    def look(_done, _total):
        hidden = tmp_path.rglob(".*")
        seen.extend(mode(path) for path in hidden if path.is_dir() or path.stat().st_size)

    with umask(0):
        tfckpt.save(TENSORS, tmp_path / "ck", progress=look, **options)
    assert seen
    assert not any(found & 0o077 for found in seen)


def test_a_private_folder_stays_so_when_it_is_replaced(tmp_path):
    version = tmp_path / "version-3"
    tfckpt.save(TENSORS, version, format="elasticdl")
    version.chmod(0o700)
    tfckpt.save(TENSORS, version, format="elasticdl", overwrite=True)
    assert mode(version) == 0o700


@pytest.mark.parametrize("lock_is_left", [True, False])
def test_what_a_dead_writer_left_decides_nothing(tmp_path, lock_is_left):
    names = set()
    tfckpt.save(TENSORS, tmp_path / "ck.npz", progress=lambda *_: names.update(tmp_path.glob(".*")))
    lock, staged = sorted(names)
    (victim := tmp_path / "victim").write_text("kept")
    staged.symlink_to(victim)
    if lock_is_left:
        lock.touch()
        lock.chmod(0o777)
    (tmp_path / "ck.npz").unlink()
    with umask(0o077):
        tfckpt.save(TENSORS, tmp_path / "ck.npz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ck.npz", "victim"]
    assert (mode(tmp_path / "ck.npz"), victim.read_text()) == (0o600, "kept")
