"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def escaped(text: object) -> str:
    # An underscore inside a word means nothing to Markdown, and names are full of them.
    special = r"[\\`*\[\]<>|#&!~$]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(str(text).split()))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [map(escaped, header), ["---"] * len(header), *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
