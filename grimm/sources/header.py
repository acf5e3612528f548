"""Which row of a table names its columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Self

import pyarrow as pa

from grimm.base.arrays import Ints
from grimm.base.column_names import SPELLINGS, column_name, folded
from grimm.base.errors import GrimmError

HEADER_WITHIN_LINES = 100
MAX_COLUMNS = 10_000
_WIDER_THAN_A_NOTE = 20


class NoHeader(GrimmError):
    """No row names the columns that are needed."""


class NoRows(GrimmError):
    """The table has only its header."""


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    delimiter: str = ""
    index: str | None = None
    """The column that a data frame has as its named index."""

    @property
    def known(self) -> set[str]:
        return SPELLINGS.keys() & map(column_name, self.cells)

    @property
    def index_place(self) -> int | None:
        """Where pandas or R put a frame's index: first in text, and last in Parquet."""
        names = [folded(cell) or cell.strip() for cell in self.cells]
        if self.index:
            return self.cells.index(self.index)
        if "indexlevel0" in names:
            return names.index("indexlevel0")
        return 0 if len(names) > 1 and names[0] in ("", "unnamed0") and all(names[1:]) else None


@dataclass(frozen=True)
class Cells:
    """A table as its format gives it: the header, a column for each cell of it, and row lines."""

    header: Header
    columns: Sequence[pa.ChunkedArray]
    lines: Ints
    typed: bool = False
    """Whether the format has types, so that white space is part of a value."""


@dataclass(frozen=True)
class Need:
    """A column that a table must have."""

    names: Sequence[str]
    """Any of them will do. A message names the first."""
    advice: str = ""
    or_index: bool = False

    @classmethod
    def usual(cls, *keys: str, advice: str = "", or_index: bool = False) -> Self:
        names = [name for key in keys for name in SPELLINGS[key]]
        return cls(names, advice and f". {', '.join(names[1:])} would do too; {advice}", or_index)

    @classmethod
    def named(cls, written: str) -> Self:
        """As `Table.meant` finds it."""
        return cls([written, *SPELLINGS.get(column_name(written), ())])

    def is_met(self, header: Header) -> bool:
        present = {folded(cell) or cell.strip() for cell in header.cells}
        has_index = self.or_index and header.index_place is not None
        return has_index or any((folded(name) or name) in present for name in self.names)


def find_header(source: object, candidates: Iterable[Header], needs: Sequence[Need]) -> Header:
    """The row that names the most known columns. Titles and notes may stand above it."""
    best, best_rank = Header(1, []), (-inf, 0, False)
    for header in candidates:
        lacking, known = sum(not need.is_met(header) for need in needs), len(header.known)
        width = len({cell.strip() for cell in header.cells})
        if (rank := (-lacking, known, width > 1)) > best_rank:
            best, best_rank = header, rank
        if not lacking and (known > 2 or (known and width > _WIDER_THAN_A_NOTE)):
            break
    place = f"{source}, line {best.line}" if best.line else source
    if missing := [need for need in needs if not need.is_met(best)]:
        cells = (" ".join(cell[:30].split()) for cell in best.cells[:30])
        found = ", ".join(cell for cell in cells if cell and cell.isprintable())
        absent = " or ".join(repr(need.names[0]) for need in missing)
        raise NoHeader(
            f"{place}: no {absent} column; the header has: {found or 'no text'}{missing[0].advice}"
        )
    if len(best.cells) > MAX_COLUMNS:
        raise GrimmError(f"{place}: more than the limit of {MAX_COLUMNS} columns")
    return best
