"""Rows by id, in memory."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._arrays import int64_array, to_numpy
from ._dtypes import Array, as_dtype, numpy_dtype, spell_dtype
from ._errors import InvalidArgumentError, NoSuchKeyError
from ._native import tables

if TYPE_CHECKING:
    from ._native import Handle

INITIALIZER_KEY = "elasticdl.initializer/"


class EmbeddingTable:
    """Rows of `dim` numbers, found by int64 id. `save` takes one wherever it takes an array.

    `table[ids]` looks rows up, and `table[ids] = rows` sets them. Many threads may use one table.

    Attributes:
        dim: The width of a row.
        dtype: TensorFlow's name for the dtype of the rows.
        initializer: The name of what ElasticDL would fill a new row with. It is kept, never run.
    """

    def __init__(self, dim: int, dtype: Any = "float32", initializer: str | None = None) -> None:
        self._adopt(tables.new_table(spell_dtype(dtype), dim), initializer)

    def _adopt(self, handle: Handle, initializer: str | None) -> Self:
        self._handle = handle
        self.dtype, _, self.dim = tables.overview(handle)
        self.initializer = initializer
        # The extension trusts arrays to have this size, whatever becomes of the attributes.
        self._width, self._row_dtype = self.dim, self.dtype
        return self

    @property
    def ids(self) -> Array:
        """All ids, in the order added. It is read-only, and later changes do not show in it."""
        return self._ids_and_rows()[0]

    @property
    def values(self) -> Array:
        """All rows, in the same order and on the same terms as `ids`."""
        return self._ids_and_rows()[1]

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and their width."""
        return tables.overview(self._handle)[1:]

    def lookup(self, ids: Any, default: Any = None) -> Array:
        """The row of each id. An absent one is a KeyError, unless `default` gives a row or a value.

        The default is not stored.
        """
        wanted = int64_array(ids, "ids")
        rows = np.empty((*wanted.shape, self._width), numpy_dtype(self._row_dtype))
        absent = None if default is None else self._as_rows(default, ())
        tables.lookup(self._handle, wanted, absent, rows)
        return rows

    def set(self, ids: Any, rows: Any) -> None:
        """Assigns a row to each id, adding those that are new. The last row of an id wins."""
        wanted = int64_array(ids, "ids")
        tables.assign(self._handle, wanted, self._as_rows(rows, wanted.shape))

    def _as_rows(self, values: Any, leading: tuple[int, ...]) -> Array:
        """One value fills all rows; any other array must have exactly their shape."""
        array, shape = to_numpy(values), (*leading, self._width)
        if array.ndim and array.shape != shape and (array.size or 0 not in shape):
            raise InvalidArgumentError(f"expected rows of shape {shape}, not {array.shape}")
        rows = as_dtype(array, self._row_dtype)
        return np.require(rows if array.ndim else np.broadcast_to(rows, shape), None, ["C", "A"])

    def __getitem__(self, ids: Any) -> Array:
        return self.lookup(ids)

    def __setitem__(self, ids: Any, rows: Any) -> None:
        self.set(ids, rows)

    def __contains__(self, id: Any) -> bool:
        try:
            self.lookup(operator.index(id))
        except (NoSuchKeyError, TypeError, IndexError):
            return False
        return True

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[int]:
        return map(int, self.ids)

    def __repr__(self) -> str:
        return f"<tfckpt.EmbeddingTable {self.dtype} {self.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dim, self.dtype, self.initializer), self._ids_and_rows()

    def __setstate__(self, ids_and_rows: tuple[Array, Array]) -> None:
        self.set(*ids_and_rows)

    def _ids_and_rows(self) -> tuple[Array, Array]:
        return tables.snapshot(self._handle)

    def _metadata(self, name: str) -> dict[str, str]:
        return {} if self.initializer is None else {INITIALIZER_KEY + name: self.initializer}
