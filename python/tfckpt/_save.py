"""Writing arrays as checkpoints."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from ._checkpoint import as_source, with_metadata
from ._errors import InvalidArgumentError, UnsupportedError, WrongTypeError
from ._indexing import slice_text
from ._native import writing
from ._options import Path, Progress, new_call, write_options


def _check_mapping(tensors: object) -> None:
    if not isinstance(tensors, Mapping):
        raise WrongTypeError(
            f"the first argument is a mapping of names to arrays, not {type(tensors).__name__}"
        )


def _check_metadata(format: str) -> None:
    if format not in ("safetensors", "npz"):
        raise UnsupportedError(f"{format} has no place for metadata; safetensors and npz do")


def save(
    tensors: Mapping[str, Any],
    dst: Path,
    format: str | None = None,
    overwrite: bool = False,
    *,
    metadata: Mapping[str, str] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> None:
    """Writes arrays as a checkpoint. Nothing appears at `dst` until all of it is on disk.

    Args:
        tensors: Arrays by name, or an open checkpoint. An array is NumPy's in any layout,
            PyTorch's, JAX's or TensorFlow's, a number, `str` or `bytes`, or nested lists of those.
        dst: The prefix, file or folder to write.
        format: By default the one that the suffix of `dst` names, else "tf-v2".
        overwrite: Replace the checkpoint at `dst`, if there is one.
        metadata: Text to keep beside the tensors, in safetensors or npz.
        threads: The most threads to use. By default, all that the process may use.
        progress: Called with the bytes done and the total. It cancels by raising.
        **options: `shards` or `max_shard_size` (bytes, or text such as "5GB") split the data;
            `set_latest` records `dst` in its folder's state file; `dry_run` only makes the checks;
            `layout` picks a variety of the format.
    """
    _check_mapping(tensors)
    native = write_options({"format": format, "overwrite": overwrite, **options})
    call = new_call(threads, progress)
    if metadata:
        _check_metadata(writing.target_format(call, dst, native))
    writing.write_path(call, with_metadata(as_source(tensors, call), metadata), dst, native)


def dumps(
    tensors: Mapping[str, Any],
    format: str = "tf-v1",
    *,
    layout: str | None = None,
    metadata: Mapping[str, str] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> bytes:
    """Returns the bytes that `save` would write, for a format of one file."""
    _check_mapping(tensors)
    native = write_options({"format": format, "layout": layout})
    call = new_call(threads, progress)
    if metadata:
        _check_metadata(writing.target_format(call, "contents", native))
    return writing.write_memory(call, with_metadata(as_source(tensors, call), metadata), native)


class Writer:
    """Writes a checkpoint a tensor at a time, so that it need not fit in memory.

    It publishes when its `with` block ends without an exception, or on `commit`. Otherwise the
    target stays as it was. Several threads may add to it. The arguments are those of `save`,
    except `metadata`.
    """

    _closed = True  # until it has been opened

    def __init__(
        self,
        dst: Path,
        format: str | None = None,
        overwrite: bool = False,
        *,
        threads: int | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> None:
        native = write_options({"format": format, "overwrite": overwrite, **options})
        self._handle = writing.new_writer(new_call(threads, progress), dst, native)
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._busy = self._closed = False
        self._dst = dst

    def _in_turn(self, action: Callable[..., None], *arguments: Any) -> None:
        if os.getpid() != self._process:
            raise InvalidArgumentError("a writer belongs to the process that made it")
        with self._lock:
            if self._busy:
                raise InvalidArgumentError("a writer cannot be used from its own callback")
            try:
                self._busy = True
                action(*arguments)
            finally:
                self._busy = False

    def add(self, name: str, array: Any) -> None:
        """Adds a whole tensor. The array may be changed as soon as this returns."""
        self._in_turn(writing.add, new_call(), self._handle, name, array)

    def add_slice(self, name: str, shape: Sequence[int], slice: Any, array: Any) -> None:
        """Adds one slice of a tensor whose whole shape is `shape`.

        The slice is TensorFlow's "0,2:-", NumPy's "[0:2, :]", or `np.s_[0:2, :]`.
        """
        self._in_turn(writing.add, new_call(), self._handle, name, array, shape, slice_text(slice))

    def commit(self) -> None:
        """Publishes all that was added, and closes the writer."""
        self._in_turn(self._close, True)

    def abort(self) -> None:
        """Closes the writer and leaves the target as it was. After a commit, it does nothing."""
        self._in_turn(self._close, False)

    def _close(self, publish: bool) -> None:
        try:
            if publish:
                writing.commit(new_call(), self._handle)
        finally:
            self._closed = True
            writing.close_writer(self._handle)

    def __del__(self) -> None:
        if not self._closed and os.getpid() == self._process:
            message = f"{self._dst} was not written: its Writer needs commit() or a `with` block"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if self._closed or os.getpid() != self._process:
            return
        if kind is None:
            self.commit()
        else:
            self.abort()
