"""The records of a table: one for each id, sorted, with a clean sequence."""

import re
from collections.abc import Collection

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
from grimm.base.cells import MISSING
from grimm.base.column_names import CLUSTER_COLUMNS, column_name
from grimm.base.ec_numbers import ec_numbers
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.members import molecule_of, with_clean_sequences
from grimm.core.table import Table
from grimm.schemas.recipe import Selection
from grimm.schemas.roles import Member
from grimm.sources.accessions import accessions_of, exact_text, row_ids
from grimm.sources.members import FAULTS
from grimm.sources.reader import ROW_NUMBERS
from grimm.sources.roles import stated_kind

# The column that holds the ids that GRIMM made.
MADE_IDS = "id (made)"
# A table may give a protein one row for each of these. CARE adds a column for each EC level.
_LISTS = {"labels", "go", "pfam", "coding_ids", "secondary_accessions", *CLUSTER_COLUMNS}
_EC_COLUMN = re.compile(r"ec(\d|all|_.*)?")


def records_of(
    table: Table, selection: Selection | None
) -> tuple[Table, pa.Table, pa.Table | None]:
    """The records, the rows that are dropped, and for `check_differences` how merged rows differ.

    Rows that share an id may differ in the labels that `selection` names, and in the columns that
    it does not keep. Without a `selection`, each recipe checks that later.
    """
    if (ec := table.usual("ec")) and not (
        selection and (selection.target_columns or selection.kind)
    ):
        table.lists(ec, ec_numbers)  # now, while an error can still name its own line
    ids = _ids(table)
    are_several = table.roles.several_members  # their cells are clean already
    table = table if are_several else with_clean_sequences(table)
    table = table.with_cells(_id_column(table), ids, derived=True)
    empty = numpy(pc.equal(proteins_of(table)["sequence"], ""))
    dropped = [dropped_rows(table, empty, "no sequence")]
    if are_several:
        dropped[0] = dropped[0].set_column(
            2, "reason", table.text(FAULTS).filter(empty).cast("string")
        )
    if empty.all():
        cause = f"every row is dropped, as for {dropped[0]['reason'][0]}"
        raise GrimmError(f"{table.place}: {cause if are_several else 'no row has a sequence'}")
    order = numpy(pc.sort_indices(ids)).astype(np.int64)
    table = table.take(order[~empty[order]])
    if not are_several:
        member = Member(column=str(table.roles.sequence), kind=molecule_of(table))
        table = table.with_roles(members=[member])
    if table.roles.kind_of_rows == "nucleotide":
        table = _one_spelling_per_id(table)

    ids = proteins_of(table)["accession"]
    repeat = np.append(False, numpy(pc.equal(ids[1:], ids[:-1]))).astype(bool)
    dropped.append(dropped_rows(table, repeat, "repeats an accession; merged"))
    differences = _differences(table, np.flatnonzero(repeat))
    differing = [] if differences is None else differences["column"].to_pylist()
    if selection or table.roles.sequence in differing:
        check_differences(differences, table, selection or Selection())
    if repeat.any():
        table = _merged(table, repeat, differing)
    return table, pa.concat_tables(dropped), None if selection else differences


def _ids(table: Table) -> pa.Array:
    return accessions_of(table) if table.roles.id_column else row_ids(table)


def with_ids(table: Table) -> Table:
    """Rows that `proteins_of` can read. Unlike records, they may repeat an id."""
    return table.with_cells(_id_column(table), _ids(table), derived=True)


def _id_column(table: Table) -> str:
    return table.roles.id_column or MADE_IDS


def proteins_of(records: Table) -> pa.Table:
    """The records' `accession` and `sequence`."""
    columns = records.cells.select([_id_column(records), records.roles.sequence])
    return pa.table(columns.columns, ["accession", "sequence"])


