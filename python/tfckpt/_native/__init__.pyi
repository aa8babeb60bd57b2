from collections.abc import Callable
from typing import NewType

class Handle: ...

# These two are handles of different kinds, and exist only for the type checker.
Call = NewType("Call", Handle)
Source = NewType("Source", Handle)

version: str

def new_call(threads: int, progress: Callable[[int, int], object] | None, /) -> Call: ...
