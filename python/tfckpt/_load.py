"""Loading whole checkpoints."""

from typing import Any, Literal, overload

from ._arrays import to_torch
from ._checkpoint import AnySource, as_source
from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._native import reading
from ._options import FileSystem, Patterns, Progress, new_call, open_options


@overload
def load(
    src: AnySource,
    *,
    mmap: bool = ...,
    framework: Literal["numpy"] = ...,
    include: Patterns = ...,
    exclude: Patterns = ...,
    verify: bool = ...,
    filesystem: FileSystem = ...,
    threads: int | None = ...,
    progress: Progress | None = ...,
) -> dict[str, Array]: ...
@overload
def load(
    src: AnySource,
    *,
    framework: Literal["torch"],
    include: Patterns = ...,
    exclude: Patterns = ...,
    verify: bool = ...,
    filesystem: FileSystem = ...,
    threads: int | None = ...,
    progress: Progress | None = ...,
) -> dict[str, Any]: ...
def load(
    src: AnySource,
    *,
    mmap: bool = False,
    framework: str = "numpy",
    include: Patterns = None,
    exclude: Patterns = None,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Reads a checkpoint into a dict of writable arrays, sorted by name.

    The array of an embedding table has the id of each row as its attribute `ids`.

    Args:
        src: Whatever `open` takes, or an open checkpoint.
        mmap: Return read-only arrays, which are views of the file wherever its layout allows. If
            the file shrinks while they are in use, the system kills the process.
        framework: "torch" returns PyTorch tensors. Strings and other dtypes that PyTorch lacks
            stay NumPy arrays.
        include: Keep only the tensors whose names match this pattern, or one of these.
        exclude: Leave out those that match.
        verify: Whether to check the checksums.
        filesystem: An fsspec file system, in which `src` is a path.
        threads: The most threads to use. By default, all that the process may use.
        progress: Called with the bytes done and the total. It cancels by raising.
    """
    if framework not in ("numpy", "torch"):
        raise InvalidArgumentError(f"framework is 'numpy' or 'torch', not {framework!r}")
    if mmap and framework == "torch":
        raise InvalidArgumentError("mmap=True gives read-only memory, which PyTorch cannot respect")
    call = new_call(threads, progress)
    source = as_source(
        src, call, open_options(verify, mmap, filesystem=filesystem), include, exclude
    )
    if framework == "numpy":
        return reading.load(call, source, mmap)
    import torch

    return {name: to_torch(torch, a) for name, a in reading.load(call, source, False).items()}
