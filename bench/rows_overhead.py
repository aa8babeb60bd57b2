"""Costs that do not depend on the bytes moved: importing, opening, and keeping track of slices."""

import random

import tensorflow as tf

import inputs
import peers
import tfckpt
from harness import Growth, Race, row
from sides import Call, Driver, SelfTimed, plain_loop, python

TIME_IMPORT = """
import numpy, time
began = time.perf_counter()
import {}
print(time.perf_counter() - began)
"""


@row("O1", "Import, after NumPy")
def import_module():
    ours, peer = (
        python("-c", TIME_IMPORT.format(name), side=SelfTimed) for name in ("tfckpt", "tensorflow")
    )
    return Race({"Python": ours}, {"import tensorflow": peer}, max_seconds=0.010)


@row("O2", "Open a tiny checkpoint and read its one tensor")
def read_tiny():
    path = inputs.small_tensors(1)
    (name,) = inputs.small_arrays(1)

    def read():
        with tfckpt.open(path) as checkpoint:
            return checkpoint[name][...]

    rivals = {
        "RestoreV2": Call(peers.restore(path)),
        "load_checkpoint": Call(lambda: tf.train.load_checkpoint(path).get_tensor(name)),
    }
    sides = {"C": Driver("read", "load", path), "Python": Call(read)}
    return Race(sides, rivals, 3, plain_loop("load", inputs.files(path)))


def register_in_python(count, order):
    slices = [f"{row},1:-" for row in range(count)]
    if order == "shuffled":
        random.Random(1).shuffle(slices)

    def register():
        rows = tfckpt.SliceSet((count, 41), "int32")
        for text in slices:
            rows.register(text, "row")
        return rows

    return Call(register).tallied(None)


def registering(order):
    counts = (1_000, 10_000, 100_000, 1_000_000)
    return Growth(
        {
            "C": {count: Driver("read", "register", count, order) for count in counts},
            "Python": {count: register_in_python(count, order) for count in counts},
        }
    )


@row("O3", "Register one-row slices, in order")
def register_in_order():
    return registering("ordered")


@row("O4", "Register one-row slices, shuffled")
def register_shuffled():
    return registering("shuffled")
