"""Open checkpoints and their tensors."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np

from . import _native
from ._arrays import int64_array, to_numpy
from ._dtypes import Array, as_dtype, numpy_dtype
from ._errors import InvalidArgumentError, OutOfRangeError, WrongTypeError
from ._indexing import read_index
from ._native import reading, sources
from ._options import (
    FileSystem,
    OpenOptions,
    Path,
    Patterns,
    Progress,
    new_call,
    open_options,
    selection,
)

if TYPE_CHECKING:
    from ._native import Call, Source

# A path or URL, the contents of a one-file checkpoint, an open checkpoint, or arrays by name.
AnySource: TypeAlias = Path | bytes | bytearray | memoryview | Mapping[str, Any]

_DEFAULTS = open_options()


def as_source(
    src: AnySource,
    call: Call,
    options: OpenOptions = _DEFAULTS,
    include: Patterns = None,
    exclude: Patterns = None,
) -> Source:
    """Whatever the caller has, as a source. An open checkpoint keeps its own options."""
    if isinstance(src, (str, os.PathLike)):
        source = sources.open_path(call, src, options)
    elif isinstance(src, Checkpoint):
        source = src._open_source()
    elif isinstance(src, Mapping):
        source = _from_arrays(src)
    else:
        source = sources.open_memory(call, _contents(src), options)
    if include is None and exclude is None:
        return source
    return sources.select_tensors(call, source, selection(include, exclude))


def listed(srcs: AnySource | Iterable[AnySource]) -> list[Any]:
    """One source alone is not taken for a list of its letters or names."""
    if isinstance(srcs, (str, os.PathLike, bytes, bytearray, memoryview, Mapping)):
        return [srcs]
    return list(srcs)


def with_metadata(source: Source, metadata: Mapping[str, str] | None) -> Source:
    if not metadata:
        return source
    texts = [text for pair in metadata.items() for text in pair]
    return sources.with_properties(new_call(), source, texts)


def _has_metadata(kind: type) -> bool:
    """PyTorch's state dicts and pandas have attributes of this name that are not methods."""
    return callable(getattr(kind, "_metadata", None))


def _from_arrays(arrays: Mapping[str, Any]) -> Source:
    """The mapping may have a method `_metadata()`, and a value one `_metadata(name)`."""
    names, values = tuple(arrays), tuple(arrays.values())
    metadata = cast(Any, arrays)._metadata() if _has_metadata(type(arrays)) else {}
    if kinds := set(filter(_has_metadata, set(map(type, values)))):
        for name, value in zip(names, values):
            metadata |= value._metadata(name) if type(value) in kinds else {}
    return with_metadata(sources.open_arrays(new_call(), names, values), metadata)


def _contents(src: Any) -> memoryview:
    try:
        view = memoryview(src)
    except (TypeError, ValueError):
        raise WrongTypeError(
            "expected a path, the bytes of a checkpoint or a mapping of names to arrays, "
            f"not {type(src).__name__}"
        ) from None
    return view if view.c_contiguous else memoryview(view.tobytes())


