"""The rows of an embedding table as `load` gives them: an array that remembers their ids."""

import copy
from typing import Any

import numpy as np

from ._dtypes import Array


class TableRows(np.ndarray[Any, np.dtype[Any]]):
    """An array whose `ids` go with it through `save`, copies and pickles.

    Whatever else is made from it may have other rows, so has no ids.
    """

    ids: Array | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array is self:  # changed in place
            return self
        plain = array.view(np.ndarray)
        return plain if plain.ndim else plain[()]

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return with_ids(super().astype(*arguments, **options), self.ids)

    def copy(self, order: Any = "C") -> Any:
        return with_ids(super().copy(order), copy.copy(self.ids))

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return with_ids, (self.view(np.ndarray), self.ids)


def with_ids(rows: Array, ids: Array | None) -> TableRows:
    table = rows.view(TableRows)
    table.ids = ids
    return table
