"""Write tables into a page of the docs, below the comment that names each."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """A table whose first `left` columns are aligned left, and the others right."""
    rule = "|" + "---|" * left + "--:|" * (len(header) - left)
    head, *body = ("| " + " | ".join(row) + " |" for row in (header, *rows))
    return "\n".join([head, rule, *body])


def fill(page: str, name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    path, start, end = DOCS / page, f"<!-- {name} -->\n", "<!-- end -->"
    block = re.compile(f"{re.escape(start)}.*?{end}", re.DOTALL)
    filled, count = block.subn(lambda _: f"{start}\n{text}\n\n{end}", path.read_text())
    if count != 1:
        raise ValueError(f"{path} needs one place for {name}")
    path.write_text(filled)
