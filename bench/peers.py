"""The fastest ways that TensorFlow offers to load and save."""

import tensorflow as tf

from sides import Call, sync_output


def restore(path):
    """A function that loads all of a checkpoint with one RestoreV2. Listing it is not timed."""
    dtypes = tf.train.load_checkpoint(path).get_variable_to_dtype_map()
    names = sorted(dtypes)
    arguments = {
        "prefix": path,
        "tensor_names": tf.constant(names),
        "shape_and_slices": tf.constant([""] * len(names)),
        "dtypes": [dtypes[name] for name in names],
    }
    return lambda: tf.raw_ops.RestoreV2(**arguments)


def read_arrays(path):
    reader = tf.train.load_checkpoint(path)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_dtype_map()}


def loaders(path):
    return {"RestoreV2": Call(restore(path)), "load_checkpoint": Call(read_arrays, path)}


def saver(path, names, arrays, specs=None, version=2):
    """A function that saves arrays, or slices of them. Making them tensors is not timed."""
    tensors = [tf.constant(array) for array in arrays]
    keys = tf.constant(list(names))
    slices = tf.constant(specs or [""] * len(tensors))
    if version == 1:
        return lambda: tf.raw_ops.SaveSlices(
            filename=str(path), tensor_names=keys, shapes_and_slices=slices, data=tensors
        )
    return lambda: tf.raw_ops.SaveV2(
        prefix=str(path), tensor_names=keys, shape_and_slices=slices, tensors=tensors
    )


def durably(function, *arguments):
    """A side that calls a peer's writer, then syncs what it wrote."""
    return Call(lambda: (function(*arguments), sync_output()))
