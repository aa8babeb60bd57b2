"""The sweep: each feature, at each size, through each front end that has it.

A feature is a function from a size to a Race, and gives a row for each column, with a key such as
"verify/tiny". A cell that has a target of its own is a numbered row too, and is timed once:

    @feature("verify", usual=numbered("R14", "Verify the model", near_loop=True))
    def verify(size):
        path = inputs.model(size)
        return Race(...)
"""

import dataclasses
import functools
import math

from harness import Row, declare

COLUMNS = {"tiny": "tiny", "usual": "usual", "large": "large", "cold": "usual"}  # and their sizes
FEATURES = {
    "list": "List",
    "variable": "Read one small variable",
    "show": "Show the first values",
    "load": "Load",
    "rows": "Read scattered rows",
    "verify": "Verify",
    "stats": "Statistics",
    "diff": "Diff",
    "save": "Save",
    "convert": "Convert to safetensors",
    "cast": "Cast to bfloat16",
    "transpose": "Transpose",
    "resize": "Resize and rename",
    "partition": "Partition",
    "salvage": "Skip damaged tensors",
    "merge": "Merge",
    "move": "Merge by moving",
    "average": "Average",
    "aggregate": "Aggregate reports",
    "restore": "ElasticDL: restore",
    "extract": "ElasticDL: extract a shard",
    "reshard": "ElasticDL: reshard",
    "densify": "ElasticDL: densify",
    "freeze": "Freeze",
    "sparsify": "Sparsify",
}
BRIEF_PEER = 0.02  # seconds; beside less, the start of a process would decide the ratio


def numbered(key, title, **targets):
    """`targets` are fields of Race."""
    return key, title, targets


def prepare_cell(prepare, column, targets):
    unrated_below = math.inf if column == "tiny" else BRIEF_PEER
    return dataclasses.replace(prepare(COLUMNS[column]), unrated_below=unrated_below, **targets)


def feature(name, *, reads=True, **numbers):
    """Declares a feature. One that `reads` no file has no cold column."""

    def declare_cells(prepare):
        for column in COLUMNS:
            cell, cold = f"{name}/{column}", column == "cold"
            key, title, targets = numbers.get(column, (cell, f"{FEATURES[name]}, {column}", {}))
            race = functools.partial(prepare_cell, prepare, column, targets)
            if reads or not cold:
                declare(key, Row(title, race, cell=cell, cold=cold))
        return prepare

    return declare_cells
