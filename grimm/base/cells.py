"""The rows of a user's table, and the reading of its cells."""

import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Column,
    Ints,
    Mask,
    codes,
    first_true,
    numpy,
    taken_or_null,
    whole,
    with_column,
)
from grimm.base.errors import GrimmError

MAX_NAME_LENGTH = 1000
BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# No folded name holds an underscore, so this one cannot clash with a user's column.
LINE = "source_line"
# Each of the user's columns has GRIMM's name for it under this key of its field's metadata.
KNOWN_AS = b"grimm"


@dataclass(frozen=True)
class Rows:
    """A table and the file that it came from, so that a refusal can name its line."""

    path: Path | str
    table: pa.Table
    """Under GRIMM's names, with `LINE`. Text is trimmed; a typed column may keep its type."""
    columns: pa.Table | None = None
    """The same rows under the user's names, with the user's values."""

    def error(self, row: int, cause: str) -> GrimmError:
        return GrimmError(f"{self.path}, line {self.table[LINE][row]}: {cause}")

    def refuse(self, bad: Column, cause: Callable[[int], str]) -> None:
        if (row := first_true(bad)) is not None:
            raise self.error(row, cause(row))

    def text(self, column: str) -> pa.ChunkedArray:
        return text_cells(self.table[column])

    def written(self, column: str) -> str:
        """The user's name for a column of `table`."""
        fields = [] if self.columns is None else self.columns.schema
        return next((field.name for field in fields if known_as(field) == column), column)

    def find(self, written: str) -> str | None:
        """GRIMM's name for the column that the user named exactly so."""
        fields = [] if self.columns is None else self.columns.schema
        names = (known_as(field) for field in fields if field.name == written)
        return next((name for name in names if name in self.table.column_names), None)

    def take(self, rows: Ints) -> "Rows":
        columns = None if self.columns is None else self.columns.take(rows)
        return Rows(self.path, self.table.take(rows), columns)

    def with_cells(self, column: str, cells: Column) -> "Rows":
        """The rows with other cells in one column, under both of its names."""
        columns = self.columns
        if columns is not None:
            for place, field in enumerate(columns.schema):
                if known_as(field) == column:
                    columns = columns.set_column(place, field.with_type(cells.type), cells)
        return Rows(self.path, with_column(self.table, column, cells), columns)


def known_as(field: pa.Field) -> str:
    """GRIMM's name for one of the user's columns."""
    return (field.metadata or {}).get(KNOWN_AS, b"").decode()


def without(columns: pa.Table | None, known: Collection[str]) -> pa.Table | None:
    """The user's columns, less those that GRIMM calls `known`. None if no column is left."""
    if columns is None:
        return None
    names = [field.name for field in columns.schema if known_as(field) not in known]
    return columns.select(names) if names else None


def text_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text, empty where a cell is missing. A list's items are joined by ";"."""
    kind = column.type
    if pa.types.is_nested(kind):
        if not hasattr(kind, "value_type") or pa.types.is_nested(kind.value_type):
            return pa.chunked_array([pa.repeat(pa.scalar("", TEXT), len(column))])
        lists = whole(column.cast(pa.large_list(TEXT)))
        items = lists.flatten().fill_null("")  # one null item would make its whole cell null
        offsets = np.append(0, np.cumsum(numpy(pc.list_value_length(lists).fill_null(0))))
        joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), pa.scalar(";", TEXT))
        return pa.chunked_array([joined])
    return column.cast(TEXT).fill_null("")


def number_texts(numbers: Column) -> pa.Array:
    """Floats as Python writes them: the fewest digits that read back as the same number."""
    of_row, values = codes(numbers)
    texts = pa.array([repr(value) for value in values.to_pylist()], pa.string())
    return taken_or_null(texts, of_row)


def is_blank(cells: Column) -> Mask:
    """Empty, or one of the words that R, pandas and spreadsheets write for that."""
    return numpy(pc.is_in(pc.ascii_lower(cells), pa.array(sorted(BLANKS), cells.type)))


def formula_like(cells: Column) -> Column:
    """What a spreadsheet would run. Signs, with or without a number, are harmless."""
    harmless = pc.match_substring_regex(cells, r"^[+-]([\d.]+|[+/-]+)$")
    return pc.and_not(pc.match_substring_regex(cells, r"^([=@]|[+-].)"), harmless)


def unsafe_name(names: Column) -> tuple[int, str] | None:
    """The first id or label that cannot be written out as it is, and why."""
    for bad, cause in (
        (formula_like(names), "would run as a formula in a spreadsheet; rename it"),
        (pc.match_substring_regex(names, r"[\x00-\x1f\x7f]"), "holds a control character"),
        (
            pc.greater(pc.utf8_length(names), MAX_NAME_LENGTH),
            f"is longer than the limit of {MAX_NAME_LENGTH} characters",
        ),
    ):
        if (row := first_true(bad)) is not None:
            return row, f"{names[row].as_py()[:60]!r} {cause}"
    return None


def parsed_lists(rows: Rows, column: str, parse: Callable[[str], list[str]]) -> pa.Array:
    """A sorted list per cell. `parse` runs once per distinct cell and may raise ValueError."""
    numbers, cells = codes(rows.text(column))
    parsed: list[str] = []
    offsets = [0]
    for number, cell in enumerate(cells.to_pylist()):
        try:
            parsed += sorted(set(parse(cell)))
        except ValueError as cause:
            raise rows.error(int(np.argmax(numbers == number)), str(cause)) from None
        offsets.append(len(parsed))
    lists = pa.ListArray.from_arrays(offsets, pa.array(parsed, pa.string()))
    if unsafe := unsafe_name(lists.flatten()):
        number = pc.list_parent_indices(lists)[unsafe[0]].as_py()
        raise rows.error(int(np.argmax(numbers == number)), unsafe[1])
    return lists.take(numbers)


def items(cell: str) -> list[str]:
    return [item for part in cell.split(";") if (item := part.strip())]


def ids(cell: str) -> list[str]:
    """Ids, without the words that stand for a missing one. Full-width digits become plain."""
    return [
        item for item in items(unicodedata.normalize("NFKC", cell)) if item.lower() not in BLANKS
    ]
