"""Checks that time and memory grow at most in proportion, up to ten times the usual sizes.

Each case runs at a tenth and at its full size. It needs 11 GB of disk and 6 GB of memory.

    python tests/slow/check_scale.py build/tfckpt [CASE...]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfckpt

COMMAND = Path(sys.argv[1]).resolve()
OPEN_FILES = 256
# Ten times the size may cost this many times more; quadratic growth would be 100. Sorting and cache
# misses add to our time, and the kernel's can triple for each byte once gigabytes are written.
GROWTH = {"user s": 20, "system s": 50, "MiB": 11}
NOISE = 0.05  # a smaller cost counts as this
LOAD = "import sys, tfckpt; tfckpt.load(sys.argv[1])"
JOBS = {
    "ls": [COMMAND, "ls", "in"],
    "verify": [COMMAND, "verify", "in"],
    "convert": [COMMAND, "convert", "in", "-o", "out/new", "--quiet"],
    "load": [sys.executable, "-c", LOAD, "in"],
}


def tensors(path, count):
    row = np.arange(8, dtype=np.float32)
    tfckpt.save({f"layer_{i}/kernel": row for i in range(count)}, path)
    return JOBS


def slices(path, count):
    tfckpt.save({"w": np.ones((count, 8), np.float32)}, path)
    tfckpt.convert(path, path, overwrite=True, partition={"w": count})
    return JOBS


def shards(path, count):
    row = np.ones(4096, np.float32)
    tfckpt.save({f"w{i}": row for i in range(count)}, path, shards=count)
    return JOBS


def one_tensor(path, size):
    row = np.arange(1000, dtype=np.float32)
    tfckpt.save({"w": np.broadcast_to(row, (size // row.nbytes, row.size))}, path)
    return JOBS


def strings(path, count):
    tfckpt.save({"words": np.tile(np.arange(1000).astype("S"), count // 1000)}, path)
    return JOBS


def average(path, count):
    model = {f"w{i}": np.ones(10_000, np.float32) for i in range(50)}
    inputs = [path.with_name(f"step-{step}") for step in range(count)]
    for each in inputs:
        tfckpt.save(model, each)
    return {"average": [COMMAND, "average", *inputs, "-o", "out/new", "--quiet"]}


CASES = {
    tensors: 1_000_000,
    slices: 1_000_000,
    shards: 2_000,
    one_tensor: 5_000_000_000,
    strings: 20_000_000,
    average: 200,
}


def measure(argv, folder):
    """The costs that GROWTH names."""
    timed = ["time", "--format=%U %S %M", "--output=cost", "prlimit", f"--nofile={OPEN_FILES}"]
    subprocess.run([*timed, *argv], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    shutil.rmtree(folder / "out", ignore_errors=True)
    user, system, kilobytes = map(float, (folder / "cost").read_text().split())
    return user, system, kilobytes / 1024


def costs(case, size):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = case(folder / "in", size)
        # Only a small file stays in the page cache once written, and both sizes must start alike.
        files = [path for path in folder.iterdir() if path.is_file()]
        subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)
        return {job: measure(argv, folder) for job, argv in jobs.items()}


def main():
    failed = False
    for case, size in CASES.items():
        if sys.argv[2:] and case.__name__ not in sys.argv[2:]:
            continue
        small, large = costs(case, size // 10), costs(case, size)
        for job in large:
            line = f"{case.__name__:10} {job:8}"
            for unit, before, after in zip(GROWTH, small[job], large[job], strict=True):
                grew = after > GROWTH[unit] * max(before, NOISE)
                failed |= grew
                line += f" {before:7.2f} -> {after:7.2f} {unit}{' (TOO MUCH)' if grew else ''}"
            print(line, flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
