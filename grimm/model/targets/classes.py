"""Classes as the target: families, locations or any other names, one or several per record."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import collected, numpy
from grimm.base.cells import Rows, is_blank, unsafe_name
from grimm.base.class_names import class_lists
from grimm.base.errors import GrimmError
from grimm.model.targets.kind import Kind

_YES = r"^(1([.,]0*)?(e\+0+)?|true|t|yes|y|x|\+)$"
_NO = r"^(0([.,]0*)?(e\+0+)?|false|f|no|n)$"


class Classes(Kind):
    name = "other"

    def labels(self, rows: Rows, column: str) -> pa.Array:
        return class_lists(rows, column)


def one_hot_labels(rows: Rows, columns: Sequence[str]) -> pa.Array:
    """For each row, the names of the columns in which it has a 1."""
    names = pa.array([rows.written(column) for column in columns])
    if unsafe := unsafe_name(names):
        raise GrimmError(f"{rows.path}: the column name {unsafe[1]}")
    if joined := [name for name in names.to_pylist() if ";" in name]:
        raise GrimmError(f"{rows.path}: the column name '{joined[0]}' holds a ';'; rename it")
    row, column = np.nonzero(np.column_stack([_marked(rows, name) for name in columns]))
    return collected(row, names.take(column), len(rows.table))


def _marked(rows: Rows, column: str) -> np.ndarray:
    cells = rows.text(column)
    yes, no = (numpy(pc.match_substring_regex(cells, p, ignore_case=True)) for p in (_YES, _NO))
    rows.refuse(
        pa.array(~(yes | no | is_blank(cells))),
        lambda row: (
            f"{cells[row].as_py()[:60]!r} under '{rows.written(column)}' is neither 0 nor 1. "
            "Several label columns are read as one-hot columns"
        ),
    )
    return yes
