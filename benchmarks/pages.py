"""Write tables into docs/measurements.md, below the comment that names each."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "measurements.md"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """A table whose first `left` columns are aligned left, and the others right."""
    rule = "|" + "---|" * left + "--:|" * (len(header) - left)
    head, *body = ("| " + " | ".join(row) + " |" for row in (header, *rows))
    return "\n".join([head, rule, *body])


def measured_by(version: str) -> str:
    return f"GRIMM {version} measured this."


def fill(name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    start, end = f"<!-- {name} -->\n", "<!-- end -->"
    block = re.compile(f"{re.escape(start)}.*?{end}", re.DOTALL)
    filled, count = block.subn(lambda _: f"{start}\n{text}\n\n{end}", PAGE.read_text())
    if count != 1:
        raise ValueError(f"{PAGE} needs one place for {name}")
    PAGE.write_text(filled)
