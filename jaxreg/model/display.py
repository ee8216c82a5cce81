"""Results as short tables, in plain text and in HTML."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MOST_ROWS = 24


class Table(NamedTuple):
    title: str
    columns: Sequence[tuple[str, Any]] = ()  # each a heading and its values
    most_rows: int = MOST_ROWS

    def cells(self) -> list[tuple[str, ...]]:
        """The headings and the rows, with the middle of a long table left out."""
        half = self.most_rows // 2

        def column(heading: str, values: Any) -> list[str]:
            if len(values) > self.most_rows:
                values = [*values[:half], "...", *values[-half:]]
            return [_text(value) for value in (heading, *values)]

        return list(zip(*(column(*pair) for pair in self.columns), strict=True))


class Tabular:
    """Prints as its `_table`, in a terminal and in a notebook."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        table = self._table()
        rows = table.cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
            for row in rows
        ]
        return "\n".join([table.title, *(line.rstrip() for line in lines)])

    def _repr_html_(self) -> str:
        table = self._table()
        rows = []
        for index, row in enumerate(table.cells()):
            tag = "td" if index else "th"
            rows.append("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row))
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        # The classes keep MathJax from typesetting a name that holds two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{html.escape(table.title)}</p><table>{body}</table></div>"
        )


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]
