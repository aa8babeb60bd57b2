"""NumPy's basic indexing, as boxes to read."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ._dtypes import Array, numpy_dtype
from ._errors import InvalidArgumentError, OutOfRangeError
from ._native import reading

if TYPE_CHECKING:
    from ._checkpoint import Tensor
    from ._native import Call, Source

# A step that skips fewer bytes than this is cheaper to read through than to jump.
_MIN_JUMP = 4096
# The most bytes read at a time where only some of them are kept.
_MAX_SURPLUS = 16 << 20


def _position(index: Any, axis: int, size: int) -> int:
    try:
        position = None if isinstance(index, bool | np.bool_) else operator.index(index)
    except TypeError:
        position = None
    if position is None:
        raise OutOfRangeError(
            "a tensor is indexed by integers, slices, None and '...'; for a list, use rows()"
        )
    if not -size <= position < size:
        raise OutOfRangeError(f"index {position} is out of bounds for axis {axis} with size {size}")
    return position % size


def parse_index(key: Any, shape: tuple[int, ...]) -> tuple[list[range], tuple[Any, ...]]:
    """The positions wanted on each axis, ascending, and the index that arranges them as asked."""
    parts = key if isinstance(key, tuple) else (key,)
    ellipses = sum(part is ... for part in parts)
    spare = len(shape) - sum(part is not None for part in parts) + ellipses
    if ellipses > 1:
        raise OutOfRangeError("an index can only have a single ellipsis ('...')")
    if spare < 0:
        raise OutOfRangeError(f"too many indices for a tensor of shape {shape}")
    ranges: list[range] = []
    arrange: list[Any] = []
    for part in parts:
        axis = len(ranges)
        if part is None or part is ...:
            ranges += map(range, shape[axis : axis + spare] if part else ())
            arrange.append(part)
        elif isinstance(part, slice):
            try:
                wanted = range(shape[axis])[part]
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(str(error)) from None
            direction = slice(None, None, -1 if wanted.step < 0 else 1)
            ranges.append(wanted[direction] if wanted else range(0))
            arrange.append(direction)
        else:
            position = _position(part, axis, shape[axis])
            ranges.append(range(position, position + 1))
            arrange.append(0)
    return ranges + [range(size) for size in shape[len(ranges) :]], tuple(arrange)


def _span(positions: range) -> int:
    return positions[-1] - positions[0] + 1


def _jumped_axes(tensor: Tensor, ranges: list[range], itemsize: int) -> int:
    """How many leading axes to visit a position at a time, so that no long gap is read."""
    stride = itemsize
    for axis in reversed(range(len(ranges))):
        if len(ranges[axis]) > 1 and (ranges[axis].step - 1) * stride >= _MIN_JUMP:
            return axis + 1
        stride *= tensor.shape[axis]
    return 0


def _read_steps(
    call: Call, source: Source, tensor: Tensor, ranges: list[range], out: Array
) -> None:
    jumped = _jumped_axes(tensor, ranges, out.itemsize)
    counts, spans = out.shape[:jumped], tuple(map(_span, ranges[jumped:]))
    if math.prod(counts) * (math.prod(spans) * out.itemsize + 256) > _MAX_SURPLUS:
        axis = next(axis for axis, size in enumerate(out.shape) if size > 1)
        middle = out.shape[axis] // 2
        for half in slice(middle), slice(middle, None):
            part = [*ranges[:axis], ranges[axis][half], *ranges[axis + 1 :]]
            _read_steps(call, source, tensor, part, out[(slice(None),) * axis + (half,)])
        return

    boxes = np.empty((*counts, len(ranges), 2), np.int64)
    boxes[..., 0] = [positions.start for positions in ranges]
    boxes[..., 1] = (1,) * jumped + spans
    for axis, steps in enumerate(np.indices(counts, sparse=True)):
        boxes[..., axis, 0] += steps * min(ranges[axis].step, tensor.shape[axis])
    read = reading.read_boxes(call, source, tensor.name, boxes, math.prod(counts), math.prod(spans))
    thinned = [slice(None, None, positions.step) for positions in ranges[jumped:]]
    out[...] = read.reshape(counts + spans)[(..., *thinned)]


def read_index(call: Call, source: Source, tensor: Tensor, key: Any) -> Any:
    """`array[key]`, where `array` is all of the tensor."""
    ranges, arrange = parse_index(key, tensor.shape)
    if not all(ranges) or all(len(positions) == _span(positions) for positions in ranges):
        box = [(positions.start, len(positions)) for positions in ranges]
        array = reading.read_box(call, source, tensor.name, box)
    else:
        array = np.empty([len(positions) for positions in ranges], numpy_dtype(tensor.dtype))
        _read_steps(call, source, tensor, ranges, array)
    result = array[arrange]
    return (
        result.copy()
        if isinstance(result, np.ndarray) and not result.flags.c_contiguous
        else result
    )


def slice_text(part: Any) -> str:
    """A slice that the caller gave as text, or as Python's slices, as text."""
    if isinstance(part, str):
        return part

    def spell(index: Any) -> str:
        if index is ...:
            return "..."
        if not isinstance(index, slice):
            return str(operator.index(index))
        if index.step not in (None, 1):
            raise InvalidArgumentError("a stored slice cannot have a step")
        return ":".join("" if end is None else spell(end) for end in (index.start, index.stop))

    return f"[{', '.join(map(spell, part if isinstance(part, tuple) else (part,)))}]"
