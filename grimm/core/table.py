"""A user's table, with its roles, and the one reading of its lists and numbers."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, Mask, codes, first_true, numpy
from grimm.base.cells import NUMBER, is_blank, text_cells, trimmed, unsafe_name
from grimm.base.column_names import SPELLINGS, best_spelling, column_name, folded
from grimm.base.errors import GrimmError
from grimm.schemas.roles import Roles

Values = npt.NDArray[np.float64]

# Marks a column that GRIMM parsed or added. It comes along only if the user names it.
_DERIVED = {b"grimm": b"derived"}
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+$"


@dataclass(frozen=True)
class Table:
    place: str
    """The file that it came from, for messages."""
    cells: pa.Table
    """Under the user's names, with the user's types."""
    lines: Ints
    """Where each row is in that file."""
    roles: Roles = field(default_factory=Roles)
    positions: Ints | None = None
    """Each row's number in the input, from 0, if there was one input and it was recorded."""
    joined_from: Mapping[str, str] = field(default_factory=dict)
    """The columns that came from another file, each with that file."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return list(self.cells.column_names)

    @property
    def others(self) -> list[str]:
        """The user's columns, but for the id and a row's one sequence."""
        keys = {self.roles.id_column, self.roles.sequence}
        fields = self.cells.schema
        return [f.name for f in fields if f.name not in keys and f.metadata != _DERIVED]

    def find(self, written: str) -> str | None:
        """The column of that name. Case, spaces and punctuation count only where two need them."""
        if written.strip() in self.names:
            return written.strip()
        return self._only([n for n in self.names if folded(n) and folded(n) == folded(written)])

    def usual(self, *keys: str) -> str | None:
        """The column with the best spelling of the first of these SPELLINGS that the table has."""
        for names in (self.own_columns(), self.names):
            for key in keys:
                if spelling := best_spelling(key, names):
                    return self._only([name for name in names if folded(name) == spelling])
        return None

    def meant(self, written: str) -> str | None:
        """The column that a setting names, perhaps in another spelling: `ec` for `EC number`."""
        key = column_name(written)
        return self.find(written) or (self.usual(key) if key in SPELLINGS else None)

    def named(self, written: str, purpose: str, advice: str = "") -> str:
        if column := self.meant(written):
            return column
        keys = (self.roles.id_column, self.roles.sequence)
        others = ", ".join([name for name in self.others or self.names if name not in keys][:30])
        raise GrimmError(
            f"{self.place}: no '{written}' column {purpose}; beside the id and the sequence, it "
            f"has: {others or 'none'}{advice and '. '}{advice}"
        )

    def own_columns(self) -> list[str]:
        """If GRIMM wrote the table, its own columns. Those after them only came along."""
        names = self.names[1:5] if self.names[:1] == ["fold"] else self.names[:4]
        keys = [folded(name) for name in names]
        is_ours = keys[2:] == ["cluster", "sequence"] and keys[0] in ("entry", "accession")
        return names if is_ours else []

    def _only(self, alike: list[str]) -> str | None:
        if any(not self.cells[name].equals(self.cells[alike[0]]) for name in alike[1:]):
            raise GrimmError(
                f"{self.place}: two columns are named '{alike[0]}' and '{alike[1]}'; name one of "
                "them exactly, or rename the other"
            )
        return alike[0] if alike else None

    def error(self, row: int, cause: str, column: str = "") -> GrimmError:
        place = f"{self.place}, line {self.lines[row]}"
        if file := self.joined_from.get(column):
            place = f"{file}, for the record of {place}"
        return GrimmError(f"{place}: {cause}")

    def refuse(self, bad: Column | Mask, cause: Callable[[int], str], column: str = "") -> None:
        if (row := first_true(pa.array(bad) if isinstance(bad, np.ndarray) else bad)) is not None:
            raise self.error(row, cause(row), column)

    def text(self, column: str) -> pa.ChunkedArray:
        cells = self.cells[column]
        try:
            return trimmed(text_cells(cells))
        except pa.ArrowException:
            raise GrimmError(
                f"{self.place}: the column '{column}' holds {cells.type}, not text"
            ) from None

    def lists(self, column: str, parse: Callable[[str], list[str]]) -> pa.Array:
        """A sorted list per cell. `parse` runs once per distinct cell and may raise ValueError."""
        numbers, cells = codes(self.text(column))
        parsed: list[str] = []
        offsets = [0]
        for number, cell in enumerate(cells.to_pylist()):
            try:
                parsed += sorted(set(parse(cell)))
            except ValueError as cause:
                raise self.error(int(np.argmax(numbers == number)), str(cause), column) from None
            offsets.append(len(parsed))
        lists = pa.ListArray.from_arrays(offsets, pa.array(parsed, pa.string()))
        if unsafe := unsafe_name(lists.flatten()):
            number = pc.list_parent_indices(lists)[unsafe[0]].as_py()
            raise self.error(int(np.argmax(numbers == number)), unsafe[1], column)
        return lists.take(numbers)

    def numbers(self, column: str) -> Values:
        """NaN where a cell is blank. A comma is a decimal one only where it can be nothing else."""
        try:
            return numpy(self.cells[column].cast(pa.float64(), safe=False))
        except pa.ArrowException:
            written = self.text(column)
        cells = pc.replace_substring(written, "\N{MINUS SIGN}", "-")
        is_percent, blank = numpy(pc.ends_with(cells, "%")), is_blank(cells)
        cells = pc.replace_substring_regex(cells, r"\s*%$", "")
        with_comma = cells.filter(pc.match_substring(cells, ","))
        may_be_thousands = pc.all(pc.match_substring_regex(with_comma, _THOUSANDS)).as_py()
        if not (may_be_thousands or pc.any(pc.match_substring(cells, ".")).as_py()):
            cells = pc.replace_substring(cells, ",", ".")
        valid = pc.match_substring_regex(cells, rf"{NUMBER}|(?i)^[+-]?inf$")
        self.refuse(
            ~(blank | numpy(valid)), lambda row: _not_a_number(written[row].as_py(), column), column
        )
        values = numpy(pc.if_else(valid, cells, None).cast(pa.float64()))
        return np.where(is_percent, values / 100, values)

    def take(self, rows: Ints) -> Self:
        taken = None if self.positions is None else self.positions[rows]
        return replace(self, cells=self.cells.take(rows), lines=self.lines[rows], positions=taken)

    def only(self, *columns: str) -> Self:
        return replace(self, cells=self.cells.select(list(columns)))

    def without(self, columns: Collection[str | None]) -> Self:
        return self.only(*(name for name in self.names if name not in columns))

    def with_cells(self, column: str, cells: Column, *, derived: bool = False) -> Self:
        """With other cells in a column, or with one more column."""
        if column not in self.names:
            new = pa.field(column, cells.type, metadata=_DERIVED if derived else None)
            columns = [*self.cells.columns, cells]
            return replace(self, cells=pa.table(columns, schema=self.cells.schema.append(new)))
        place = self.names.index(column)
        changed = self.cells.field(place).with_type(cells.type)
        return replace(self, cells=self.cells.set_column(place, changed, cells))

    def with_roles(self, **roles: Any) -> Self:
        return replace(self, roles=self.roles.model_copy(update=roles))


def derived(cells: pa.Table) -> pa.Table:
    """The same columns, marked as GRIMM's rather than the user's."""
    return pa.table(
        cells.columns, schema=pa.schema(f.with_metadata(_DERIVED) for f in cells.schema)
    )


def _not_a_number(cell: str, column: str) -> str:
    advice = ". Write decimals with a point, and no thousands separator" if "," in cell else ""
    return f"{cell[:60]!r} under '{column}' is not one finite number{advice}"
