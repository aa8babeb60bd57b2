"""Rewriting TF1 graphs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, TypedDict, Unpack

from ._checkpoint import AnySource, as_source
from ._errors import InvalidArgumentError
from ._native import graph as native
from ._options import (
    FileSystem,
    Names,
    Path,
    Patterns,
    Progress,
    check_keywords,
    name_list,
    new_call,
    open_options,
    selection,
)

if TYPE_CHECKING:
    from ._dtypes import Array
    from ._native import Call


class Message(Protocol):
    """A GraphDef, a MetaGraphDef or a SavedModel of TensorFlow's."""

    def SerializeToString(self) -> bytes: ...


Graph: TypeAlias = Path | bytes | bytearray | memoryview | Message


class RewriteOptions(TypedDict, total=False):
    """The keywords of both `freeze` and `sparsify_gather`."""

    outputs: Names
    input_checkpoint: AnySource | None
    tags: Names
    overwrite: bool
    dry_run: bool
    clear_devices: bool
    verify: bool
    filesystem: FileSystem
    threads: int | None
    progress: Progress | None


class Weight(NamedTuple):
    """What `sparsify_gather` did with one Const, variable, or part of a variable."""

    name: str
    skipped: str | None
    """Why it stays dense, which leaves the rest zero; None if it is now a table."""
    rows: int
    rows_kept: int
    bytes_before: int
    bytes_after: int
    values_dropped: int
    """How many were not zero, and now are."""
    largest_dropped: float


@dataclass(frozen=True)
class Rewrite:
    """The result of `freeze` or `sparsify_gather`.

    Attributes:
        graph: The new graph file, if there was no `dst` and it was no dry run.
        kind: "GraphDef", "MetaGraphDef" or "SavedModel".
        size: Of the new graph file, in bytes.
        init_node: What to run before the outputs, to fill their tables; None if there is nothing.
        weights: Each weight that is gathered from, in the graph's order.
    """

    graph: bytes | None = field(repr=False)
    kind: str
    size: int
    nodes_before: int
    nodes_after: int
    init_node: str | None
    variables_frozen: int
    weights: list[Weight]

    def __bytes__(self) -> bytes:
        if self.graph is None:
            raise InvalidArgumentError("the graph was not kept: leave out dst and dry_run")
        return self.graph


def _rewrite_options(
    graph: Graph, dst: Path | None, options: RewriteOptions
) -> tuple[Call, tuple[object, ...]]:
    check_keywords(options, RewriteOptions.__optional_keys__)
    if isinstance(graph, (bytearray, memoryview)):
        graph = bytes(graph)
    elif hasattr(graph, "SerializeToString"):
        graph = graph.SerializeToString()
    call = new_call(options.get("threads"), options.get("progress"))
    opening = open_options(options.get("verify", True), filesystem=options.get("filesystem"))
    checkpoint = options.get("input_checkpoint")
    return call, (
        graph,
        dst,
        None if checkpoint is None else as_source(checkpoint, call, opening),
        name_list(options.get("outputs")),
        name_list(options.get("tags")),
        options.get("overwrite", False),
        options.get("dry_run", False),
        options.get("clear_devices", False),
        opening,
    )


def _result(report: native.Report) -> Rewrite:
    return Rewrite(*report[0], weights=list(map(Weight._make, report[1])))


def freeze(graph: Graph, dst: Path | None = None, **options: Unpack[RewriteOptions]) -> Rewrite:
    """Makes a GraphDef of what the outputs need, with each variable made a Const.

    Args:
        graph: A GraphDef, a MetaGraphDef or a TF1 SavedModel: its path, its bytes (binary or text)
            or the message itself. A checkpoint or a training folder means its .meta file.
        dst: Where to write. Without it, the new graph is the result's `graph`.
        **options: `outputs` names nodes, as a list or as "a,b"; a graph with signatures needs none.
            `input_checkpoint` is anything that `open` takes, and by default a SavedModel's own
            variables or the checkpoint beside a .meta file. `tags` chooses among the meta graphs of
            a SavedModel. `clear_devices` lets TensorFlow place every node.
    """
    return _result(native.freeze(*_rewrite_options(graph, dst, options)))


def sparsify_gather(
    graph: Graph,
    dst: Path | None = None,
    *,
    inputs: Names = None,
    group_init_node: str | None = None,
    threshold: float = 1e-5,
    max_density: float = 1,
    range_check: bool = True,
    include: Patterns = None,
    exclude: Patterns = None,
    **options: Unpack[RewriteOptions],
) -> Rewrite:
    """Turns each weight that the outputs only gather from into a table of its nonzero rows.

    Args:
        graph: As for `freeze`. The new graph is of the same kind.
        dst: A file, or for a SavedModel a folder. Without it, see the result's `graph`.
        inputs: The nodes that will be fed, beside those of any signatures.
        group_init_node: The NoOp that fills the tables; by default "group_deps".
        threshold: A row goes if each magnitude in it is below this; with 0, only if all its bytes
            are zero.
        max_density: A weight stays dense if more than this share of its rows would be kept.
        range_check: Whether an id that is out of range is an error, as it was, or gives zeros.
        include: Only the weights whose names match.
        exclude: Not those.
        **options: As for `freeze`.
    """
    if max_density == 0:
        raise InvalidArgumentError("max_density must be above 0")
    call, rewrite = _rewrite_options(graph, dst, options)
    how = (name_list(inputs), group_init_node, threshold, max_density, range_check)
    return _result(native.sparsify_gather(call, rewrite, *how, selection(include, exclude)))


def read_variable(
    checkpoint: AnySource,
    name: str,
    spec: str | None = "",
    *,
    verify: bool = True,
    filesystem: FileSystem = None,
) -> Array:
    """Reads a graph's variable by the name of its node, where "w/part_0" is a part of "w".

    `spec` is the saver's shape-and-slice spec, such as "4 1 0,2:0,1", or empty for a whole tensor.
    """
    call = new_call()
    options = open_options(verify, filesystem=filesystem, only_for=None if spec else name)
    source = as_source(checkpoint, call, options)
    return native.read_variable(call, source, name, spec)
