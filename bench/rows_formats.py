"""safetensors and npz beside their own libraries."""

import numpy as np
import safetensors.numpy

import inputs
import ours
import peers
from harness import Race, row
from rows_write import model_race, save_race
from sides import Call, plain_loop

MANY = 100_000
MANY_MEMBERS = 10_000  # NumPy takes seconds over these


def one_layer():
    """28 MB, since NumPy deflates slowly."""
    return {name: array for name, array in inputs.model_arrays().items() if "layer_0/" in name}


def read_npz(path):
    with np.load(path) as file:
        return dict(file)


@inputs.cached
def small_safetensors(path, count):
    safetensors.numpy.save_file(inputs.small_arrays(count), path)


@inputs.cached
def model_npz(path):
    peers.write_npz(path, inputs.model_arrays())


@inputs.cached
def small_npz(path, count):
    peers.write_npz(path, inputs.small_arrays(count))


@inputs.cached
def layer_npz(path):
    peers.write_npz(path, one_layer(), "deflate")


def npz_load_race(path):
    loops = plain_loop("load", inputs.files(path))
    return Race(ours.loads(path), {"numpy.load": Call(read_npz, path)}, loops=loops)


@row("F1", "Load 100,000 tensors of 256 bytes, safetensors")
def load_small_safetensors():
    path = small_safetensors(MANY)
    return Race(ours.loads(path), {"load_file": Call(safetensors.numpy.load_file, path)})


@row("F2", "Save 100,000 tensors of 256 bytes, safetensors")
def save_small_safetensors():
    return save_race(small_safetensors(MANY), inputs.small_arrays(MANY), "safetensors")


@row("F3", "Load the model, npz")
def load_npz():
    return npz_load_race(model_npz())


@row("F4", "Save the model, npz")
def save_npz():
    return model_race("npz")


@row("F5", "Load 10,000 tensors of 256 bytes, npz")
def load_small_npz():
    return npz_load_race(small_npz(MANY_MEMBERS))


@row("F6", "Save 10,000 tensors of 256 bytes, npz")
def save_small_npz():
    return save_race(small_npz(MANY_MEMBERS), inputs.small_arrays(MANY_MEMBERS), "npz")


@row("F7", "Load one layer of the model, deflated npz")
def load_deflated_npz():
    return npz_load_race(layer_npz())


@row("F8", "Save one layer of the model, deflated npz")
def save_deflated_npz():
    return save_race(layer_npz(), one_layer(), "npz", layout="deflate")
