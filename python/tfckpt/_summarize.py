"""Values as short text."""

from ._checkpoint import AnySource, as_source
from ._native import reading
from ._options import FileSystem, Patterns, Progress, new_call, open_options


def summarize(
    src: AnySource,
    max_entries: int = 10,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    verify: bool = True,
    filesystem: FileSystem = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, str]:
    """The first values of each tensor, as TensorFlow's SummarizeValue prints them.

    A negative `max_entries` gives all. Bytes that are not UTF-8 are decoded with surrogateescape.
    """
    call = new_call(threads, progress)
    source = as_source(src, call, open_options(verify, filesystem=filesystem), include, exclude)
    return dict(reading.summarize(call, source, max_entries))
