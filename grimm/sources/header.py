"""Which row of a table names its columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

import pyarrow as pa

from grimm.base.arrays import Ints
from grimm.base.errors import GrimmError
from grimm.schemas.columns import SPELLINGS, column_names, find_column, title

HEADER_WITHIN_LINES = 100
MAX_COLUMNS = 10_000
_WIDER_THAN_A_NOTE = 20
LABEL_ADVICE = (
    "--labels names another column or a file, --target a column of numbers, and --protocol kfold "
    "needs no labels. In a project, set `labels` or `target` in each recipe of params.yaml"
)
_OPTIONS = {
    "accession": "--id names another column",
    "sequence": "--sequence names another column",
    "ec": LABEL_ADVICE,
}


class NoHeader(GrimmError):
    """No row names the columns that are needed."""


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    delimiter: str = ""


@dataclass(frozen=True)
class Cells:
    """A table as its format gives it: the header, a column for each cell of it, and row lines."""

    header: Header
    columns: Sequence[pa.ChunkedArray]
    lines: Ints
    typed: bool = False
    """Whether the format has types, so that white space is part of a value."""


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller needs."""

    required: Sequence[str] = ()
    """GRIMM's names or the user's. Either column meets "a|b"."""
    chosen: Mapping[str, str] = field(default_factory=dict)
    """The user's column for one of GRIMM's names. An empty one means that there is none."""
    headerless: Sequence[str] = ()
    """Names for the first columns of a file that has no header."""

    def names(self, header: Header) -> list[str]:
        return column_names(header.cells, self.chosen)

    def lacking(self, names: list[str]) -> list[str]:
        def met(name: str) -> bool:
            if name == "accession" and not self.chosen.get(name):
                # Ids can be made from sequences, and a data frame's index may hold them.
                return name in names or "sequence" in names or index_place(names) is not None
            return name in names or (name not in SPELLINGS and bool(find_column(name, names)))

        needed = dict.fromkeys(
            [*(n for n, column in self.chosen.items() if column), *self.required]
        )
        return [either.split("|")[0] for either in needed if not any(map(met, either.split("|")))]


def index_place(names: list[str]) -> int | None:
    """Where pandas or R put a frame's unnamed index: first in text, and last in Parquet."""
    if "indexlevel0" in names:
        return names.index("indexlevel0")
    return 0 if len(names) > 1 and names[0] in ("", "unnamed0") and all(names[1:]) else None


def find_header(source: object, candidates: Iterable[Header], wanted: Wanted) -> Header:
    """The row that names the most known columns. Titles and notes may stand above it."""
    best, best_rank = Header(1, []), (-inf, 0, False)
    for header in candidates:
        names = wanted.names(header)
        lacking, known = wanted.lacking(names), len(SPELLINGS.keys() & names)
        # Fewest needed columns lacking, then most known ones, then more than one cell.
        rank = (-len(lacking), known, len(set(names)) > 1)
        if rank > best_rank:
            best, best_rank = header, rank
        if not lacking and (known > 2 or (known and len(set(names)) > _WIDER_THAN_A_NOTE)):
            break
    if missing := wanted.lacking(wanted.names(best)):
        raise _no_header(source, best, wanted, missing)
    if len(best.cells) > MAX_COLUMNS:
        raise GrimmError(
            f"{source}, line {best.line}: more than the limit of {MAX_COLUMNS} columns"
        )
    return best


def _no_header(source: object, header: Header, wanted: Wanted, missing: list[str]) -> NoHeader:
    if "sequence" in missing and not wanted.chosen.get("accession"):
        missing = [name for name in missing if name != "accession"]
    first = missing[0]
    cells = (" ".join(cell[:30].split()) for cell in header.cells[:30])
    found = ", ".join(cell for cell in cells if cell and cell.isprintable())
    advice = ""
    if first in _OPTIONS and not wanted.chosen.get(first):
        others = [*SPELLINGS[first][1:], *(SPELLINGS["labels"] if first == "ec" else ())]
        advice = f". {', '.join(others)} would do too; {_OPTIONS[first]}"
    absent = " or ".join(repr(wanted.chosen.get(name) or title(name)) for name in missing)
    place = f"{source}, line {header.line}" if header.line else source
    return NoHeader(f"{place}: no {absent} column; the header has: {found or 'no text'}{advice}")
