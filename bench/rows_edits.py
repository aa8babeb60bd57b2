"""Converting with an edit. The peers restore all of it, edit it in memory, and save it durably."""

import ml_dtypes
import numpy as np
import safetensors.numpy
import tensorflow as tf

import inputs
import peers
import tfckpt
from harness import MB, Race, row
from sides import OUT, Call, Driver, command, plain_loop

EXPORT = OUT / "edited.safetensors"


def converts(path, edit, argument):
    return {
        "C": Driver("convert", path, EXPORT, edit, argument),
        "Python": Call(tfckpt.convert, path, EXPORT, **{edit: argument}),
        "command": command("convert", path, "-o", EXPORT, f"--{edit}", argument),
    }


def exports(path, **changes):
    """A peer for each way to change a tensor."""
    names = sorted(tf.train.load_checkpoint(path).get_variable_to_dtype_map())
    restore = peers.restore(path)

    def export(change):
        arrays = {name: np.asarray(change(t)) for name, t in zip(names, restore(), strict=True)}
        safetensors.numpy.save_file(arrays, EXPORT)

    return {f"RestoreV2, {way}": peers.durably(export, change) for way, change in changes.items()}


@inputs.cached
def half_model(path):
    """As many bytes as the cast writes."""
    with open(path, "wb") as file:
        for array in inputs.model_arrays().values():
            file.write(array.astype(np.float16))


@row("E1", "Model to bfloat16 safetensors")
def cast_model():
    path = inputs.model()
    rivals = exports(
        path,
        cast=lambda tensor: tf.cast(tensor, tf.bfloat16),
        astype=lambda tensor: np.asarray(tensor).astype(ml_dtypes.bfloat16),
    )
    loops = plain_loop("copy", half_model())
    return Race(converts(path, "cast", "bfloat16"), rivals, 4.5, loops, max_memory=64 * MB)


def transpose_race(path, target):
    return Race(
        converts(path, "transpose", "."),
        exports(path, transpose=tf.transpose),
        target,
        plain_loop("copy", inputs.data_file(path)),
        max_memory=64 * MB,
    )


@row("E2", "Model to safetensors, every matrix transposed")
def transpose_model():
    return transpose_race(inputs.model(), 4)


@inputs.cached
def square_matrix(path, side):
    inputs.save(path, {inputs.TABLE: inputs.random_floats((side, side))})


@row("E4", "Transpose one 4 GB matrix", slow=True)
def transpose_matrix():
    race = transpose_race(square_matrix(32_000), 2)
    race.ours = {"command": race.ours["command"]}  # a run takes seconds
    race.loops = {}
    return race
