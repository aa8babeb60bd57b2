"""The functions of tf.train that read checkpoints, with the same arguments and results.

After `import tfckpt as tf`, a script finds them where it expects them.
"""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from ._checkpoint import AnySource, as_source
from ._dtypes import numpy_dtype, spell_dtype
from ._errors import CorruptError, Error, NotFoundError, note
from ._native import reading, slices, sources
from ._options import FileSystem, OpenOptions, Path, new_call, open_options

if TYPE_CHECKING:
    from ._native import Source


class EmptyFolderError(NotFoundError, ValueError):
    """A folder holds no checkpoint, which TensorFlow reports as a ValueError."""


class DType:
    """Stands in for tf.DType. It equals that, its name, and NumPy's dtype.

    Attributes:
        name: Such as "float32".
        as_datatype_enum: Its number in TensorFlow's protobufs.
    """

    def __init__(self, name: str) -> None:
        known = name != "unknown"
        self.name, self.as_datatype_enum = slices.describe_dtype(name) if known else (name, 0)
        self.base_dtype = self
        self.is_bool = name == "bool"
        self.is_complex = name.startswith("complex")
        self.is_floating = "float" in name
        self.is_integer = name.startswith(("int", "uint"))
        self.is_quantized = name.startswith("q")
        self.is_unsigned = name.startswith("uint")

    @property
    def as_numpy_dtype(self) -> Any:
        """NumPy's scalar type; for a quantized type, a record of one field, as in TensorFlow."""
        dtype = numpy_dtype(self.name)
        if self.is_quantized:
            return np.dtype([(self.name, dtype.name)])
        return object if dtype.hasobject else dtype.type

    @property
    def size(self) -> int:
        """The bytes in one element; 0 for strings and variants."""
        dtype = numpy_dtype(self.name)
        return 0 if dtype.hasobject else dtype.itemsize

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return other == self.as_datatype_enum
        try:
            return other is not None and slices.describe_dtype(spell_dtype(other))[0] == self.name
        except (Error, ValueError):
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


_dtype = functools.cache(DType)


class CheckpointReader:
    """Stands in for the reader that tf.train.load_checkpoint returns."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """The shape of each tensor."""
        return dict(sources.shapes(self._source))

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        """The dtype of each tensor."""
        return dict(zip(sources.names(self._source), map(_dtype, sources.dtypes(self._source))))

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        """Whether there is a tensor of that name."""
        return sources.contains(self._source, tensor_str)

    def get_tensor(self, tensor_str: Any) -> Any:
        """Its values: an array, or at rank 0 a NumPy scalar or `bytes`."""
        array = reading.read_box(new_call(), self._source, tensor_str, None)
        if array.dtype.metadata:  # a quantized type, which TensorFlow gives as a plain integer
            array = array.view(array.dtype.name)
        return array if array.ndim else array[()]

    def debug_string(self) -> bytes:
        """A line for each tensor, with its dtype and shape."""
        return b"".join(sources.debug_lines(self._source))


def _path_if_bytes(src: AnySource) -> AnySource:
    """TensorFlow takes a path as bytes too. Every checkpoint holds a NUL, and no path does."""
    return os.fsdecode(src) if isinstance(src, bytes) and b"\0" not in src else src


def _reader(ckpt_dir_or_file: AnySource, options: OpenOptions) -> CheckpointReader:
    src = _path_if_bytes(ckpt_dir_or_file)
    try:
        return CheckpointReader(as_source(src, new_call(), options))
    except NotFoundError as error:
        if isinstance(src, str | os.PathLike) and os.path.isdir(src):
            raise EmptyFolderError(*error.args) from None
        raise


def load_checkpoint(
    ckpt_dir_or_file: AnySource, *, filesystem: FileSystem = None
) -> CheckpointReader:
    """A reader for a checkpoint, or for the latest one in a folder."""
    return _reader(ckpt_dir_or_file, open_options(filesystem=filesystem))


NewCheckpointReader = load_checkpoint  # its name in TensorFlow 1


def list_variables(
    ckpt_dir_or_file: AnySource, *, filesystem: FileSystem = None
) -> list[tuple[str, list[int]]]:
    """The name and shape of each tensor, sorted by name."""
    reader = load_checkpoint(ckpt_dir_or_file, filesystem=filesystem)
    return sources.shapes(reader._source)


def load_variable(ckpt_dir_or_file: AnySource, name: str, *, filesystem: FileSystem = None) -> Any:
    """The values of one tensor. A final ":0" of the name is ignored."""
    reader = _reader(ckpt_dir_or_file, open_options(filesystem=filesystem, only_for=name))
    return reader.get_tensor(name.removesuffix(":0"))


def latest_checkpoint(
    checkpoint_dir: Path, latest_filename: str | None = None, *, filesystem: FileSystem = None
) -> str | None:
    """The checkpoint that a folder's state file names; None if it is absent or garbled."""
    try:
        return sources.latest_checkpoint(
            new_call(), checkpoint_dir or ".", latest_filename, open_options(filesystem=filesystem)
        )
    except NotFoundError:
        return None
    except CorruptError as error:
        note(str(error))
        return None


def list_checkpoints(folder: Path, *, filesystem: FileSystem = None) -> list[str]:
    """The checkpoints of a training folder, oldest first. The last is the one that `open` takes."""
    return sources.list_checkpoints(new_call(), folder, open_options(filesystem=filesystem))
