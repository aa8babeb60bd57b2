"""Saving arrays from memory, durably."""

import inputs
import ours
import peers
from harness import Race, row
from sides import TARGET, V2_FILES, plain_loop
from sweep import feature, numbered


def save_race(source, arrays, format, target=2, **options):
    """`source` is a checkpoint of the same arrays."""
    return Race(
        ours.saves(source, arrays, TARGET, format=format, **options),
        peers.savers(TARGET, arrays, format, **options),
        target,
        plain_loop("write", inputs.files(source), outputs=V2_FILES if format == "tf-v2" else 1),
        output=TARGET,
    )


def model_race(format, target=2, size="usual"):
    return save_race(inputs.model(size), inputs.model_arrays(size), format, target)


@feature("save", reads=False, usual=numbered("W1", "Save the model, V2", near_loop=True))
def save(size):
    return model_race("tf-v2", size=size)


@row("W2", "Save the model, V1")
def save_v1():
    return model_race("tf-v1", 6)


@row("W3", "Save the model, safetensors")
def save_safetensors():
    return model_race("safetensors", 1.5)


@row("W4", "Save 100,000 tensors of 256 bytes")
def save_small_tensors():
    count = 100_000
    return save_race(inputs.small_tensors(count), inputs.small_arrays(count), "tf-v2", 3)
