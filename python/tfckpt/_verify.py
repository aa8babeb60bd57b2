"""Checking a checkpoint for damage."""

from dataclasses import dataclass

from ._checkpoint import AnySource, as_source
from ._errors import CorruptError
from ._native import reading
from ._options import FileSystem, Part, Patterns, Progress, new_call, open_options, part_text


@dataclass(frozen=True)
class Damage:
    """One fault.

    Attributes:
        name: The tensor; None for damage to the catalogue itself.
        slice: The stored slice at fault, if it is one slice's.
        message: The file, the tensor and the cause.
    """

    name: str | None
    slice: str | None
    message: str


@dataclass(frozen=True)
class Verdict:
    """The result of `verify`. It is true if the checkpoint is sound.

    Attributes:
        damage: Every fault that was found.
        bytes: How much was read.
        checksummed: False if there were no checksums to check, so values could have changed.
    """

    damage: list[Damage]
    bytes: int
    checksummed: bool

    @property
    def ok(self) -> bool:
        """Whether no damage was found."""
        return not self.damage

    def __bool__(self) -> bool:
        return self.ok


def verify(
    src: AnySource,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    part: Part = None,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Verdict:
    """Checks every checksum, size, overlap and hole. Damage is a result, not an exception.

    That goes for a file that is too damaged to open, or is no checkpoint, too.
    With `part=(i, n)`, it checks only the share of process i among n, counting from 0.
    """
    call = new_call(threads, progress)
    opening = open_options(salvage=True, filesystem=filesystem)
    try:
        source = as_source(src, call, opening, include, exclude)
    except CorruptError as error:
        return Verdict([Damage(None, None, str(error))], 0, False)
    damage, size, checksummed = reading.verify(call, source, part_text(part))
    return Verdict([Damage(*fault) for fault in damage], size, checksummed)
