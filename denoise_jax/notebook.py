"""How runs and models show themselves in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any


def table(caption: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """The first row's keys head the columns."""

    def line(tag: str, cells: Any) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in cells) + "</tr>"

    lines = [line("th", rows[0]), *(line("td", row.values()) for row in rows)]
    return f"<p><b>{escape(caption)}</b></p><table>{''.join(lines)}</table>"


def _text(cell: Any) -> str:
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)
