from typing import Any, TypeAlias

from .._options import OpenOptions, Path, Selection
from . import Call, Source

_Counts: TypeAlias = tuple[str, tuple[int, ...], int, int, int, int]
_Figures: TypeAlias = tuple[float, float, float, float, float, float, tuple[int, ...]]

def stats(
    call: Call, source: Source, html: Path | None, overwrite: bool, /
) -> list[tuple[str, _Counts, _Figures | None]]: ...
def diff(
    call: Call, a: Source, b: Source, rtol: float, atol: float, selection: Selection, /
) -> tuple[list[str], list[str], list[tuple[Any, ...]], int, int]: ...
def mean(call: Call, sources: tuple[Source, ...], weights: tuple[float, ...], /) -> Source: ...
def last_checkpoints(
    call: Call, folder: Path, count: int, options: OpenOptions, /
) -> list[str]: ...
def open_for_average(call: Call, paths: list[bytes], options: OpenOptions, /) -> list[Source]: ...
