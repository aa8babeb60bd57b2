"""Listing, loading and verifying."""

from pathlib import Path

import numpy as np
import safetensors.numpy
import tensorflow as tf

import inputs
import peers
import tfckpt
from harness import MB, Growth, Race, row
from inputs import TABLE, data_file
from sides import OUT, Call, Driver, command, plain_loop, python

CONVERT_WITH_TENSORFLOW = """
import sys, tensorflow as tf, safetensors.numpy
reader = tf.train.load_checkpoint(sys.argv[1])
arrays = {name: reader.get_tensor(name) for name in reader.get_variable_to_dtype_map()}
safetensors.numpy.save_file(arrays, sys.argv[2])
"""


def loads(path):
    return {"C": Driver("load", path), "Python": Call(tfckpt.load, path)}


def load_race(path, target, file=None, rivals=None, **options):
    """A load of all of a checkpoint whose bytes are in `file`, by default a V2 data file."""
    file = file or data_file(path)
    options.setdefault("max_memory", Path(file).stat().st_size + 64 * MB)
    loops = plain_loop("load", file)
    return Race(loads(path), rivals or peers.loaders(path), target, loops, **options)


def large_table():
    return inputs.sliced_table(2**21, 128, 64, 0)


def one_row_slices(count):
    return inputs.sliced_table(count, 41, count, 0)


@row("R1", "List the model, as a process")
def list_model():
    path = inputs.model()
    peer = python("-m", "tensorflow.python.tools.inspect_checkpoint", f"--file_name={path}")
    ours = {"command": command("ls", path)}
    return Race(ours, {"inspect_checkpoint": peer}, 300, max_memory=16 * MB)


@row("R2", "Model to safetensors, as a process")
def convert_model():
    path, target = inputs.model(), OUT / "model.safetensors"
    return Race(
        {"command": command("convert", path, "-o", target)},
        {"load_checkpoint": python("-c", CONVERT_WITH_TENSORFLOW, path, target, durable=True)},
        25,
        plain_loop("copy", data_file(path)),
        max_memory=64 * MB,
    )


@row("R3", "Load the model, V2")
def load_model():
    return load_race(inputs.model(), 2.5, near_loop=True)


@row("R4", "Load the model, V2, mapped")
def map_model():
    path = inputs.model()
    ours = {"C": Driver("load", path, "--map"), "Python": Call(tfckpt.load, path, mmap=True)}
    return Race(ours, peers.loaders(path), 5, plain_loop("map", data_file(path)))


@row("R5", "Load the model, safetensors")
def load_safetensors():
    path = inputs.model_safetensors()
    return load_race(path, 4, path, {"load_file": Call(safetensors.numpy.load_file, path)})


@row("R6", "Load the model, V1")
def load_v1():
    path = inputs.model_v1()
    return load_race(path, 8, path)


@row("R7", "Load 20M int64, V1")
def load_v1_integers():
    count = 20_000_000
    path = inputs.integers_v1(count)
    return load_race(path, 10, path, max_memory=8 * count + 64 * MB)


@row("R8", "Load a 1 GB table in 64 row slices")
def load_row_slices():
    return load_race(large_table(), 4)


@row("R9", "Load a 256 MB table in 8 column slices")
def load_column_slices():
    return load_race(inputs.sliced_table(2**18, 256, 8, 1), 4)


@row("R10", "Load 100,000 tensors of 256 bytes")
def load_small_tensors():
    path = inputs.small_tensors(100_000)
    return Race(loads(path), peers.loaders(path), 80)


@row("R11", "Load a tensor in 10,000 slices")
def load_many_slices():
    path = one_row_slices(10_000)
    return Race(loads(path), peers.loaders(path), 30)


@row("R11b", "Load a tensor in that many slices")
def load_ever_more_slices():
    sides = {count: loads(one_row_slices(count)) for count in (10_000, 100_000)}
    return Growth({way: {n: sides[n][way] for n in sides} for way in ("C", "Python")})


@row("R12", "Load 2M short strings")
def load_strings():
    path = inputs.strings(2_000_000)
    return Race(loads(path), {"load_checkpoint": Call(peers.read_arrays, path)}, 2)


def scattered_rows(target, verify):
    path = large_table()
    rows = np.random.default_rng(0).integers(2**21, size=1000)
    restore = peers.restore(path)

    def read_rows():
        with tfckpt.open(path, verify=verify) as checkpoint:
            return checkpoint[TABLE].rows(rows)

    driver = Driver("rows", path, TABLE, "--verify" if verify else "--no-verify", *rows)
    rivals = {
        "RestoreV2": Call(lambda: tf.gather(restore()[0], rows)),
        "load_checkpoint": Call(lambda: tf.train.load_variable(path, TABLE)[rows]),
    }
    loops = plain_loop("verify", data_file(path)) if verify else {}
    return Race({"C": driver, "Python": Call(read_rows)}, rivals, target, loops)


@row("R13", "1,000 scattered rows of the 1 GB table")
def checked_rows():
    return scattered_rows(6, verify=True)


@row("R13b", "The same rows, without checksums")
def unchecked_rows():
    return scattered_rows(100, verify=False)


@row("R14", "Verify the model")
def verify_model():
    path = inputs.model()
    ours = {"C": Driver("verify", path), "Python": Call(tfckpt.verify, path)}
    return Race(ours, peers.loaders(path), 2, plain_loop("verify", data_file(path)), near_loop=True)
