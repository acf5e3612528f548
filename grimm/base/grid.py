"""Tables and counts for people. As text, Markdown or HTML, users' text stays text."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    worded: Sequence[int] = (0,)
    """The columns that hold words. In text they stand to the left, and figures to the right."""

    @classmethod
    def of(
        cls, header: Sequence[str], rows: Iterable[Sequence[Any]], cell: Callable[[Any], str] = str
    ) -> Self:
        """From values, each of which `cell` writes."""
        rows = list(rows)
        worded = [
            place
            for place, column in enumerate(zip(*rows, strict=True))
            if not all(isinstance(value, int | float | None) for value in column)
        ]
        return cls(header, [list(map(cell, row)) for row in rows], worded)

    def text(self) -> str:
        from tabulate import tabulate

        sides = ["left" if n in self.worded else "right" for n in range(len(self.header))]
        return tabulate(
            self.rows, self.header, disable_numparse=True, colalign=sides if self.rows else None
        )

    def markdown(self) -> str:
        header, *rows = (list(map(escaped, row)) for row in (self.header, *self.rows))
        lines = [header, ["---"] * len(header), *rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def html(self, *more: "Grid") -> str:
        """`more` have the same header, and follow as groups of rows."""
        header = "".join(f'<th scope="col">{html.escape(title)}</th>' for title in self.header)
        lines = ["<table>", f"<thead><tr>{header}</tr></thead>"]
        for group in (self, *more):
            lines += ["<tbody>", *map(_html_row, group.rows), "</tbody>"]
        return "\n".join([*lines, "</table>"])


def _html_row(row: Sequence[str]) -> str:
    title, *cells = map(html.escape, row)
    return f'<tr><th scope="row">{title}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'


def escaped(text: object) -> str:
    """For Markdown."""
    # An underscore inside a word means nothing to Markdown, and names are full of them.
    special = r"[\\`*\[\]<>|#&!~$]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(str(text).split()))


def counted(count: int, nouns: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{count:,} {nouns.removesuffix('s') if count == 1 else nouns}"
