"""An fsspec file system as the library's storage."""

import os
from typing import Any

from ._errors import WrongTypeError, hold_cause, printable

_NEAR = {"file", "local", "memory"}


class Storage:
    """The extension calls these methods, from many threads at once."""

    def __init__(self, filesystem: Any) -> None:
        if not all(hasattr(filesystem, method) for method in ("info", "ls", "cat_file")):
            raise WrongTypeError(
                "filesystem must be an object such as fsspec.filesystem('memory'), "
                f"not {type(filesystem).__name__}"
            )
        protocol = getattr(filesystem, "protocol", ())
        self.distant = _NEAR.isdisjoint([protocol] if isinstance(protocol, str) else protocol)
        self._filesystem = filesystem

    def _info(self, path: bytes, *, folder: bool) -> Any:
        try:
            info = self._filesystem.info(os.fsdecode(path))
        except NotADirectoryError:
            raise FileNotFoundError(path) from None
        if (info["type"] == "directory") != folder:
            raise FileNotFoundError(path)
        return info

    def size(self, path: bytes) -> int:
        size = self._info(path, folder=False)["size"]
        if size is None:
            raise OSError("the file system does not know its size")
        return int(size)

    def read(self, path: bytes, offset: int, size: int) -> Any:
        return self._filesystem.cat_file(os.fsdecode(path), start=offset, end=offset + size)

    def names(self, folder: bytes) -> list[bytes]:
        if folder == b"." and not self._filesystem.exists("."):
            folder = b""  # the root of a file system that has no working directory
        else:
            self._info(folder, folder=True)
        paths = self._filesystem.ls(os.fsdecode(folder), detail=False)
        return [os.fsencode(path.rstrip("/").rpartition("/")[2]) for path in paths]

    @staticmethod
    def explain(exception: BaseException) -> tuple[str, int]:
        """The message and the error number that the library is given."""
        return printable(f"{type(exception).__name__}: {exception}"), hold_cause(exception)
