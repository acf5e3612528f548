"""The records of an input: one for each id, with a clean sequence and the user's columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Column,
    Ints,
    Mask,
    codes,
    collected,
    distinct_pairs,
    first_true,
    numpy,
    paired,
    whole,
)
from grimm.base.cells import LINE, Rows, formula_like, known_as, parsed_lists, without
from grimm.base.class_names import MISSING
from grimm.base.ec_numbers import ec_numbers
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.schemas.columns import CLUSTER_COLUMNS, find_column
from grimm.schemas.manifest import Molecule
from grimm.sources.accessions import clean_accessions, exact_text, row_ids
from grimm.sources.inputs import Readable, as_input
from grimm.sources.reader import read_rows
from grimm.sources.sequences import clean_sequences, molecule_of, stated_molecule

_NEEDED = ("accession", "sequence")
# A table may give a protein one row for each of these. CARE adds a column for each EC level.
_LISTS = {"go", "pfam", "coding_ids", "secondary_accessions", *CLUSTER_COLUMNS}
_EC_COLUMN = re.compile(r"ec(\d|all|_.*)?")


@dataclass(frozen=True)
class Records:
    rows: Rows
    """One row for each accession, sorted. `columns` lacks the id and the sequence."""
    dropped: pa.Table
    molecule: Molecule
    differences: pa.Table | None
    """For `check_differences`: each `column` in which rows of one id differ, and its `error`."""


def read_records(
    source: Readable,
    *,
    id: str | None = None,
    sequence: str | None = None,
    molecule: str | None = None,
    labels: Sequence[str] = (),
    target: str | None = None,
    columns: Sequence[str] | None = None,
    labelled: bool = False,
    for_any_recipe: bool = False,
) -> Records:
    """Read proteins or nucleotide sequences, and free the content of `source`.

    Rows that share an id may differ in their `labels`, which are merged, and in columns that are
    not among `columns`, if these are given. With `for_any_recipe`, that is left for each recipe
    to check. With `labelled`, a table without a column of labels is refused before its rows are
    judged.
    """
    stated = stated_molecule(molecule)
    required = (*_NEEDED, "ec|labels") if labelled else _NEEDED
    source = as_input(source)
    rows = read_rows(source, required, id=id, sequence=sequence)
    source.close()
    names = rows.table.column_names
    if "ec" in names and not (labels or target):
        parsed_lists(rows, "ec", ec_numbers)
    for name in sorted({"organism", "lineage", "created"} & set(names)):
        # The catalog keeps these, and `grimm sql` writes them to CSV.
        if (row := first_true(formula_like(rows.table[name]))) is not None:
            raise rows.error(row, f"the {name} would run as a formula in a spreadsheet")
    if rows.columns is None or "accession" in map(known_as, rows.columns.schema):
        accessions = clean_accessions(rows)
    else:
        accessions = row_ids(rows)
        if not id:
            log.info("%s: no id column, so ids are made from the rows; --id names one", rows.path)
    table = with_column(rows.table, "accession", accessions)
    table = with_column(table, "sequence", clean_sequences(rows))
    others = None if rows.columns is None else without(rows.columns, _NEEDED)
    rows = Rows(rows.path, table, others if others is not None and others.num_columns else None)

    empty = numpy(pc.equal(table["sequence"], ""))
    dropped = [dropped_rows(table.select(["accession", LINE]).filter(empty), "no sequence")]
    if empty.all():
        raise GrimmError(f"{rows.path}: no row has a sequence")
    order = numpy(pc.sort_indices(accessions)).astype(np.int64)
    del table
    rows = taken(rows, order[~empty[order]])
    found = molecule_of(rows, stated)
    if found == "nucleotide":
        rows = _one_spelling_per_id(rows)
    repeat = np.zeros(len(rows.table), bool)
    repeat[1:] = numpy(pc.equal(rows.table["accession"][1:], rows.table["accession"][:-1]))
    differences = _differences(rows, np.flatnonzero(repeat))
    differing = [] if differences is None else differences["column"].to_pylist()
    if not for_any_recipe or "sequence" in differing:
        check_differences(differences, rows, labels, target, columns)
    repeats = rows.table.select(["accession", LINE]).filter(repeat)
    if repeat.any():
        rows = _merged(rows, repeat, differing)
    dropped.append(dropped_rows(repeats, "repeats an accession; merged"))
    return Records(rows, pa.concat_tables(dropped), found, differences if for_any_recipe else None)


def _one_spelling_per_id(rows: Rows) -> Rows:
    """Where one id has the same sequence as DNA and as RNA, it keeps the DNA."""
    sequences = rows.table["sequence"]
    as_dna = pc.replace_substring(sequences, "U", "T")
    record = codes(rows.table["accession"])[0]
    molecule = paired(record, codes(as_dna)[0])
    spelling = paired(record, codes(sequences)[0])
    spellings = np.bincount(distinct_pairs(molecule, spelling)[0])
    return with_cells(rows, "sequence", pc.if_else(spellings[molecule] > 1, as_dna, sequences))


def taken(rows: Rows, which: Ints) -> Rows:
    columns = None if rows.columns is None else rows.columns.take(which)
    return Rows(rows.path, rows.table.take(which), columns)


def dropped_rows(table: pa.Table, reason: str) -> pa.Table:
    return pa.table(
        {
            "accession": table["accession"],
            "line": table[LINE].cast(pa.int64()),
            "reason": pa.repeat(reason, len(table)),
        }
    )


def with_column(table: pa.Table, name: str, column: Column) -> pa.Table:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, column)
    return table.append_column(name, column)


def joined_cells(rows: Ints, cells: Column, length: int) -> pa.Array:
    """For each of `length` rows, its distinct cells in one."""
    cells = whole(cells)
    alone = np.bincount(rows, minlength=length)[rows] == 1
    kept = alone | ~numpy(pc.is_in(cells, pa.array(sorted(MISSING))))
    return pc.binary_join(collected(rows[kept], cells.filter(kept), length), ";").cast(TEXT)


def _mergeable(
    differing: Collection[str],
    names: list[str],
    labels: Sequence[str],
    target: str | None,
    columns: Sequence[str] | None,
) -> set[str]:
    """Of the columns in which rows of one id differ, those whose cells may be joined."""
    lists = {name for name in differing if name in _LISTS or _EC_COLUMN.fullmatch(name)}
    lists |= {found for label in labels or ["labels"] if (found := find_column(label, names))}
    if columns is not None:
        lists |= set(differing) - {find_column(name, names) for name in columns}
    return lists - {"sequence", find_column(target, names) if target else None}


def _differences(rows: Rows, again: Ints) -> pa.Table | None:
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


def check_differences(
    differences: pa.Table | None,
    rows: Rows,
    labels: Sequence[str],
    target: str | None,
    columns: Sequence[str] | None,
) -> None:
    """Refuse rows that share an id, and differ in a column that is kept and cannot be joined."""
    if differences is None:
        return
    errors = {each["column"]: each["error"] for each in differences.to_pylist()}
    allowed = _mergeable(errors, [*errors, *rows.table.column_names], labels, target, columns)
    for name, error in errors.items():
        if name not in allowed:
            raise GrimmError(
                f"{rows.path}, {error}. "
                "Give --id none to make each row a record, or name another column with --id"
            )


def _merged(rows: Rows, repeat: Mask, differing: list[str]) -> Rows:
    """One row for each accession, with the cells of the `differing` columns joined."""
    table = rows.table
    if differing:
        log.warning(
            "%s: %d rows repeat an id; their cells of %s are joined",
            *(rows.path, repeat.sum(), ", ".join(f"'{rows.written(name)}'" for name in differing)),
        )
    merged = taken(rows, np.flatnonzero(~repeat))
    record = np.cumsum(~repeat) - 1
    for name in differing:
        merged = with_cells(
            merged, name, joined_cells(record, exact_text(table[name]), len(merged.table))
        )
    return merged


def with_cells(rows: Rows, name: str, cells: Column) -> Rows:
    """The rows with other cells in one column, under both of its names."""
    columns = rows.columns
    for place, field in enumerate([] if columns is None else columns.schema):
        if columns is not None and known_as(field) == name:
            columns = columns.set_column(place, field.with_type(cells.type), cells)
    return replace(rows, table=with_column(rows.table, name, cells), columns=columns)
