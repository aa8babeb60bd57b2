"""Each contestant's result as one number. A row fails unless they all come to the same."""

import json
from collections.abc import Mapping

import numpy as np

import tfckpt

STRIDE = 1021  # a prime, so that the sample takes every byte of an element in turn


def digest(result):
    """The count of elements plus a sample of the bytes, of an array or of a collection of them."""
    if isinstance(result, Mapping):
        return digest(list(result.values()))
    if isinstance(result, list):
        return sum(map(digest, result))
    array = np.asarray(result)
    if getattr(result, "ids", None) is not None:  # the rows of a table are in no set order
        array = array[np.argsort(result.ids)[::STRIDE]]
    if array.dtype == object:
        return array.size
    return array.size + int(array.ravel().view(np.uint8)[::STRIDE].sum())


def written(path):
    return digest(tfckpt.load(path, mmap=True))


def printed_values(output):
    """Of the float32 tensors that a command printed with --json."""
    document = json.loads(output)
    return digest([np.float32(one["values"]) for one in document.get("tensors", [document])])


def float_tensors(output):
    """How many a listing names."""
    return output.count(b"float32")
