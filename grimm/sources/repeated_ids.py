"""Rows that share an id: where they may differ, and how they become one record."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, Ints, Mask, collected, first_true, numpy, whole
from grimm.base.cells import LINE, Rows
from grimm.base.class_names import MISSING
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.schemas.columns import CLUSTER_COLUMNS, find_column
from grimm.schemas.selection import Selection
from grimm.sources.accessions import exact_text

# A table may give a protein one row for each of these. CARE adds a column for each EC level.
_LISTS = {"go", "pfam", "coding_ids", "secondary_accessions", *CLUSTER_COLUMNS}
_EC_COLUMN = re.compile(r"ec(\d|all|_.*)?")


def joined_cells(rows: Ints, cells: Column, length: int) -> pa.Array:
    """For each of `length` rows, its distinct cells in one."""
    cells = whole(cells)
    alone = np.bincount(rows, minlength=length)[rows] == 1
    kept = alone | ~numpy(pc.is_in(cells, pa.array(sorted(MISSING))))
    return pc.binary_join(collected(rows[kept], cells.filter(kept), length), ";").cast(TEXT)


def _mergeable(differing: Collection[str], names: list[str], selection: Selection) -> set[str]:
    """Of the columns in which rows of one id differ, those whose cells may be joined."""
    lists = {name for name in differing if name in _LISTS or _EC_COLUMN.fullmatch(name)}
    labels = selection.label_columns or ["labels"]
    lists |= {found for label in labels if (found := find_column(label, names))}
    if (kept := selection.carried_columns) is not None:
        lists |= set(differing) - {find_column(name, names) for name in kept}
    return lists - {"sequence", find_column(selection.target, names) if selection.target else None}


def find_differences(rows: Rows, again: Ints) -> pa.Table | None:
    """The columns in which a row of `again` differs from the one before it, if there are any."""
    table, found = rows.table, []
    for name in dict.fromkeys(["sequence", *table.column_names]) if len(again) else ():
        earlier, later = (exact_text(table[name].take(each)) for each in (again - 1, again))
        if name != LINE and (first := first_true(pc.not_equal(earlier, later))) is not None:
            row = int(again[first])
            what = "sequence" if name == "sequence" else f"'{rows.written(name)}'"
            error = (
                f"line {table[LINE][row]}: {table['accession'][row]} has another {what} "
                f"on line {table[LINE][row - 1]}"
            )
            found.append({"column": name, "error": error})
    return pa.Table.from_pylist(found) if found else None


def check_differences(differences: pa.Table | None, rows: Rows, selection: Selection) -> None:
    """Refuse rows that share an id, and differ in a column that is kept and cannot be joined."""
    if differences is None:
        return
    errors = {each["column"]: each["error"] for each in differences.to_pylist()}
    allowed = _mergeable(errors, [*errors, *rows.table.column_names], selection)
    for name, error in errors.items():
        if name not in allowed:
            raise GrimmError(
                f"{rows.path}, {error}. "
                "Give --id none to make each row a record, or name another column with --id"
            )


def merged(rows: Rows, repeat: Mask, differing: list[str]) -> Rows:
    """One row for each accession, with the cells of the `differing` columns joined."""
    table = rows.table
    if differing:
        log.warning(
            "%s: %d rows repeat an id; their cells of %s are joined",
            *(rows.path, repeat.sum(), ", ".join(f"'{rows.written(name)}'" for name in differing)),
        )
    records, record = rows.take(np.flatnonzero(~repeat)), np.cumsum(~repeat) - 1
    for name in differing:
        cells = joined_cells(record, exact_text(table[name]), len(records.table))
        records = records.with_cells(name, cells)
    return records