class Tensor:
    """One tensor of an open checkpoint. Index it as a NumPy array to read that part.

    Attributes:
        name: Its name in the checkpoint.
        dtype: TensorFlow's name for its dtype, such as "float32" or "string".
        shape: Its whole shape, however it is stored.
        nbytes: The size of its values.
        complete: False if its stored slices leave holes.
    """

    __slots__ = ("_checkpoint", "_has_ids", "complete", "dtype", "name", "nbytes", "shape")

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        description = sources.describe(checkpoint._open_source(), name)
        self.dtype, self.shape, self.nbytes, self.complete, self._has_ids = description
        self.name = name
        self._checkpoint = checkpoint

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def slices(self) -> list[str]:
        """The stored slices, such as "0,2:-"; empty for a tensor that is stored whole."""
        return sources.slices(self._checkpoint._open_source(), self.name)

    @property
    def ids(self) -> Array | None:
        """For an embedding table, the id of each row; otherwise None."""
        return sources.ids(self._checkpoint._open_source(), self.name)

    def __getitem__(self, key: Any) -> Any:
        call, source = self._checkpoint._begin()
        if key is ...:
            return reading.read_box(call, source, self.name, None)
        return read_index(call, source, self, key)

    def read(self, out: Array | None = None) -> Array:
        """Reads all of the tensor, into `out` if given, which must have its shape and dtype."""
        call, source = self._checkpoint._begin()
        if out is None:
            return reading.read_box(call, source, self.name, None)
        dtype = numpy_dtype(self.dtype)
        if not isinstance(out, np.ndarray):
            raise WrongTypeError(f"out must be a NumPy array, not {type(out).__name__}")
        if out.shape != self.shape or out.dtype != dtype or not out.flags.writeable:
            raise InvalidArgumentError(
                f"tensor {self.name!r} needs a writable {dtype} array of shape {self.shape}, not a "
                f"{'' if out.flags.writeable else 'read-only '}{out.dtype} one of shape {out.shape}"
            )
        if out.flags.carray and not dtype.hasobject:
            reading.read_into(call, source, self.name, out)
        else:
            out[...] = reading.read_box(call, source, self.name, None)
        return out

    def rows(self, rows: Any, default: Any = None) -> Array:
        """Reads rows in the order given: by id for an embedding table, else by number.

        An id that the table lacks is a KeyError, unless `default` gives a row or a value for it.
        """
        call, source = self._checkpoint._begin()
        wanted = int64_array(rows, "ids" if self._has_ids else "rows")
        if default is not None:
            if not self._has_ids:
                raise InvalidArgumentError(f"tensor {self.name!r} has no ids, so takes no default")
            row = np.broadcast_to(as_dtype(to_numpy(default), self.dtype), self.shape[1:])
            default = np.require(row, None, "C")
        try:
            array = reading.read_rows(call, source, self.name, wanted, default)
        except InvalidArgumentError as error:
            if self.shape and not self._has_ids:  # then nothing else can be wrong with the rows
                raise OutOfRangeError(*error.args) from None
            raise
        return array.reshape(wanted.shape + self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("reading a tensor always makes a new array")
        return np.asarray(self.read(), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise WrongTypeError("a scalar has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True  # so that `if ckpt.get(name)` asks whether it is there, whatever its length

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor):
            return NotImplemented
        return self._checkpoint is other._checkpoint and self.name == other.name

    def __hash__(self) -> int:
        return hash((self._checkpoint, self.name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._checkpoint, self.name)

    def __repr__(self) -> str:
        return f"<tfckpt.Tensor {self.name!r} {self.dtype} {self.shape}>"

    def _ids_and_rows(self) -> tuple[Array | None, Array]:
        return self.ids, self.read()


class Checkpoint(Mapping[str, Tensor]):
    """A mapping from names, in sorted order, to tensors that are read on demand. See `open`.

    Many threads may use one at once, and so may the children of a fork.

    Attributes:
        path: The prefix, file or pattern that was opened in the end.
        format: "tf-v2", "tf-v1", "safetensors" and so on.
        shards: The number of data files.
    """

    def __init__(
        self, src: AnySource, options: OpenOptions, threads: int | None, progress: Progress | None
    ) -> None:
        source = as_source(src, new_call(threads, progress), options)
        self._source: Source | None = source
        self.path, self.format, self._count, self.shards = sources.overview(source)
        self._options, self._threads, self._progress = options, threads, progress
        self._given: Any = src
        self._folder = "" if self.path[0] == "/" else _working_folder()

    def _open_source(self) -> Source:
        source = self._source
        if source is None:
            raise InvalidArgumentError(f"the checkpoint {self.path!r} is closed")
        return source

    def _begin(self) -> tuple[Call, Source]:
        # The threads and the callback were checked on opening.
        return _native.new_call(self._threads or 0, self._progress), self._open_source()

    @property
    def metadata(self) -> dict[str, str]:
        """The text that the format keeps beside its tensors."""
        return dict(sources.properties(self._open_source()))

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._source is None

    def close(self) -> None:
        """Releases the files, once the reads under way are done. Arrays stay valid."""
        self._source = self._given = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Tensor:
        return Tensor(self, name)

    def __contains__(self, name: object) -> bool:
        return sources.contains(self._open_source(), name)

    def __iter__(self) -> Iterator[str]:
        return iter(sources.names(self._open_source()))

    def __len__(self) -> int:
        return self._count

    # As for files, equality is identity; `diff` compares values.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        self._open_source()
        return Checkpoint, (self._origin(), self._options, self._threads, None)

    def _origin(self) -> AnySource:
        """What opens the same checkpoint later, whatever the working directory is then."""
        given = self._given
        if not isinstance(given, (str, os.PathLike)):
            return given if isinstance(given, Mapping) else bytes(given)
        if isinstance(given, str) and "://" in given:  # `path` leaves out any credentials
            return given if "@" in given or "?" in given else self.path
        filesystem = self._options[-1]
        return os.path.join(self._folder, self.path) if filesystem is None else self.path

    def __repr__(self) -> str:
        from ._display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from ._display import as_html

        return as_html(self)


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # it was removed, so whatever was opened is not in it
        return ""


def open(
    src: AnySource,
    verify: bool = True,
    *,
    salvage: bool = False,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Checkpoint:
    """Opens a checkpoint, reading only its catalogue.

    Args:
        src: A prefix, any file of a checkpoint, a training or SavedModel folder, a V1 pattern or a
            URL; or the bytes of a one-file checkpoint, which must not change while it is open.
        verify: Whether reads check their checksums.
        salvage: Open what can be found of a damaged catalogue, rather than fail.
        filesystem: An fsspec file system, in which `src` is a path.
        threads: The most threads that a read uses. By default, all that the process may use.
        progress: Called with the bytes done and the total during reads. It cancels by raising.
    """
    return Checkpoint(
        src, open_options(verify, salvage=salvage, filesystem=filesystem), threads, progress
    )
