"""Loading shapes, dtypes and layouts that are unlike the model's."""

import itertools

import numpy as np

import inputs
import ours
import peers
from harness import Race, row
from inputs import TABLE, cached
from sides import Call, plain_loop


def race(path, version=2):
    rivals = peers.loaders(path) if version == 2 else {"RestoreV2": Call(peers.restore(path))}
    return Race(ours.loads(path), rivals, loops=plain_loop("load", inputs.files(path)))


@cached
def byte_grid(path):
    random = np.random.default_rng(0)
    whole = random.integers(256, size=(401, 403, 405), dtype=np.uint8)
    cuts = [list(itertools.pairwise(np.linspace(0, size, 8, dtype=int))) for size in whole.shape]
    boxes = list(itertools.product(*cuts))
    parts = [whole[tuple(slice(*ends) for ends in box)] for box in boxes]
    specs = ["401 403 405 " + ":".join(f"{a},{b - a}" for a, b in box) for box in boxes]
    peers.saver(path, [TABLE] * len(boxes), parts, specs)()


@cached
def odd_sizes(path):
    random = np.random.default_rng(0)
    sizes = random.integers(1, 9999, 3001)
    inputs.save(
        path,
        {f"t{i}": random.random(2 * n, np.float32).view(np.complex64) for i, n in enumerate(sizes)},
    )


@cached
def small_numbers_v1(path):
    random = np.random.default_rng(0)
    shape = 2003, 4999
    arrays = {
        "half": random.random(shape).astype(np.float16),
        "int8": random.integers(-128, 128, shape, np.int8),
    }
    inputs.save(path, arrays, version=1)


@row("S1", "Load 65 MB of uint8 in a 7 x 7 x 7 grid of slices")
def load_grid():
    return race(byte_grid())


@row("S2", "Load a 64 MB table in 64 slices of one column")
def load_narrow_columns():
    return race(inputs.sliced_table(250_007, 64, 64, 1))


@row("S3", "Load 3,001 complex64 tensors of odd sizes, 120 MB")
def load_odd_sizes():
    return race(odd_sizes())


@row("S4", "Load 10M float16 and 10M int8, V1")
def load_small_numbers():
    return race(small_numbers_v1(), version=1)
