"""Adding up the reports of federated clients."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ._checkpoint import AnySource, as_source, listed
from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._native import federated, reading, writing
from ._options import (
    FileSystem,
    Names,
    NativeWriteOptions,
    OpenOptions,
    Path,
    Patterns,
    Progress,
    WriteOptions,
    name_list,
    new_call,
    open_options,
    pattern_list,
    positive,
    selection,
    write_options,
)

if TYPE_CHECKING:
    from ._native import Call, Source


class Counts(NamedTuple):
    """What became of some reports."""

    counted: int
    """The clients that were added, with those of merged states."""
    skipped: int
    """The bad reports. Why each was bad is logged."""


def _as_report(report: AnySource, call: Call) -> str | bytes | Source:
    """Paths and contents are left for the library to open, so that a bad one can be skipped."""
    if isinstance(report, str | os.PathLike):
        return os.fsdecode(report)
    if isinstance(report, bytes | bytearray | memoryview):
        return bytes(report)
    return as_source(report, call)


class Aggregator:
    """Sums and averages the tensors of reports, one client at a time. Threads may share one.

    The first report fixes the names, dtypes and shapes. Each of its tensors must be matched by one
    of the first four arguments, or left out. With none of those, it follows the first state that
    it merges.

    Args:
        sum: A pattern, or several, for the tensors to add up.
        mean: The same, for the float tensors to average.
        weight: The name of a positive number that weighs each report in the means.
        group_by: The names of key vectors. Summed vectors are then added by key, in 64 bits.
        include: Use only the tensors whose names match.
        exclude: Leave out those that match.
        like: An example report, whose names, dtypes and shapes every client must then have.
        wide: Give all results in 64 bits.
        min_clients: How many clients a result needs.
        max_report_size: The bytes that a report's tensors may take, or text such as "50MB".
            By default 2 GiB.
        max_groups: How many groups there may be. By default 10 million.
        threads: The most threads that one call uses.
    """

    def __init__(
        self,
        sum: Patterns = None,
        mean: Patterns = None,
        weight: str | None = None,
        group_by: Names = None,
        *,
        include: Patterns = None,
        exclude: Patterns = None,
        like: AnySource | None = None,
        wide: bool = False,
        min_clients: int = 1,
        max_report_size: int | str | None = None,
        max_groups: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._threads = threads
        self._options = (
            pattern_list(sum),
            pattern_list(mean),
            weight,
            name_list(group_by),
            selection(include, exclude),
            wide,
            positive("min_clients", min_clients, 2**63),
            "" if max_report_size is None else str(max_report_size),
            positive("max_groups", max_groups, 2**63),
        )
        call = new_call(threads)
        self._handle = federated.new_aggregator(call, *self._options)
        if like is not None:
            federated.expect(call, self._handle, as_source(like, call))

    @classmethod
    def load(cls, state: AnySource, *, filesystem: FileSystem = None, **options: Any) -> Self:
        """Resumes from what `save` wrote. Exclusions and limits are not saved; give them again."""
        aggregator = cls(**options)
        aggregator.merge(state, filesystem=filesystem)
        return aggregator

    @property
    def clients(self) -> int:
        """How many have been counted."""
        return federated.clients(self._handle)

    def add(self, report: AnySource, *, filesystem: FileSystem = None) -> None:
        """Counts one client, given its report as bytes, a path or arrays by name.

        A bad report raises a `tfckpt.Error` that names the tensor and the cause, and changes
        nothing.
        """
        call = new_call(self._threads)
        source = as_source(report, call, open_options(filesystem=filesystem))
        federated.add(call, self._handle, source)

    def add_all(
        self,
        reports: AnySource | Iterable[AnySource],
        *,
        skip_bad: bool = False,
        verify: bool = True,
        filesystem: FileSystem = None,
        progress: Progress | None = None,
    ) -> Counts:
        """Adds reports, folders of them and paths of saved states, in order but on all cores.

        Unless `skip_bad`, it raises at the first bad one, with those before it added.
        """
        options = open_options(verify, filesystem=filesystem)
        return self._add_all(reports, skip_bad, options, progress, None)

    def _add_all(
        self,
        reports: Any,
        skip_bad: bool,
        options: OpenOptions,
        progress: Progress | None,
        target: tuple[Path, bool, NativeWriteOptions] | None,
    ) -> Counts:
        call, before = new_call(self._threads, progress), self.clients
        items = tuple(_as_report(report, call) for report in listed(reports))
        try:
            return Counts(*federated.add_all(call, self._handle, items, skip_bad, options, target))
        except Exception as error:
            error.add_note(f"counted before that: {self.clients - before}")
            raise

    def merge(self, other: Aggregator | AnySource, *, filesystem: FileSystem = None) -> None:
        """Adds the clients of another aggregator, which stays as it is, or of a saved state."""
        if other is self:
            raise InvalidArgumentError(
                "merging an aggregator with itself would count clients twice"
            )
        call = new_call(self._threads)
        if isinstance(other, Aggregator):
            state = federated.contents(call, other._handle, True)
        else:
            state = as_source(other, call, open_options(filesystem=filesystem))
        federated.merge(call, self._handle, state)

    def result(self) -> dict[str, Array]:
        """The sums, means and groups so far. More reports can be added afterwards."""
        return self._load(partial=False)

    def state(self) -> dict[str, Array]:
        """All that was added, unrounded: the arrays that `save` writes, and `merge` takes."""
        return self._load(partial=True)

    def _load(self, partial: bool) -> dict[str, Array]:
        call = new_call(self._threads)
        return reading.load(call, federated.contents(call, self._handle, partial), False)

    def write(self, dst: Path, **options: Any) -> None:
        """Writes the result, with the options of `tfckpt.save`."""
        self._write(dst, options, partial=False)

    def save(self, dst: Path, **options: Any) -> None:
        """Writes the state, for `load` or `merge`, with the options of `tfckpt.save`."""
        self._write(dst, options, partial=True)

    def _write(self, dst: Path, options: Mapping[str, Any], partial: bool) -> None:
        call, native = new_call(self._threads), write_options(options)
        writing.write_path(call, federated.contents(call, self._handle, partial), dst, native)

    def dumps(self, format: str = "tf-v1") -> bytes:
        """The result as bytes, with its tensors in the reports' order."""
        call, native = new_call(self._threads), write_options({"format": format})
        return writing.write_memory(call, federated.contents(call, self._handle, False), native)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._threads, self._options, self.state()

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        self._threads, self._options, state = saved
        self._handle = federated.new_aggregator(new_call(), *self._options)
        self.merge(state)

    def __repr__(self) -> str:
        return f"<tfckpt.Aggregator clients={self.clients}>"


def aggregate(
    reports: AnySource | Iterable[AnySource],
    dst: Path,
    *,
    skip_bad: bool = False,
    partial: bool = False,
    verify: bool = True,
    filesystem: FileSystem = None,
    progress: Progress | None = None,
    **options: Any,
) -> Counts:
    """Aggregates reports, as `Aggregator.add_all` takes them, and writes the result to `dst`.

    `dst` is never counted, even if it lies among them. With `partial`, it gets the state instead.
    `options` are those of `Aggregator` and of `tfckpt.save`.
    """
    write = {key: options.pop(key) for key in WriteOptions.__optional_keys__ & options.keys()}
    target = dst, partial, write_options(write)
    opening = open_options(verify, filesystem=filesystem)
    return Aggregator(**options)._add_all(reports, skip_bad, opening, progress, target)


def describe(
    src: AnySource,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, str]:
    """Each tensor's dtype, shape and first 100 values, as Federated Compute's DescribeTensor."""
    call = new_call(threads, progress)
    source = as_source(src, call, open_options(verify, filesystem=filesystem), include, exclude)
    return dict(federated.describe(call, source))
