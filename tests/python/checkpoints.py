"""Checkpoints that TensorFlow writes and reads, and their files."""

from pathlib import Path

import numpy as np

from support import tensorflow


def save_slices(path, names, specs, values, version=2):
    """Runs TensorFlow's op, which takes a name, a shape-and-slice spec and a value for each."""
    ops = tensorflow().raw_ops
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if version == 2:
        ops.SaveV2(prefix=str(path), tensor_names=names, shape_and_slices=specs, tensors=values)
    else:
        ops.SaveSlices(filename=str(path), tensor_names=names, shapes_and_slices=specs, data=values)
    return path


def save(path, tensors, version=2):
    """Has TensorFlow write `{name: array}`, where a name may be `(name, shape-and-slice spec)`."""
    keys = [key if isinstance(key, tuple) else (key, "") for key in tensors]
    values = [tensorflow().constant(value) for value in tensors.values()]
    return save_slices(path, *zip(*keys), values, version)


def save_step(path, step, version=2):
    """A checkpoint that `step_at` can tell from others."""
    return save(path, {"step": np.int64(step), "w": np.full(64, step, "f4")}, version)


def read(path):
    """What TensorFlow reads, by name."""
    reader = tensorflow().train.load_checkpoint(str(path))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def restore(path):
    """The same, as lists."""
    return {name: np.asarray(value).tolist() for name, value in read(path).items()}


def data_file(prefix):
    return prefix.with_name(prefix.name + ".data-00000-of-00001")


def index_file(prefix):
    return prefix.with_name(prefix.name + ".index")


def flip_bit(path, offset):
    contents = bytearray(path.read_bytes())
    contents[offset] ^= 1
    path.write_bytes(contents)
