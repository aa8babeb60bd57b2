"""Comparing, summarising and averaging. The peers are TensorFlow's reader and NumPy."""

import json

import numpy as np
import tensorflow as tf

import inputs
import ours
import peers
import tfckpt
from harness import MB, Race
from sides import TARGET, V2_FILES, Call, Driver, command, plain_loop
from sweep import feature, numbered


def tensors(path):
    reader = tf.train.load_checkpoint(path)
    return ((name, reader.get_tensor(name)) for name in sorted(reader.get_variable_to_shape_map()))


def numpy_diff(a, b):
    """Less than ours: no relative difference, places or counts."""
    pairs = zip(tensors(a), tensors(b), strict=True)
    return {name: np.abs(x - y).max() for (name, x), (_, y) in pairs}


def numpy_stats(path):
    """Less than ours: no zeros or histogram, and sums in the tensor's own precision."""
    return {
        name: (x.min(), x.max(), x.mean(), x.std(), np.isnan(x).sum()) for name, x in tensors(path)
    }


def numpy_average(paths):
    means = {}
    for same in zip(*map(tensors, paths), strict=True):
        name, first = same[0]
        total = first.astype(np.float64)
        for _, other in same[1:]:
            total += other
        means[name] = (total / len(paths)).astype(first.dtype)
    inputs.save(TARGET, means)


def printed_sum(member, field):
    return lambda output: sum(one[field] for one in json.loads(output)[member])


@feature("diff", usual=numbered("E3a", "Diff two models", target=5, max_memory=64 * MB))
def diff(size):
    a, b = inputs.model(size), inputs.model(size, 1)
    sides = {
        "C": Driver("read", "diff", a, b),
        "Python": Call(tfckpt.diff, a, b).tallied(lambda r: sum(d.max_abs for d in r.different)),
        "command": command("diff", a, b, "--json", status=1).tallied(
            printed_sum("different", "max_abs")
        ),
    }
    peer = Call(numpy_diff, a, b).tallied(lambda result: sum(map(float, result.values())))
    return Race(sides, {"NumPy": peer}, loops=plain_loop("verify", inputs.files(a, b)))


@feature("stats", usual=numbered("E3b", "Statistics of the model", target=5, max_memory=64 * MB))
def stats(size):
    path = inputs.model(size)
    sides = {
        "C": Driver("read", "stats", path),
        "Python": Call(tfckpt.stats, path).tallied(lambda r: sum(s.max for s in r.values())),
        "command": command("stats", path, "--json").tallied(printed_sum("tensors", "max")),
    }
    peer = Call(numpy_stats, path).tallied(lambda r: sum(float(s[1]) for s in r.values()))
    return Race(sides, {"NumPy": peer}, loops=plain_loop("verify", inputs.files(path)))


@feature(
    "average", usual=numbered("A1", "Average 5 models in float64", target=6, max_memory=64 * MB)
)
def average(size):
    paths = [inputs.model(size, seed) for seed in range(2 if size == "large" else 5)]
    return Race(
        ours.writes("average", paths, TARGET),
        {"NumPy": peers.durably(numpy_average, paths)},
        loops=plain_loop("copy", inputs.files(*paths), 1 / len(paths), V2_FILES),
        output=TARGET,
    )
