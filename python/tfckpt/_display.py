"""An open checkpoint as a table, for a REPL or a notebook."""

import html

from ._checkpoint import Checkpoint, Tensor
from ._errors import printable

_COLUMNS = ("name", "dtype", "shape", "size")
_MAX_TEXT_ROWS = 40
_MAX_HTML_ROWS = 500


def _size(count: float) -> str:
    for unit in "B", "kB", "MB", "GB", "TB":
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def _row(tensor: Tensor) -> tuple[str, ...]:
    return printable(tensor.name), tensor.dtype, str(list(tensor.shape)), _size(tensor.nbytes)


def _table(checkpoint: Checkpoint, limit: int) -> tuple[str, list[tuple[str, ...]]]:
    title = f"{printable(checkpoint.path)} ({checkpoint.format})"
    if checkpoint.closed:
        return f"{title}, closed", []
    tensors = list(checkpoint.values())
    rows = [_row(tensor) for tensor in tensors[:limit]]
    if len(tensors) > limit:
        rows.append((f"... and {len(tensors) - limit:,} more", "", "", ""))
    count = f"{len(tensors):,} tensor{'' if len(tensors) == 1 else 's'}"
    return f"{title}, {count}, {_size(sum(tensor.nbytes for tensor in tensors))}", rows


def as_text(checkpoint: Checkpoint) -> str:
    title, rows = _table(checkpoint, _MAX_TEXT_ROWS)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"  {name:{widths[0]}}  {dtype:{widths[1]}}  {shape:{widths[2]}}  {size:>{widths[3]}}"
        for name, dtype, shape, size in rows
    ]
    return "\n".join([f"<tfckpt.Checkpoint {title}>", *map(str.rstrip, lines)])


def as_html(checkpoint: Checkpoint) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        opening = f'<{tag} style="text-align: left">'
        return f"<tr>{''.join(f'{opening}{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    title, rows = _table(checkpoint, _MAX_HTML_ROWS)
    # The classes keep MathJax from typesetting names that hold dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(title)}</caption>'
        f"<thead>{line('th', _COLUMNS)}</thead>"
        f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
    )
