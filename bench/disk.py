"""The benchmark's folders, and putting the disk and the page cache in one state for every run."""

import os
import shutil
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("TFCKPT_BENCH_DATA", ROOT / "build" / "bench-data")).resolve()
OUT = DATA / f"out-{os.getpid()}"  # for all that a side writes; emptied before each run
SMALL = 2**20  # bytes whose deletion leaves the disk nothing to speak of to do
QUIET, PATIENCE = 0.01, 1  # seconds


def files_in(*folders):
    return sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())


def size_of(files):
    return sum(map(os.path.getsize, files))


def sync(*paths):
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def sync_output(folder=None):
    """Makes a peer's files as durable as ours. This is timed, so it does without pathlib."""
    folder = folder or OUT
    with os.scandir(folder) as entries:
        for entry in entries:
            (sync_output if entry.is_dir() else sync)(entry.path)
    sync(folder)


def wait_until_idle():
    """A file system may discard freed blocks in the background, long after a sync returns."""
    device = OUT.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    deadline, before = time.monotonic() + PATIENCE, None
    while counters.exists() and time.monotonic() < deadline:
        now = counters.read_text().split()
        if now == before and now[8] == "0":  # the requests in flight
            return
        before = now
        time.sleep(QUIET)


def clear_output():
    """Deletes the last side's output, dirty pages and all, so that the next pays for none of it."""
    if OUT.exists() and not any(OUT.iterdir()):
        return
    size = size_of(files_in(OUT))
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    sync(OUT, OUT.parent)
    if size > SMALL:
        wait_until_idle()


def warm(files):
    buffer = bytearray(SMALL)
    for file in files:
        with open(file, "rb", buffering=0) as opened:
            while opened.readinto(buffer):
                pass


def evict(files):
    for file in files:
        with open(file, "rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
