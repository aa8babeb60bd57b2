"""Listing, loading and verifying."""

import json

import numpy as np
import safetensors.numpy
import tensorflow as tf

import inputs
import ours
import peers
import tallies
import tfckpt
from disk import size_of
from harness import MB, Growth, Race, row
from inputs import TABLE
from sides import EXPORT, Call, Driver, Process, command, plain_loop, python
from sweep import feature, numbered

MANY = 100_000
ROWS_WIDTH_AND_SLICES = {"tiny": (64, 16, 4), "usual": (2**19, 128, 16), "large": (2**21, 128, 64)}
CONVERT_WITH_TENSORFLOW = """
import sys, tensorflow as tf, safetensors.numpy
reader = tf.train.load_checkpoint(sys.argv[1])
arrays = {name: reader.get_tensor(name) for name in reader.get_variable_to_dtype_map()}
safetensors.numpy.save_file(arrays, sys.argv[2])
"""


def load_race(path, target=2, rivals=None):
    files = inputs.files(path)
    return Race(
        ours.loads(path),
        rivals or peers.loaders(path),
        target,
        plain_loop("load", files),
        max_memory=size_of(files) + 64 * MB,
    )


def table_in_row_slices(size):
    return inputs.sliced_table(*ROWS_WIDTH_AND_SLICES[size], 0)


def one_row_slices(count):
    return inputs.sliced_table(count, 41, count, 0)


def catalogue(size):
    """For jobs that read little but the index, large is many tensors."""
    return inputs.small_tensors(MANY) if size == "large" else inputs.model(size)


def list_with_tfckpt(path):
    with tfckpt.open(path) as checkpoint:
        return {name: (tensor.dtype, tensor.shape) for name, tensor in checkpoint.items()}


def list_with_tensorflow(path):
    reader = tf.train.load_checkpoint(path)
    return reader.get_variable_to_dtype_map(), reader.get_variable_to_shape_map()


@feature("list")
def list_tensors(size):
    path = catalogue(size)
    sides = {
        "C": Driver("read", "list", path),
        "Python": Call(list_with_tfckpt, path).tallied(len),
        "command": command("ls", path).tallied(tallies.float_tensors),
    }
    peer = Call(list_with_tensorflow, path).tallied(lambda maps: len(maps[0]))
    return Race(sides, {"load_checkpoint": peer}, loops=plain_loop("verify", [f"{path}.index"]))


@feature("variable")
def read_variable(size):
    path = catalogue(size)
    name = max(name for name, _ in peers.dtypes(path) if name.endswith("bias"))
    sides = {
        "C": Driver("read", "variable", path, name),
        "Python": Call(tfckpt.read_variable, path, name),
        "command": command("read-variable", path, name, "--json").tallied(tallies.printed_values),
    }
    rivals = {
        "RestoreV2": Call(peers.restore(path, {name: tf.float32})),
        "load_checkpoint": Call(lambda: tf.train.load_checkpoint(path).get_tensor(name)),
    }
    return Race(sides, rivals)


@feature("show")
def show(size):
    path = inputs.model(size)
    restore = peers.restore(path)
    sides = {
        "C": Driver("read", "summarize", path),
        "Python": Call(tfckpt.summarize, path).tallied(len),
        "command": command("show", path, "--max", 10).tallied(tallies.float_tensors),
    }
    peer = Call(lambda: [str(np.asarray(t).ravel()[:10].tolist()) for t in restore()]).tallied(len)
    return Race(sides, {"RestoreV2": peer}, loops=plain_loop("verify", inputs.files(path)))


@row("R1", "List the model, as a process")
def list_model():
    path = inputs.model()
    peer = python("-m", "tensorflow.python.tools.inspect_checkpoint", f"--file_name={path}")
    return Race(
        {"command": command("ls", path).tallied(tallies.float_tensors)},
        {"inspect_checkpoint": peer.tallied(lambda output: output.count(b"DT_FLOAT"))},
        300,
        max_memory=16 * MB,
    )


@row("R2", "Model to safetensors, as a process")
def convert_model():
    path = inputs.model()
    return Race(
        {"command": command("convert", path, "-o", EXPORT)},
        {"load_checkpoint": python("-c", CONVERT_WITH_TENSORFLOW, path, EXPORT, durable=True)},
        25,
        plain_loop("copy", inputs.files(path)),
        max_memory=64 * MB,
        output=EXPORT,
    )


@feature("load", usual=numbered("R3", "Load the model, V2", target=2.5, near_loop=True))
def load(size):
    return load_race(inputs.model(size))


