"""The benchmark's checkpoints. The peers write them, once, into the data folder."""

import fcntl
import functools
import inspect
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import safetensors.numpy

import peers
from disk import DATA, files_in, sync

TABLE = "table"  # the name of the tensor in each checkpoint that has only one
used = set()  # the folders that the current row has asked for

Model = namedtuple("Model", "layers width words positions")
MODELS = {
    "tiny": Model(1, 8, 64, 8),  # 6 kB in 18 tensors
    "usual": Model(12, 768, 30522, 512),  # 436 MB in 194, like BERT-base
    "large": Model(18, 1024, 30522, 512),  # 1 GB in 290
}


def cached(write):
    """Turns `write(path, *parameters)` into a function of the parameters that returns the path.

    The path is alone in a folder, so `write` may make a file, a prefix or a folder of it.
    """

    @functools.wraps(write)
    def path_of(*given):
        call = inspect.signature(write).bind("", *given)
        call.apply_defaults()
        parameters = call.args[1:]
        folder = DATA / "-".join([write.__name__, *map(str, parameters)])
        done = folder.with_name(folder.name + ".done")
        DATA.mkdir(parents=True, exist_ok=True)
        with open(done, "a") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX)  # several runs may share the data folder
            if not (folder.exists() and done.read_text()):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                write(str(folder / "input"), *parameters)
                sync(*folder.rglob("*"))
                mark.write("done\n")
        used.add(folder)
        return str(folder / "input")

    return path_of


def files(*paths):
    """All the files of these inputs."""
    return files_in(*(Path(path).parent for path in paths))


def data_file(prefix):
    return f"{prefix}.data-00000-of-00001"


def random_floats(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32) - np.float32(0.5)


def model_arrays(size="usual", seed=0):
    """The float32 weights of a transformer."""
    layers, width, words, positions = MODELS[size]
    shapes = {"embeddings/word": (words, width), "embeddings/position": (positions, width)}
    dense = dict.fromkeys(["query", "key", "value", "attention_output"], (width, width))
    dense |= {"intermediate": (width, 4 * width), "output": (4 * width, width)}
    for layer in range(layers):
        for name, shape in dense.items():
            shapes[f"layer_{layer}/{name}/kernel"] = shape
            shapes[f"layer_{layer}/{name}/bias"] = shape[1:]
        for name in ("attention_norm", "output_norm"):
            shapes[f"layer_{layer}/{name}/gamma"] = shapes[f"layer_{layer}/{name}/beta"] = (width,)
    return {name: random_floats(shapes[name], [seed, i]) for i, name in enumerate(sorted(shapes))}


def small_arrays(count):
    """Tensors of 256 bytes."""
    return {f"layer_{i:07}/bias": row for i, row in enumerate(random_floats((count, 64)))}


def save(path, arrays, version=2):
    peers.saver(path, arrays, arrays.values(), version=version)()


@cached
def model(path, size="usual", seed=0):
    save(path, model_arrays(size, seed))


@cached
def model_v1(path):
    save(path, model_arrays(), version=1)


@cached
def model_safetensors(path):
    safetensors.numpy.save_file(model_arrays(), path)


@cached
def small_tensors(path, count):
    save(path, small_arrays(count))


@cached
def integers_v1(path, count):
    save(path, {TABLE: np.random.default_rng(0).integers(2**31, size=count)}, version=1)


@cached
def strings(path, count):
    save(path, {TABLE: np.array([b"token_%d" % i for i in range(count)], object)})


@cached
def sliced_table(path, rows, columns, slices, axis):
    """A float32 matrix stored as equal slices along one axis."""
    parts = np.split(random_floats((rows, columns)), slices, axis)
    length = parts[0].shape[axis]
    spec = f"{rows} {columns} " + ("{},{}:-" if axis == 0 else "-:{},{}")
    specs = [spec.format(i * length, length) for i in range(slices)]
    peers.saver(path, [TABLE] * slices, parts, specs)()
