"""The keywords that many functions share, in the forms that the extension takes."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from . import _native
from ._errors import InvalidArgumentError, WrongTypeError

if TYPE_CHECKING:
    from ._native import Call

Path: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[int, int], object]
FileSystem: TypeAlias = Any  # one of fsspec's, or None
Part: TypeAlias = tuple[int, int] | str | None
Pattern: TypeAlias = str | re.Pattern[str]
Patterns: TypeAlias = Pattern | Iterable[Pattern] | None
Names: TypeAlias = str | Iterable[str] | None

OpenOptions: TypeAlias = tuple[bool, bool, bool, bytes | None, FileSystem]
NativeWriteOptions: TypeAlias = tuple[
    str | None, bool, bool, bool, int, str | None, str | None, str | None
]
Selection: TypeAlias = tuple[list[str], list[str]]

_FLAG_LETTERS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


class WriteOptions(TypedDict, total=False):
    """The keywords of every function that writes a checkpoint."""

    format: str | None
    overwrite: bool
    dry_run: bool
    set_latest: bool
    shards: int | None
    max_shard_size: int | str | None
    layout: str | None
    part: Part


def positive(name: str, value: int | None, limit: int = 2**31) -> int:
    """A count; for None, the 0 that the library takes for "not given"."""
    if value is None:
        return 0
    if not hasattr(value, "__index__") or not 0 < value < limit:
        raise InvalidArgumentError(f"{name} must be a whole number, at least 1, not {value!r}")
    return operator.index(value)


def check_keywords(given: Mapping[str, Any], known: frozenset[str]) -> None:
    for unknown in given.keys() - known:
        raise WrongTypeError(f"unexpected keyword argument {unknown!r}")


def new_call(threads: int | None = None, progress: Progress | None = None) -> Call:
    """The state of one call into the library. Make one for each; threads cannot share it."""
    if progress is not None and not callable(progress):
        raise WrongTypeError(f"progress is a function of (done, total), not {progress!r}")
    return _native.new_call(positive("threads", threads) if threads else 0, progress)


def open_options(
    verify: bool = True,
    mmap: bool = False,
    salvage: bool = False,
    filesystem: FileSystem = None,
    only_for: str | None = None,
) -> OpenOptions:
    name = only_for.encode(errors="surrogateescape") if isinstance(only_for, str) else None
    return (verify, mmap, salvage, name, filesystem)


def part_text(part: Part) -> str | None:
    if isinstance(part, tuple | list):
        return "/".join(map(str, part))
    return None if part is None else str(part)


def write_options(options: Mapping[str, Any]) -> NativeWriteOptions:
    """Takes keywords of WriteOptions, and refuses any other."""
    check_keywords(options, WriteOptions.__optional_keys__)
    size = options.get("max_shard_size")
    return (
        options.get("format"),
        options.get("overwrite", False),
        options.get("dry_run", False),
        options.get("set_latest", False),
        positive("shards", options.get("shards")),
        None if size is None else str(size),
        options.get("layout"),
        part_text(options.get("part")),
    )


def name_list(names: Names) -> list[str]:
    """From a list, or from "a,b"."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names or ())


def pattern_text(pattern: Pattern) -> str:
    """A pattern as PCRE2 takes it, with the flags of a compiled one."""
    if isinstance(pattern, str):
        return pattern
    if not isinstance(pattern, re.Pattern):
        raise WrongTypeError(f"expected a pattern, not {pattern!r}")
    flags = "".join(letter for flag, letter in _FLAG_LETTERS.items() if pattern.flags & flag)
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern


def pattern_list(patterns: Patterns) -> list[str]:
    if patterns is None:
        return []
    if isinstance(patterns, str | bytes) or not isinstance(patterns, Iterable):
        return [pattern_text(patterns)]
    return [pattern_text(pattern) for pattern in patterns]


def selection(include: Patterns, exclude: Patterns) -> Selection:
    kept = pattern_list(include)
    if include is not None and not kept:
        raise InvalidArgumentError("include is empty, so it matches nothing; None keeps all")
    return kept, pattern_list(exclude)
