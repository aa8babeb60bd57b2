"""Edits in Python's natural forms, as the text that the library parses."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._dtypes import spell_dtype
from ._errors import InvalidArgumentError, WrongTypeError
from ._native import editing
from ._options import pattern_list, pattern_text, selection

# For each keyword, the form of its argument, such as "RE=N[:AXIS]"; None for a flag.
FORMS = {name.replace("-", "_"): form for name, form in editing.kinds()}

_ESCAPE_OR_EQUALS = re.compile(r"\\.|\(\?[<P]?=|=", re.DOTALL)


def _without_equals(pattern: str) -> str:
    """The same pattern, with no literal `=` that could be taken for its end."""
    return _ESCAPE_OR_EQUALS.sub(lambda m: r"\x3d" if m[0] in ("=", r"\=") else m[0], pattern)


def _value_text(form: str, value: Any) -> str:
    """What follows the `=` of a form."""
    if isinstance(value, str):
        return value
    if "DTYPE" in form:
        return spell_dtype(value)
    if isinstance(value, list | tuple):
        return (":" if ":" in form else ",").join(map(str, value))
    if hasattr(value, "__index__"):
        return str(value)
    raise WrongTypeError(f"{value!r} does not fit the form {form}")


def _item_text(form: str, item: Any) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, re.Pattern):
        return _without_equals(pattern_text(item))
    if not isinstance(item, list | tuple):
        return _value_text(form, item) if "DTYPE" in form else pattern_text(item)
    if len(item) != 2:
        raise InvalidArgumentError(f"expected a pattern and a value for {form}, not {item!r}")
    pattern = _without_equals(pattern_text(item[0]))
    return pattern if item[1] is None else f"{pattern}={_value_text(form, item[1])}"


def arguments(keyword: str, value: Any) -> Iterator[str | None]:
    """The argument of each edit that one keyword stands for."""
    form = FORMS[keyword]
    if value is None or value is False:
        return
    if form is None:
        if value is not True:
            raise WrongTypeError(f"{keyword} is True or False, not {value!r}")
        yield None
    elif form == "PATH":
        if not isinstance(value, str | os.PathLike):
            raise WrongTypeError(f"{keyword} is a path, not {type(value).__name__}")
        yield os.fspath(value)
    elif form == "RE":
        yield from pattern_list(value) if keyword != "include" else selection(value, None)[0]
    else:
        alone = isinstance(value, str | bytes) or not isinstance(value, Iterable)
        for item in [value] if alone else value.items() if isinstance(value, Mapping) else value:
            yield _item_text(form, item)