def dropped_rows(records: Table, rows: Mask, reason: str) -> pa.Table:
    columns = {
        "accession": proteins_of(records)["accession"].filter(rows),
        "line": records.lines[rows].astype(np.int64),
        "reason": pa.repeat(reason, int(rows.sum())),
    }
    return pa.table(columns)


def _one_spelling_per_id(table: Table) -> Table:
    """Where one id has the same sequence as DNA and as RNA, it keeps the DNA."""
    ids, sequences = proteins_of(table).columns
    as_dna = pc.replace_substring(sequences, "U", "T")
    record = codes(ids)[0]
    molecule = paired(record, codes(as_dna)[0])
    spelling = paired(record, codes(sequences)[0])
    spellings = np.bincount(distinct_pairs(molecule, spelling)[0])
    chosen = pc.if_else(spellings[molecule] > 1, as_dna, sequences)
    return table.with_cells(str(table.roles.sequence), chosen)


def joined_cells(rows: Ints, cells: Column, length: int) -> pa.Array:
    """For each of `length` rows, its distinct cells in one."""
    cells = whole(cells)
    alone = np.bincount(rows, minlength=length)[rows] == 1
    kept = alone | ~numpy(pc.is_in(cells, pa.array(sorted(MISSING))))
    return pc.binary_join(collected(rows[kept], cells.filter(kept), length), ";").cast(TEXT)


def _differences(table: Table, again: Ints) -> pa.Table | None:
    """Each `column` in which a row of `again` differs from the one before, and its `error`."""
    found, sequence = [], table.roles.sequence
    earlier, later = table.take(again - 1), table.take(again)
    for name in dict.fromkeys([str(sequence), *_data_columns(table)]) if len(again) else ():
        row = first_true(pc.not_equal(exact_text(earlier, name), exact_text(later, name)))
        if row is not None:
            what = "sequence" if name == sequence else f"'{name}'"
            error = (
                f"line {later.lines[row]}: {proteins_of(later)['accession'][row]} has another "
                f"{what} on line {earlier.lines[row]}"
            )
            found.append({"column": name, "error": error})
    return pa.Table.from_pylist(found) if found else None


def _data_columns(table: Table) -> list[str]:
    return [name for name in table.names if name != ROW_NUMBERS]


def check_differences(differences: pa.Table | None, table: Table, selection: Selection) -> None:
    """Refuse rows that share an id, and differ in a column that is kept and cannot be joined."""
    if differences is None:
        return
    errors = {each["column"]: each["error"] for each in differences.to_pylist()}
    allowed = _mergeable(errors, table, selection)
    for name, error in errors.items():
        if name not in allowed:
            raise GrimmError(
                f"{table.place}, {error}. "
                "Give --id none to make each row a record, or name another column with --id"
            )


def _mergeable(differing: Collection[str], table: Table, selection: Selection) -> set[str | None]:
    """Of the columns in which rows of one id differ, those whose cells may be joined."""
    keys = {name: column_name(name) for name in differing}
    lists: set[str | None] = {n for n, k in keys.items() if k in _LISTS or _EC_COLUMN.fullmatch(k)}
    if (kept := selection.carried_columns) is not None:
        lists |= set(differing) - set(map(table.meant, kept))
    target = set(map(table.meant, selection.target_columns or ["labels"]))
    kind = stated_kind(selection)
    lists = lists - target if kind and not kind.has_labels else lists | target
    return lists - {table.roles.sequence}


def _merged(table: Table, repeat: Mask, differing: list[str]) -> Table:
    """One row for each accession, with the cells of the `differing` columns joined."""
    if differing:
        log.warning(
            "%s: %d rows repeat an id; their cells of %s are joined",
            *(table.place, repeat.sum(), ", ".join(f"'{name}'" for name in differing)),
        )
    records, record = table.take(np.flatnonzero(~repeat)), np.cumsum(~repeat) - 1
    for name in differing:
        cells = joined_cells(record, exact_text(table, name), len(records))
        records = records.with_cells(name, cells)
    return records
