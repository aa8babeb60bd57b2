from typing import TypeAlias

from .._dtypes import Array
from .._options import Selection
from . import Call, Source

Report: TypeAlias = tuple[
    tuple[bytes | None, str, int, int, int, str | None, int],
    list[tuple[str, str | None, int, int, int, int, int, float]],
]

def freeze(call: Call, options: tuple[object, ...], /) -> Report: ...
def sparsify_gather(
    call: Call,
    options: tuple[object, ...],
    inputs: list[str],
    group_init_node: str | None,
    threshold: float,
    max_density: float,
    range_check: bool,
    weights: Selection,
    /,
) -> Report: ...
def read_variable(call: Call, source: Source, node: str, spec: str | None, /) -> Array: ...
