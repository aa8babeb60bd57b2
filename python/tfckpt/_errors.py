"""Exceptions and notes: how the library tells its caller things."""

import errno
import itertools


class Error(Exception):
    """The base of every failure. Each subclass is also the built-in exception that fits."""

    def __str__(self) -> str:
        # KeyError would quote the message, and OSError would put a number before it.
        return Exception.__str__(self)


class InvalidArgumentError(Error, ValueError):
    """The request is wrong, whatever the files hold."""


class WrongTypeError(InvalidArgumentError, TypeError):
    """An argument is of a type that cannot be used."""


class OutOfRangeError(InvalidArgumentError, IndexError):
    """An index does not fit the tensor."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such file or checkpoint."""


class NoSuchKeyError(Error, KeyError):
    """There is no such tensor, node or id."""


class ExistsError(Error, FileExistsError):
    """The target is there and may not be replaced."""


class CorruptError(Error, ValueError):
    """An input is damaged, or is no checkpoint."""


class IncompleteError(Error, ValueError):
    """The stored slices leave out part of what was asked for."""


class UnsupportedError(Error, ValueError):
    """The request is valid, but the format or this build cannot do it."""


class LimitError(Error, ValueError):
    """An input is beyond a stated limit."""


class StorageError(Error, OSError):
    """The system or a server refused."""


class PermissionDeniedError(StorageError, PermissionError):
    """The system refused for lack of rights."""


class OutOfMemoryError(Error, MemoryError):
    """There is not enough memory."""


def printable(text: str) -> str:
    """Escapes what a terminal would act on, or could not encode."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


# An exception in a storage callback, on whatever thread, waits here while the library unwinds.
# Its ticket travels as the error number, which is otherwise never negative. The library may report
# one failure of many, so slots are reused rather than left to pile up.
_causes: dict[int, BaseException] = {}
_tickets = itertools.cycle(range(-64, 0))


def hold_cause(exception: BaseException) -> int:
    """Keeps an exception for `make_error`, and returns its ticket."""
    ticket = next(_tickets)
    _causes[ticket] = exception
    return ticket


def make_error(class_name: str, message: str, system_error: int) -> BaseException:
    """The exception for a failure in the extension."""
    cause = _causes.pop(system_error, None)
    if cause is not None and not isinstance(cause, Exception):
        return cause  # such as KeyboardInterrupt
    number = system_error if system_error > 0 else getattr(cause, "errno", None)
    kind: type[Error] = globals()[class_name]
    denied = number in (errno.EACCES, errno.EPERM) or isinstance(cause, PermissionError)
    error = (PermissionDeniedError if kind is StorageError and denied else kind)(printable(message))
    if isinstance(error, OSError):
        error.errno = number or {NotFoundError: errno.ENOENT, ExistsError: errno.EEXIST}.get(kind)
    if cause is not None:
        error.__cause__ = cause
    return error


def blame(error: BaseException, name: str) -> None:
    """Says which tensor an error of the extension is about."""
    if isinstance(error, Error):
        error.args = (f"tensor {name!r}: {error}",)


def note(message: str) -> None:
    """Logs something that a user should know but that is no failure."""
    import logging

    logging.getLogger("tfckpt").warning("%s", printable(message))
