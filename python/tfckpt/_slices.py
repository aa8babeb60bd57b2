"""Keeping track of the slices of one tensor."""

from collections.abc import Sequence
from typing import Any

from ._arrays import adapt
from ._dtypes import Array, as_dtype, numpy_dtype, spell_dtype
from ._errors import WrongTypeError
from ._indexing import slice_text
from ._native import slices
from ._options import new_call


class SliceSet:
    """The slices of one tensor, none overlapping, like TensorFlow's TensorSliceSet.

    A slice is TensorFlow's "0,2:-", NumPy's "[0:2, :]", or `np.s_[0:2, :]`. Adding or finding one
    among n takes time that grows with log n.

    Attributes:
        shape: The shape of the whole tensor.
        dtype: TensorFlow's name for its dtype.
    """

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.dtype = slices.describe_dtype(spell_dtype(dtype))[0]
        self._handle = slices.new_set(new_call(), shape, self.dtype)
        self.shape = tuple(map(int, shape))

    def register(self, slice: Any, tag: str = "", data: Any = None) -> None:
        """Adds a slice, with a copy of its data if given. One that overlaps another is refused.

        The data has the slice's shape, or is flat. An array must have the set's dtype.
        """
        if data is None:
            slices.register_tag(self._handle, slice_text(slice), tag)
        else:
            values = self._values(data)
            slices.register_data(new_call(), self._handle, slice_text(slice), tag, values)

    def _values(self, data: Any) -> Array:
        array, dtype, _ = adapt("data", data)
        wanted = numpy_dtype(self.dtype)
        # Python's own numbers have no dtype, so they take the set's if that holds them.
        if hasattr(data, "dtype") and dtype != self.dtype and array.dtype != wanted:
            raise WrongTypeError(f"the set holds {self.dtype}, not {dtype}")
        return as_dtype(array, self.dtype).view(wanted)

    def query(self, slice: Any) -> Array:
        """The elements of a slice. Raises IncompleteError unless slices with data cover it."""
        return slices.query(new_call(), self._handle, slice_text(slice))

    def query_meta(self, slice: Any) -> list[tuple[str, str]]:
        """The (slice, tag) pairs that a slice needs, in the order registered.

        Raises IncompleteError unless they cover it.
        """
        return slices.query_meta(self._handle, slice_text(slice))

    def __repr__(self) -> str:
        return f"<tfckpt.SliceSet {self.dtype} {self.shape}>"


def v1_max_bytes_per_element(dtype: Any) -> int:
    """The most bytes that an element takes in a V1 record; 0 if the dtype has no such bound.

    TensorFlow judges by it whether a slice fits in 2 GiB.
    """
    return slices.v1_max_bytes_per_element(spell_dtype(dtype))
