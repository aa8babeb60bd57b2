"""Writing checkpoints from other checkpoints, with edits."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from ._checkpoint import AnySource, as_source, listed
from ._edits import FORMS, arguments
from ._errors import InvalidArgumentError
from ._native import editing, sources, writing
from ._options import FileSystem, OpenOptions, Path, Progress, new_call, open_options, write_options

if TYPE_CHECKING:
    from ._native import Call, Source


class Change(NamedTuple):
    """What a conversion does with one tensor."""

    name: str
    new_name: str | None
    """None if it is dropped."""
    how: str
    """Such as "cast, renamed", or why it is dropped; empty if it is only copied."""


class Output:
    """A target, with the write options and edits among a function's keywords."""

    def __init__(self, call: Call, dst: Path, keywords: Mapping[str, Any]) -> None:
        self._call, self._dst, self._edits = call, dst, editing.new_edits()
        self.options = write_options({k: v for k, v in keywords.items() if k not in FORMS})
        self.edited = False
        for keyword, value in keywords.items():
            for argument in arguments(keyword, value) if keyword in FORMS else ():
                editing.add(call, self._edits, keyword.replace("_", "-"), argument)
                self.edited = True
        self.salvage = editing.salvage(self._edits)  # for open_options

    def write(self, source: Source) -> list[Change] | None:
        """Edits and writes a source. A dry run returns the plan."""
        view, plan = editing.apply(self._call, source, self._edits, self._dst, self.options)
        writing.write_path(self._call, view, self._dst, self.options)
        return None if plan is None else list(map(Change._make, plan))


def open_inputs(
    srcs: Iterable[AnySource],
    call: Call,
    options: OpenOptions,
    open_paths: Callable[[Call, list[bytes], OpenOptions], list[Source]],
) -> tuple[Source, ...]:
    """Paths are opened together, since several may be one checkpoint, and one may be several."""
    inputs: list[Source] = []
    for are_paths, group in groupby(listed(srcs), lambda src: isinstance(src, str | os.PathLike)):
        if are_paths:
            inputs += open_paths(call, list(map(os.fsencode, group)), options)
        else:
            inputs += (as_source(src, call, options) for src in group)
    return tuple(inputs)


def convert(
    src: AnySource,
    dst: Path,
    *,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Change] | None:
    """Streams a checkpoint to `dst`, in any format and with any edits.

    It takes the keywords of `save` but `metadata`, and each edit of the command, with `_` for `-`.
    An edit takes the command's text, a list of those, or a mapping (or list of pairs) from patterns
    to values:

        include="^encoder/", exclude=["a", "b"], drop_optimizer=True, rename={"^model/": ""},
        cast="bfloat16", cast={"kernel": np.float16}, transpose={"conv": (3, 2, 0, 1)},
        resize={"embedding": (0, 50_000)}, partition={"embedding": 4}, fill_from=path

    With `part=(i, n)`, it writes only the share of process i among n, counting from 0;
    `merge(dst, dst, move=True)` then joins the parts.

    Returns:
        With `dry_run=True`, what would become of each tensor; otherwise None.
    """
    call = new_call(threads, progress)
    output = Output(call, dst, options)
    opening = open_options(verify, salvage=output.salvage, filesystem=filesystem)
    return output.write(as_source(src, call, opening))


def merge(
    srcs: Iterable[AnySource],
    dst: Path,
    *,
    move: bool = False,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Change] | None:
    """Writes the union of the tensors and slices of several checkpoints, which may not overlap.

    It takes the keywords of `convert`. With `move=True` it takes no edits: it joins V2 checkpoints
    by giving their data files new names, with no copying, and removes the inputs. A path that was
    written in parts, or a folder of parts, stands for them all.
    """
    call = new_call(threads, progress)
    output = Output(call, dst, options)
    if move and output.edited:
        raise InvalidArgumentError("move=True keeps the data files as they are, so takes no edits")
    opening = open_options(verify, salvage=output.salvage, filesystem=filesystem)
    inputs = open_inputs(srcs, call, opening, sources.open_for_merge)
    if not move:
        return output.write(sources.unite(call, inputs))
    writing.merge_move(call, inputs, dst, output.options)
    return None