@row("R4", "Load the model, V2, mapped")
def map_model():
    path = inputs.model()
    sides = {"C": Driver("read", "map", path), "Python": Call(tfckpt.load, path, mmap=True)}
    return Race(sides, peers.loaders(path), 5, plain_loop("map", [inputs.data_file(path)]))


@row("R5", "Load the model, safetensors")
def load_safetensors():
    path = inputs.model_safetensors()
    return load_race(path, 4, {"load_file": Call(safetensors.numpy.load_file, path)})


@row("R6", "Load the model, V1")
def load_v1():
    return load_race(inputs.model_v1(), 8)


@row("R7", "Load 20M int64, V1")
def load_v1_integers():
    count = 20_000_000
    path, size = inputs.integers_v1(count), 8 * count
    loops = plain_loop("decode", [path], share=size / size_of([path]))
    return Race(ours.loads(path), peers.loaders(path), 10, loops, max_memory=size + 64 * MB)


@row("R8", "Load a 1 GB table in 64 row slices")
def load_row_slices():
    return load_race(table_in_row_slices("large"), 4)


@row("R9", "Load a 256 MB table in 8 column slices")
def load_column_slices():
    return load_race(inputs.sliced_table(2**18, 256, 8, 1), 4)


@row("R10", "Load 100,000 tensors of 256 bytes")
def load_small_tensors():
    path = inputs.small_tensors(MANY)
    names, matrix = "\n".join(inputs.small_arrays(MANY)), inputs.random_floats((MANY, 64))
    name_rows = Call(lambda: dict(zip(names.split("\n"), matrix))).tallied(None)
    loops = plain_loop("load", inputs.files(path))
    return Race(ours.loads(path), peers.loaders(path), 80, loops, besides={"Python": name_rows})


@row("R11", "Load a tensor in 10,000 slices")
def load_many_slices():
    path = one_row_slices(10_000)
    return Race(ours.loads(path), peers.loaders(path), 30)


@row("R11b", "Load a tensor in that many slices")
def load_ever_more_slices():
    sides = {count: ours.loads(one_row_slices(count)) for count in (10_000, 100_000)}
    return Growth({way: {n: sides[n][way] for n in sides} for way in ("C", "Python")})


@row("R12", "Load 2M short strings")
def load_strings():
    path = inputs.strings(2_000_000)
    return Race(ours.loads(path), {"load_checkpoint": Call(peers.read_arrays, path)}, 2)


@feature("rows", large=numbered("R13", "1,000 scattered rows of the 1 GB table", target=6))
def scattered_rows(size, verify=True):
    """The command alone also prints them."""
    path, height = table_in_row_slices(size), ROWS_WIDTH_AND_SLICES[size][0]
    rows = np.random.default_rng(0).integers(height, size=min(1000, height // 8))
    restore = peers.restore(path)

    def read_rows():
        with tfckpt.open(path, verify=verify) as checkpoint:
            return checkpoint[TABLE].rows(rows)

    sides = {
        "C": Driver("read", "rows", path, "checked" if verify else "unchecked", *rows),
        "Python": Call(read_rows),
    }
    rivals = {
        "RestoreV2": Call(lambda: tf.gather(restore()[0], rows)),
        "load_checkpoint": Call(lambda: tf.train.load_variable(path, TABLE)[rows]),
    }
    if not verify:
        return Race(sides, rivals, 100)
    printing = command("show", path, TABLE, "--json", "--rows", ",".join(map(str, rows)))
    sides["command"] = printing.tallied(tallies.printed_values)
    as_much_text = Process("head", "-c", len(printing.run()[1]), "/dev/zero")
    loops = plain_loop("verify", inputs.files(path))
    return Race(sides, rivals, loops=loops, besides={"command": as_much_text})


@row("R13b", "The same rows, without checksums")
def unchecked_rows():
    return scattered_rows("large", verify=False)


@feature("verify", usual=numbered("R14", "Verify the model", near_loop=True))
def verify(size):
    path = inputs.model(size)
    sides = {
        "C": Driver("read", "verify", path),
        "Python": Call(tfckpt.verify, path).tallied(lambda verdict: verdict.bytes),
        "command": command("verify", path, "--json").tallied(lambda out: json.loads(out)["bytes"]),
    }
    peer = Call(peers.restore(path)).tallied(lambda read: sum(np.asarray(t).nbytes for t in read))
    return Race(sides, {"RestoreV2": peer}, loops=plain_loop("verify", inputs.files(path)))
