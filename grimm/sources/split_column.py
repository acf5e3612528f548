"""Read a split that was made elsewhere from a column of partitions or of fold numbers."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import codes, numpy, positions
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.protocols.partitions import EXCLUDED, PARTITIONS, TEST, TRAIN, VALIDATION, Partitions
from grimm.schemas.recipe import MAX_FOLDS
from grimm.sources.split_folder import partition_named

_WHOLE = r"^\d{1,9}(\.0*)?$"
_YES, _NO = ("true", "1", "1.0", "yes"), ("false", "0", "0.0", "no")


def stated_partitions(table: Table, column: str) -> tuple[Partitions, list[str]]:
    """For each fold, each row's partition, and notes on how the column was taken."""
    table = table.with_cells(column, table.text(column))
    cells = table.cells[column]
    table.refuse(
        pc.match_substring(cells, ";"),  # as the cells of rows that share an id are joined
        lambda row: (
            f"one id has '{cells[row]}' under '{column}'. Give --id none to make each row a record"
        ),
    )
    unlisted = is_blank(cells) | numpy(pc.equal(pc.ascii_lower(cells), "excluded"))
    if unlisted.all():
        raise GrimmError(f"{table.place}: the column '{column}' is empty")
    rows = np.flatnonzero(~unlisted)
    rows = rows[np.argsort(table.lines[rows])]  # so that an error names the first bad line
    read = _from_folds if re.match(r"-?\d", cells[rows[0]].as_py()) else _from_names
    listed, notes = read(table.take(rows), column)
    partitions = np.full((len(listed), len(table)), EXCLUDED, np.int8)
    partitions[:, rows] = listed
    if unlisted.any():
        notes.append(f"Rows that '{column}' puts in no partition are excluded: {unlisted.sum():,}.")
    return partitions, notes


def _from_folds(table: Table, column: str) -> tuple[Partitions, list[str]]:
    cells = table.cells[column]
    table.refuse(
        pc.invert(pc.match_substring_regex(cells, _WHOLE)),
        lambda row: f"{cells[row].as_py()[:60]!r} under '{column}' is no fold's number",
    )
    number = table.numbers(column).astype(np.int64)
    folds = np.unique(number)
    if folds[0] > 1 or (np.diff(folds) > 1).any() or not 2 <= len(folds) <= MAX_FOLDS:
        listed = ", ".join(map(str, folds[:10])) + (", ..." if len(folds) > 10 else "")
        raise GrimmError(
            f"{table.place}: '{column}' must number 2 to {MAX_FOLDS} folds from 0 or 1 without a "
            f"gap, unlike {listed}"
        )
    note = (
        f"Folds 1 to {len(folds)} test the rows that have {folds[0]} to {folds[-1]} under "
        f"'{column}', and each trains on the rest."
    )
    return np.where(number == folds[:, None], TEST, TRAIN).astype(np.int8), [note]


def _from_names(table: Table, column: str) -> tuple[Partitions, list[str]]:
    cell, written = codes(table.cells[column])
    names = pa.array([partition_named(name) or "" for name in written.to_pylist()])
    partition = positions(names, pa.array(PARTITIONS))[cell].astype(np.int8)
    table.refuse(
        partition < 0,
        lambda row: (
            f"{written[cell[row]].as_py()[:60]!r} under '{column}' is none of train, "
            "validation, validation2, test, test1 and test2"
        ),
    )
    notes = []
    if (flag := table.find("validation")) and flag != column:
        cells = pc.ascii_lower(table.text(flag))
        yes, no = (numpy(pc.is_in(cells, pa.array(words))) for words in (_YES, _NO))
        if yes.any():
            table.refuse(
                ~(yes | no | is_blank(cells)),
                lambda row: f"{cells[row].as_py()[:60]!r} under '{flag}' is neither true nor false",
            )
            table.refuse(
                yes & ~np.isin(partition, (TRAIN, VALIDATION)),
                lambda row: f"'{flag}' flags a row that '{column}' puts in {written[cell[row]]}",
            )
            partition[yes] = VALIDATION
            notes.append(f"The rows that '{flag}' flags are in validation: {yes.sum():,}.")
    if not 0 < (partition == TRAIN).sum() < len(table):
        raise GrimmError(f"{table.place}: '{column}' must give rows to train, and hold others out")
    return partition[None], notes
