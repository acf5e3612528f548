"""Classes as the target: families, locations or any other names, one or several per record."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, collected, numpy
from grimm.base.cells import is_blank, unsafe_name
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.core.targets.class_names import class_lists
from grimm.core.targets.kind import Kind
from grimm.core.targets.number import holds_measurements

_YES = r"^(1([.,]0*)?(e\+0+)?|true|t|yes|y|x|\+)$"
_NO = r"^(0([.,]0*)?(e\+0+)?|false|f|no|n)$"


class Classes(Kind):
    name = "other"
    option = "classes"
    has_own_names = True
    may_be_terms = True

    def fits(self, table: Table, column: str) -> bool:
        return not holds_measurements(table, column)

    def read(self, table: Table, column: str) -> pa.Array:
        return class_lists(table, column)


def one_hot_labels(table: Table, columns: Sequence[str]) -> pa.Array:
    """For each row, the names of the columns in which it has a 1."""
    names = flag_names(table, columns)
    yes, _ = flags_of(table, columns)
    row, column = np.nonzero(yes)
    return collected(row, names.take(column), len(table))


def flag_names(table: Table, columns: Sequence[str]) -> pa.Array:
    """The columns' names, which must be fit for labels."""
    names = pa.array(columns)
    if unsafe := unsafe_name(names):
        raise GrimmError(f"{table.place}: the column name {unsafe[1]}")
    if joined := [name for name in columns if ";" in name]:
        raise GrimmError(f"{table.place}: the column name '{joined[0]}' holds a ';'; rename it")
    return names


def are_tasks(table: Table, columns: Sequence[str]) -> bool:
    """Whether flag columns have unknown cells, as separate tasks do and one-hot columns do not.

    Without those, a row of zeros may be a negative or have no label, so it is refused.
    """
    yes, no = flags_of(table, columns)
    empty = ~(yes | no)
    if ((empty & no.any(axis=0)).any(axis=1) & ~empty.all(axis=1)).any():
        return True
    table.refuse(
        no.all(axis=1),
        lambda _: (
            "every label's cell is 0. If each column is a task of its own, give --kind tasks: "
            "then the row is a negative in each. If the columns are the classes of one task, give "
            "--kind classes: then it is dropped"
        ),
    )
    return False


def holds_flags(table: Table, column: str) -> bool:
    cells = table.text(column)
    flags = pc.match_substring_regex(
        cells.filter(~is_blank(cells)), f"{_YES}|{_NO}", ignore_case=True
    )
    return bool(pc.all(flags).as_py())


def flags_of(table: Table, columns: Sequence[str]) -> tuple[Mask, Mask]:
    """By row and column, the cells that say yes and those that say no."""
    yes, no = np.stack([_marks(table, column) for column in columns], axis=-1)
    return yes, no


def _marks(table: Table, column: str) -> Mask:
    cells = table.text(column)
    yes, no = (numpy(pc.match_substring_regex(cells, p, ignore_case=True)) for p in (_YES, _NO))
    table.refuse(
        ~(yes | no | is_blank(cells)),
        lambda row: (
            f"{cells[row].as_py()[:60]!r} under '{column}' is neither 0 nor 1. "
            "Several label columns are read as one-hot columns, or as tasks"
        ),
    )
    return np.array([yes, no])
