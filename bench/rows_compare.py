"""Comparing, summarising and averaging. The peers are TensorFlow's reader and NumPy."""

import numpy as np
import tensorflow as tf

import inputs
import peers
import tfckpt
from harness import MB, Race, row
from sides import OUT, Call, command, plain_loop

TARGET = OUT / "mean"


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
    peers.saver(TARGET, means, means.values())()


@row("E3a", "Diff two models")
def diff():
    a, b = inputs.model(), inputs.model(1)
    ours = {"Python": Call(tfckpt.diff, a, b), "command": command("diff", a, b, status=1)}
    return Race(ours, {"NumPy": Call(numpy_diff, a, b)}, 5, max_memory=64 * MB)


@row("E3b", "Statistics of the model")
def stats():
    path = inputs.model()
    ours = {"Python": Call(tfckpt.stats, path), "command": command("stats", path)}
    return Race(ours, {"NumPy": Call(numpy_stats, path)}, 5, max_memory=64 * MB)


@row("A1", "Average 5 models in float64")
def average():
    paths = [inputs.model(), *map(inputs.model, range(1, 5))]
    ours = {
        "Python": Call(tfckpt.average, paths, TARGET),
        "command": command("average", *paths, "-o", TARGET),
    }
    rivals = {"NumPy": peers.durably(numpy_average, paths)}
    # Merely copying one model, which shows how much of the time is the disk's.
    loops = plain_loop("copy", inputs.data_file(paths[0]))
    return Race(ours, rivals, 6, loops, max_memory=64 * MB)
