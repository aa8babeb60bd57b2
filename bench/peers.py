"""The fastest ways that TensorFlow, safetensors and NumPy offer to load and save."""

import numpy as np
import safetensors.numpy
import tensorflow as tf

from disk import sync_output
from sides import Call


def dtypes(path):
    """The name and dtype of each tensor, sorted."""
    return sorted(tf.train.load_checkpoint(path).get_variable_to_dtype_map().items())


def restore(path, wanted=None):
    """A function that loads the `wanted` dtypes by name, or all, with one RestoreV2.

    Listing the checkpoint is not timed.
    """
    wanted = wanted or dict(dtypes(path))
    arguments = {
        "prefix": path,
        "tensor_names": tf.constant(list(wanted)),
        "shape_and_slices": tf.constant([""] * len(wanted)),
        "dtypes": list(wanted.values()),
    }
    return lambda: tf.raw_ops.RestoreV2(**arguments)


def restore_by_name(path, wanted=None):
    """The same, but the function returns a dict."""
    wanted = wanted or dict(dtypes(path))
    tensors = restore(path, wanted)
    return lambda: dict(zip(wanted, tensors(), strict=True))


def read_arrays(path):
    reader = tf.train.load_checkpoint(path)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_dtype_map()}


def loaders(path):
    return {"RestoreV2": Call(restore(path)), "load_checkpoint": Call(read_arrays, path)}


def saver(path, names, arrays, specs=None, version=2):
    """A function that saves arrays, or slices of them. Making them tensors is not timed."""
    tensors = [tf.convert_to_tensor(array) for array in arrays]
    keys = tf.constant(list(names))
    slices = tf.constant(specs or [""] * len(tensors))
    if version == 1:
        return lambda: tf.raw_ops.SaveSlices(
            filename=str(path), tensor_names=keys, shapes_and_slices=slices, data=tensors
        )
    return lambda: tf.raw_ops.SaveV2(
        prefix=str(path), tensor_names=keys, shape_and_slices=slices, tensors=tensors
    )


def write_npz(path, arrays, layout=None):
    with open(path, "wb") as file:
        (np.savez_compressed if layout == "deflate" else np.savez)(file, **arrays)


def durably(function, *arguments):
    """A side that calls a peer's writer, then syncs what it wrote."""
    return Call(lambda: (function(*arguments), sync_output())).tallied(None)


def savers(path, arrays, format, layout=None):
    if format == "safetensors":
        return {"save_file": durably(safetensors.numpy.save_file, arrays, path)}
    if format == "npz":
        name = "numpy.savez_compressed" if layout else "numpy.savez"
        return {name: durably(write_npz, path, arrays, layout)}
    name, version = {"tf-v2": ("SaveV2", 2), "tf-v1": ("SaveSlices", 1)}[format]
    return {name: durably(saver(path, arrays, arrays.values(), version=version))}
