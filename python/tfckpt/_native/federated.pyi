from .._options import NativeWriteOptions, OpenOptions, Path, Selection
from . import Call, Handle, Source

def new_aggregator(
    call: Call,
    sum: list[str],
    mean: list[str],
    weight: str | None,
    group_by: list[str],
    selection: Selection,
    wide: bool,
    min_clients: int,
    max_report_size: str,
    max_groups: int,
    /,
) -> Handle: ...
def expect(call: Call, aggregator: Handle, example: Source, /) -> None: ...
def add(call: Call, aggregator: Handle, report: Source, /) -> None: ...
def merge(call: Call, aggregator: Handle, state: Source, /) -> None: ...
def add_all(
    call: Call,
    aggregator: Handle,
    reports: tuple[str | bytes | Source, ...],
    skip_bad: bool,
    options: OpenOptions,
    target: tuple[Path, bool, NativeWriteOptions] | None,
    /,
) -> tuple[int, int]: ...
def clients(aggregator: Handle, /) -> int: ...
def contents(call: Call, aggregator: Handle, partial: bool, /) -> Source: ...
def describe(call: Call, source: Source, /) -> list[tuple[str, str]]: ...
