"""Exports a TF2 model's weights as safetensors, named and laid out as PyTorch's layers want them.

Usage: python export.py training model.safetensors
"""

import sys

import tfckpt

source, target = sys.argv[1:]
weights = {}
with tfckpt.open(source) as checkpoint:
    for key, tensor in checkpoint.items():
        if not key.startswith("model/") or ".OPTIMIZER_SLOT" in key:
            continue
        name = key.removeprefix("model/").removesuffix("/.ATTRIBUTES/VARIABLE_VALUE")
        name, values = name.replace("/", "."), tensor[...]
        if name.endswith(".kernel"):
            name, values = name.removesuffix("kernel") + "weight", values.T
        weights[name] = values
tfckpt.save(weights, target)
