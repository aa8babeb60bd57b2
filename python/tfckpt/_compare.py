"""Statistics, differences and averages."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._checkpoint import AnySource, as_source
from ._convert import Change, Output, open_inputs
from ._errors import InvalidArgumentError
from ._native import comparing
from ._options import (
    FileSystem,
    Path,
    Patterns,
    Progress,
    new_call,
    open_options,
    positive,
    selection,
)

Index: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Histogram:
    """Bin i counts the finite values from `start + i * width` up to the next bin."""

    start: float
    width: float
    counts: tuple[int, ...]

    @property
    def edges(self) -> list[float]:
        """The edges of the bins, as `numpy.histogram` gives them."""
        return [self.start + i * self.width for i in range(len(self.counts) + 1)]


@dataclass(frozen=True)
class Stats:
    """One tensor. Complex numbers count as their magnitudes, and strings as their lengths.

    `min`, `max`, `mean`, `std` and `histogram` are of the finite values; None if there are none.
    """

    dtype: str
    shape: tuple[int, ...]
    count: int
    zeros: int
    nan: int
    inf: int
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    histogram: Histogram | None = None


@dataclass(frozen=True)
class Difference:
    """A tensor that both checkpoints have, and that is not the same in both.

    Attributes:
        reason: The first that applies of "shape", "dtype", "keys", "slices", "unreadable" and
            "values". Values are compared wherever they can be, even across dtypes.
        max_abs: The largest |a - b| between finite numbers; None if there is no such difference.
        max_rel: The largest |a - b| / |b|, likewise, where b is not zero.
        new_nan: How many NaN B has where A has none. `gone_nan` is the reverse.
    """

    name: str
    reason: str
    dtype_a: str
    dtype_b: str
    shape_a: tuple[int, ...]
    shape_b: tuple[int, ...]
    compared: int
    differing: int
    first_at: Index | None
    max_abs: float | None
    max_abs_at: Index | None
    max_rel: float | None
    max_rel_at: Index | None
    new_nan: int
    gone_nan: int
    new_inf: int
    gone_inf: int
    keys_only_in_a: int
    keys_only_in_b: int


@dataclass(frozen=True)
class Comparison:
    """The result of `diff`. Like a list of differences, it is true if there are any.

    Attributes:
        equal: How many tensors have the same values.
        close: How many more agree thanks to the tolerances.
    """

    only_in_a: list[str]
    only_in_b: list[str]
    different: list[Difference]
    equal: int
    close: int

    @property
    def same(self) -> bool:
        """Whether nothing differs."""
        return not (self.only_in_a or self.only_in_b or self.different)

    def __bool__(self) -> bool:
        return not self.same


def stats(
    src: AnySource,
    *,
    html: Path | None = None,
    overwrite: bool = False,
    include: Patterns = None,
    exclude: Patterns = None,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Stats]:
    """The statistics of each tensor, by name. With `html`, also writes them there as a page."""
    call = new_call(threads, progress)
    source = as_source(src, call, open_options(verify, filesystem=filesystem), include, exclude)
    return {
        name: Stats(*counts, *figures[:4], Histogram(*figures[4:])) if figures else Stats(*counts)
        for name, counts, figures in comparing.stats(call, source, html, overwrite)
    }


def diff(
    a: AnySource,
    b: AnySource,
    *,
    rtol: float = 0,
    atol: float = 0,
    include: Patterns = None,
    exclude: Patterns = None,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Compares names, shapes, dtypes and every value. The rows of tables are matched by key.

    Numbers agree if `|a - b| <= atol + rtol * |b|`, and NaN agrees with NaN.
    """
    call = new_call(threads, progress)
    opening = open_options(verify, filesystem=filesystem)
    first, second = as_source(a, call, opening), as_source(b, call, opening)
    only_in_a, only_in_b, different, equal, close = comparing.diff(
        call, first, second, rtol, atol, selection(include, exclude)
    )
    return Comparison(only_in_a, only_in_b, [Difference(*one) for one in different], equal, close)


def average(
    srcs: Iterable[AnySource] | Path,
    dst: Path,
    *,
    last: int | None = None,
    weights: Iterable[float] | None = None,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Change] | None:
    """Writes the mean of checkpoints, or with `last`, of the newest in a training folder.

    Floats are summed in float64 and rounded once to their own dtype; other tensors come from the
    last input. Several files of one checkpoint, as a glob gives, are one input. It takes the
    keywords of `convert`, whose edits apply to the mean.
    """
    call = new_call(threads, progress)
    output = Output(call, dst, options)
    opening = open_options(verify, salvage=output.salvage, filesystem=filesystem)
    if isinstance(srcs, (str, os.PathLike)):
        if last is None:
            raise InvalidArgumentError("give a list of checkpoints, or a folder and last=N")
        srcs = comparing.last_checkpoints(call, srcs, positive("last", last), opening)
    elif last is not None:
        raise InvalidArgumentError("last= takes one training folder")
    given = () if weights is None else tuple(weights)
    if weights is not None and not given:
        raise InvalidArgumentError("weights is empty; None weighs all alike")
    inputs = open_inputs(srcs, call, opening, comparing.open_for_average)
    return output.write(comparing.mean(call, inputs, given))
