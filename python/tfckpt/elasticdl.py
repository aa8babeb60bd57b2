"""ElasticDL's parameter servers: restoring a model as they do, and their tensor message."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ._arrays import adapt, int64_array
from ._checkpoint import AnySource, as_source
from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._native import elasticdl as native
from ._native import reading, sources, tables
from ._options import FileSystem, Progress, new_call, open_options
from ._table import INITIALIZER_KEY, EmbeddingTable

__all__ = ["Model", "TensorMessage", "decode_tensor", "encode_tensor", "restore", "shard_of"]

_VERSION_KEY = "elasticdl.version"


class Model(dict[str, Any]):
    """Arrays and embedding tables by name. `tfckpt.save` keeps its version too.

    Attributes:
        version: The count of training steps.
    """

    version: int = 0

    @property
    def dense(self) -> dict[str, Array]:
        """A new dict of the tensors that are no tables."""
        return {name: v for name, v in self.items() if not isinstance(v, EmbeddingTable)}

    @property
    def tables(self) -> dict[str, EmbeddingTable]:
        """A new dict of the tables."""
        return {name: v for name, v in self.items() if isinstance(v, EmbeddingTable)}

    def _metadata(self) -> dict[str, str]:
        return {_VERSION_KEY: str(self.version)}


def _check_shard(shard: int, shards: int) -> None:
    if not 0 <= operator.index(shard) < operator.index(shards) < 2**31:
        raise InvalidArgumentError(f"there is no shard {shard} of {shards}; they count from 0")


def restore(
    src: AnySource,
    shard: int = 0,
    shards: int = 1,
    *,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Loads what server `shard` of `shards` holds, however many servers wrote the checkpoint.

    That is its dense tensors, and every table with its rows; by default, the whole model. `src` may
    be of any format: a pair of tensors NAME-keys and NAME-values is the table NAME.
    """
    _check_shard(shard, shards)
    call = new_call(threads, progress)
    source = as_source(src, call, open_options(verify, filesystem=filesystem))
    source = native.restore(call, source, shard, shards)
    metadata = dict(sources.properties(source))
    model = Model()
    version = metadata.get(_VERSION_KEY, "")
    model.version = int(version) if version.isdecimal() and len(version) < 20 else 0
    for name, is_table in native.kinds(source).items():
        if is_table:
            handle = tables.load_table(call, source, name)
            initializer = metadata.get(INITIALIZER_KEY + name)
            model[name] = object.__new__(EmbeddingTable)._adopt(handle, initializer)
        else:
            model[name] = reading.read_box(call, source, name, None)
    return model


def shard_of(name_or_id: str | int, shards: int) -> int:
    """The server that holds the dense tensor of this name, or the table rows of this id."""
    _check_shard(0, shards)
    if isinstance(name_or_id, str):
        return native.shard_of_name(new_call(), name_or_id, shards)
    return operator.index(name_or_id) % shards


class TensorMessage(NamedTuple):
    """A decoded Tensor message."""

    name: str
    values: Array
    indices: Array | None
    """The id of each row, if it holds rows of a table."""


def encode_tensor(name: str, values: Any, indices: Any = None) -> bytes:
    """The Tensor message of an array of rank 1 or more, with an id for each row or with none."""
    array, _, ids = adapt(name, values)
    array = np.require(array, array.dtype.newbyteorder("<"), "C")
    if indices is not None or ids is None:
        ids = int64_array(() if indices is None else indices, "indices")
    if ids.ndim != 1:
        raise InvalidArgumentError(f"tensor {name!r}: the indices have shape {ids.shape}")
    return native.encode_tensor(new_call(), name, array, array.nbytes, ids)


def decode_tensor(message: bytes | bytearray | memoryview) -> TensorMessage:
    """Checks a Tensor message, and returns a copy of what it holds."""
    return TensorMessage(*native.decode_tensor(message))
