"""safetensors and npz beside their own libraries."""

import numpy as np
import safetensors.numpy

import inputs
import peers
import tfckpt
from harness import Race, row
from rows_write import TARGET, safetensors_saves, saves
from sides import Call, Driver, plain_loop

MANY = 100_000
MANY_MEMBERS = 10_000  # NumPy takes seconds over these


def one_layer():
    """28 MB, since NumPy deflates slowly."""
    return {name: array for name, array in inputs.model_arrays().items() if "layer_0/" in name}


def write_npz(save, path, arrays):
    with open(path, "wb") as file:
        save(file, **arrays)


def read_npz(path):
    with np.load(path) as file:
        return dict(file)


@inputs.cached
def small_safetensors(path, count):
    safetensors.numpy.save_file(inputs.small_arrays(count), path)


@inputs.cached
def model_npz(path):
    write_npz(np.savez, path, inputs.model_arrays())


@inputs.cached
def small_npz(path, count):
    write_npz(np.savez, path, inputs.small_arrays(count))


@inputs.cached
def layer_npz(path):
    write_npz(np.savez_compressed, path, one_layer())


def loads(path):
    return {"C": Driver("load", path), "Python": Call(tfckpt.load, path)}


def npz_load_race(path):
    return Race(loads(path), {"numpy.load": Call(read_npz, path)})


def numpy_saves(save, arrays):
    return {f"numpy.{save.__name__}": peers.durably(write_npz, save, TARGET, arrays)}


@row("F1", "Load 100,000 tensors of 256 bytes, safetensors")
def load_small_safetensors():
    path = small_safetensors(MANY)
    return Race(loads(path), {"load_file": Call(safetensors.numpy.load_file, path)})


@row("F2", "Save 100,000 tensors of 256 bytes, safetensors")
def save_small_safetensors():
    arrays = inputs.small_arrays(MANY)
    return Race(saves(small_safetensors(MANY), arrays, "safetensors"), safetensors_saves(arrays))


@row("F3", "Load the model, npz")
def load_npz():
    return npz_load_race(model_npz())


@row("F4", "Save the model, npz")
def save_npz():
    source, arrays = model_npz(), inputs.model_arrays()
    ours = saves(source, arrays, "npz")
    return Race(ours, numpy_saves(np.savez, arrays), loops=plain_loop("write", source))


@row("F5", "Load 10,000 tensors of 256 bytes, npz")
def load_small_npz():
    return npz_load_race(small_npz(MANY_MEMBERS))


@row("F6", "Save 10,000 tensors of 256 bytes, npz")
def save_small_npz():
    arrays = inputs.small_arrays(MANY_MEMBERS)
    return Race(saves(small_npz(MANY_MEMBERS), arrays, "npz"), numpy_saves(np.savez, arrays))


@row("F7", "Load one layer of the model, deflated npz")
def load_deflated_npz():
    return npz_load_race(layer_npz())


@row("F8", "Save one layer of the model, deflated npz")
def save_deflated_npz():
    arrays = one_layer()
    ours = {"Python": Call(tfckpt.save, arrays, TARGET, format="npz", layout="deflate")}
    return Race(ours, numpy_saves(np.savez_compressed, arrays))
