"""TensorFlow checkpoints without TensorFlow.

`load` reads a checkpoint into NumPy arrays and `save` writes one; `open` reads parts on demand.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._checkpoint import Checkpoint, Tensor, open
from ._dtypes import Variant
from ._errors import (
    CorruptError,
    Error,
    ExistsError,
    IncompleteError,
    InvalidArgumentError,
    LimitError,
    NoSuchKeyError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    PermissionDeniedError,
    StorageError,
    UnsupportedError,
    WrongTypeError,
)
from ._load import load
from ._native import version as __version__
from ._save import Writer, dumps, save

if TYPE_CHECKING:
    from . import elasticdl, train
    from ._compare import average, diff, stats
    from ._convert import convert, merge
    from ._federated import Aggregator, aggregate, describe
    from ._graph import freeze, read_variable, sparsify_gather
    from ._slices import SliceSet, v1_max_bytes_per_element
    from ._summarize import summarize
    from ._table import EmbeddingTable
    from ._verify import verify
    from .train import (
        latest_checkpoint,
        list_checkpoints,
        list_variables,
        load_checkpoint,
        load_variable,
    )

# These modules are imported when one of their names is first used.
_LAZY = {
    "_compare": ("average", "diff", "stats"),
    "_convert": ("convert", "merge"),
    "_federated": ("Aggregator", "aggregate", "describe"),
    "_graph": ("freeze", "read_variable", "sparsify_gather"),
    "_slices": ("SliceSet", "v1_max_bytes_per_element"),
    "_summarize": ("summarize",),
    "_table": ("EmbeddingTable",),
    "train": (
        "train",
        "latest_checkpoint",
        "list_checkpoints",
        "list_variables",
        "load_checkpoint",
        "load_variable",
    ),
    "_verify": ("verify",),
    "elasticdl": ("elasticdl",),
}

__all__ = [
    "Aggregator",
    "Checkpoint",
    "CorruptError",
    "EmbeddingTable",
    "Error",
    "ExistsError",
    "IncompleteError",
    "InvalidArgumentError",
    "LimitError",
    "NoSuchKeyError",
    "NotFoundError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "SliceSet",
    "StorageError",
    "Tensor",
    "UnsupportedError",
    "Variant",
    "Writer",
    "WrongTypeError",
    "__version__",
    "aggregate",
    "average",
    "convert",
    "describe",
    "diff",
    "dumps",
    "elasticdl",
    "freeze",
    "latest_checkpoint",
    "list_checkpoints",
    "list_variables",
    "load",
    "load_checkpoint",
    "load_variable",
    "merge",
    "open",
    "read_variable",
    "save",
    "sparsify_gather",
    "stats",
    "summarize",
    "train",
    "v1_max_bytes_per_element",
    "verify",
]


def __dir__() -> list[str]:
    return __all__


def _import_lazily(name: str) -> Any:
    for module_name, names in _LAZY.items():
        if name in names:
            module = importlib.import_module(f".{module_name}", __name__)
            value = globals()[name] = module if name == module_name else getattr(module, name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # a type checker would take it to mean that any name exists
    __getattr__ = _import_lazily
