"""Saving arrays from memory, durably."""

import safetensors.numpy

import inputs
import peers
import tfckpt
from harness import Race, row
from sides import OUT, Call, Driver, plain_loop

TARGET = OUT / "saved"


def saves(source, arrays, format):
    """`source` is a checkpoint of the same arrays, for the C driver to start from."""
    return {
        "C": Driver("save", source, TARGET, format),
        "Python": Call(tfckpt.save, arrays, TARGET, format=format),
    }


def tensorflow_saves(arrays, version):
    save = peers.saver(TARGET, arrays, arrays.values(), version=version)
    return {"SaveV2" if version == 2 else "SaveSlices": peers.durably(save)}


def safetensors_saves(arrays):
    return {"save_file": peers.durably(safetensors.numpy.save_file, arrays, TARGET)}


def model_race(format, rivals, target, **options):
    source, arrays = inputs.model(), inputs.model_arrays()
    loops = plain_loop("write", inputs.data_file(source))
    return Race(saves(source, arrays, format), rivals(arrays), target, loops, **options)


@row("W1", "Save the model, V2")
def save_v2():
    return model_race("tf-v2", lambda arrays: tensorflow_saves(arrays, 2), 2, near_loop=True)


@row("W2", "Save the model, V1")
def save_v1():
    return model_race("tf-v1", lambda arrays: tensorflow_saves(arrays, 1), 6)


@row("W3", "Save the model, safetensors")
def save_safetensors():
    return model_race("safetensors", safetensors_saves, 1.5)


@row("W4", "Save 100,000 tensors of 256 bytes")
def save_small_tensors():
    count = 100_000
    arrays = inputs.small_arrays(count)
    return Race(saves(inputs.small_tensors(count), arrays, "tf-v2"), tensorflow_saves(arrays, 2), 3)
