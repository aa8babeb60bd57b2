"""Includes point only downwards, and the front ends see only the public header."""

import re

import pytest

from support import ROOT

LAYERS = [
    "base",
    "tensor",
    "storage",
    "codec",
    "source",
    "graph",
    "formats",
    "views",
    "jobs",
    "transforms",
]


def includes(folder):
    """Each (file, what it includes) under a folder."""
    for file in sorted((ROOT / folder).rglob("*.[ch]")):
        for name in re.findall(r'(?m)^\s*#\s*include\s*["<](.*)[">]', file.read_text()):
            yield file.relative_to(ROOT), name


def layer_of(file, name):
    """The layer that an include leads to, or None if it leads out of src/."""
    for start in ((ROOT / file).parent, ROOT / "src"):
        header = (start / name).resolve()
        if header.is_file():
            inside = header.is_relative_to(ROOT / "src")
            return header.relative_to(ROOT / "src").parts[0] if inside else None
    return None


def test_every_folder_is_a_layer():
    assert {path.name for path in (ROOT / "src").iterdir()} <= set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_none_above_it(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    assert not [include for include in includes(f"src/{layer}") if layer_of(*include) in above]


@pytest.mark.parametrize("folder", ["include", "cli", "python", "examples", "bench"])
def test_front_ends_use_only_the_public_header(folder):
    inner = {(str(file), name) for file, name in includes(folder) if layer_of(file, name)}
    # The plain loops are what the front ends are compared with, and borrow one kernel.
    assert inner <= {("bench/drivers/floor.c", "codec/varints.h")}
