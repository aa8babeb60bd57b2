"""Converting, editing and merging. The peers restore all, edit in memory, and save durably."""

import contextlib
import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy
import tensorflow as tf

import disk
import inputs
import ours
import peers
from disk import OUT
from harness import MB, Race, row
from sides import EXPORT, TARGET, V2_FILES, Driver, plain_loop
from sweep import feature, numbered


def export_race(path, changes, edits, share=1, rename=str):
    """`changes` are the peers' ways to edit a tensor. The output is `share` of the input's size."""
    restore = peers.restore_by_name(path)

    def export(change):
        arrays = {rename(name): np.asarray(change(name, t)) for name, t in restore().items()}
        safetensors.numpy.save_file(arrays, EXPORT)

    return Race(
        ours.writes("convert", path, EXPORT, **edits),
        {f"RestoreV2, {way}": peers.durably(export, change) for way, change in changes.items()},
        loops=plain_loop("copy", inputs.files(path), share),
        output=EXPORT,
    )


def rewrite_race(sides, rivals, *paths):
    loops = plain_loop("copy", inputs.files(*paths), outputs=V2_FILES)
    return Race(sides, rivals, loops=loops, output=TARGET)


@feature("convert")
def convert(size):
    return export_race(inputs.model(size), {"save_file": lambda _, tensor: tensor}, {})


@feature(
    "cast", usual=numbered("E1", "Model to bfloat16 safetensors", target=4.5, max_memory=64 * MB)
)
def cast(size):
    changes = {
        "cast": lambda _, tensor: tf.cast(tensor, tf.bfloat16),
        "astype": lambda _, tensor: np.asarray(tensor).astype(ml_dtypes.bfloat16),
    }
    return export_race(inputs.model(size), changes, {"cast": "bfloat16"}, share=0.5)


def transpose_race(path):
    changes = {"transpose": lambda _, tensor: tf.transpose(tensor)}
    return export_race(path, changes, {"transpose": "."})


@feature(
    "transpose",
    usual=numbered(
        "E2", "Model to safetensors, every matrix transposed", target=4, max_memory=64 * MB
    ),
)
def transpose(size):
    return transpose_race(inputs.model(size))


@inputs.cached
def square_matrix(path, side):
    inputs.save(path, {inputs.TABLE: inputs.random_floats((side, side))})


@row("E4", "Transpose one 4 GB matrix", slow=True)
def transpose_matrix():
    race = transpose_race(square_matrix(32_000))
    race.max_memory = 64 * MB
    return race


@feature("resize")
def resize(size):
    words, added = "embeddings/word", 8
    padding = tf.constant([[0, added], [0, 0]])
    return export_race(
        inputs.model(size),
        {"pad": lambda name, tensor: tf.pad(tensor, padding) if name == words else tensor},
        {"resize": f"{words}=0:{inputs.MODELS[size].words + added}", "rename": "layer_=block_"},
        rename=lambda name: name.replace("layer_", "block_"),
    )


def save_in_halves(restore):
    names, parts, specs = [], [], []
    for name, tensor in restore().items():
        shape = tuple(tensor.shape)
        half = shape[0] // 2
        for start, part in zip((0, half), tf.split(tensor, 2), strict=True):
            names.append(name)
            parts.append(part)
            specs.append(f"{' '.join(map(str, shape))} {start},{half}" + ":-" * (len(shape) - 1))
    peers.saver(TARGET, names, parts, specs)()


@feature("partition")
def partition(size):
    path = inputs.model(size)
    rivals = {"RestoreV2, SaveV2": peers.durably(save_in_halves, peers.restore_by_name(path))}
    return rewrite_race(ours.writes("convert", path, TARGET, partition=".=2"), rivals, path)


@inputs.cached
def damaged_model(path, size):
    """One byte of its last tensor is wrong."""
    inputs.save(path, inputs.model_arrays(size))
    with open(inputs.data_file(path), "r+b") as file:
        file.seek(-1, os.SEEK_END)
        last = file.read(1)[0]
        file.seek(-1, os.SEEK_END)
        file.write(bytes([last ^ 1]))


def save_what_restores(restores):
    tensors = {}
    for restore in restores:
        with contextlib.suppress(tf.errors.DataLossError):
            tensors |= restore()
    inputs.save(TARGET, tensors)


@feature("salvage")
def salvage(size):
    path = damaged_model(size)
    restores = [peers.restore_by_name(path, {name: dtype}) for name, dtype in peers.dtypes(path)]
    rivals = {"RestoreV2, SaveV2": peers.durably(save_what_restores, restores)}
    return rewrite_race(ours.writes("convert", path, TARGET, skip_damaged=True), rivals, path)


@inputs.cached
def half_model(path, size, half):
    inputs.save(path, dict(list(inputs.model_arrays(size).items())[half::2]))


@feature("merge")
def merge(size):
    paths = [half_model(size, 0), half_model(size, 1)]
    first, second = map(peers.restore_by_name, paths)
    rivals = {"RestoreV2, SaveV2": peers.durably(lambda: inputs.save(TARGET, first() | second()))}
    return rewrite_race(ours.writes("merge", paths, TARGET), rivals, *paths)


@feature("move")
def merge_by_moving(size):
    halves = {OUT / f"half-{half}": Path(half_model(size, half)) for half in (0, 1)}
    paths = [str(folder / source.name) for folder, source in halves.items()]

    def link_inputs():
        for folder, source in halves.items():
            shutil.copytree(source.parent, folder, copy_function=os.link)
        disk.sync_output()

    def move():
        tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=paths, destination_prefix=str(TARGET))

    rivals = {"MergeV2Checkpoints": peers.durably(move)}
    sides = ours.writes("merge", paths, TARGET, move=True)
    files = [path + suffix for path in paths for suffix in (".data-00000-of-00001", ".index")]
    loops = {"1 thread": Driver("floor", "move", 1, OUT, 0, 0, *files)}
    return Race(sides, rivals, loops=loops, output=TARGET, set_up=link_inputs)
