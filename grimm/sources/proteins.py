"""The records of an input: one for each id, with a clean sequence and the user's columns."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import codes, distinct_pairs, first_true, numpy, paired, whole, with_column
from grimm.base.cells import LINE, Rows, formula_like, known_as, parsed_lists, without
from grimm.base.ec_numbers import ec_numbers
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.schemas.manifest import Molecule
from grimm.schemas.selection import Selection
from grimm.sources.accessions import clean_accessions, row_ids
from grimm.sources.inputs import Readable, as_input
from grimm.sources.reader import read_rows
from grimm.sources.repeated_ids import check_differences, find_differences, merged
from grimm.sources.sequences import clean_sequences, molecule_of, stated_molecule

_NEEDED = ("accession", "sequence")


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
    selection: Selection | None = None,
    labelled: bool = False,
) -> Records:
    """Read proteins or nucleotide sequences, and free the content of `source`.

    Rows that share an id are merged. They may differ in the labels that `selection` names, and in
    the columns that it does not keep. Without a `selection`, each recipe checks that later.
    With `labelled`, a table without a column of labels is refused before its rows are judged.
    """
    stated = stated_molecule(molecule)
    required = (*_NEEDED, "ec|labels") if labelled else _NEEDED
    source = as_input(source)
    rows = read_rows(source, required, id=id, sequence=sequence)
    with ThreadPoolExecutor(1) as meanwhile:
        closed = meanwhile.submit(source.close)  # it takes the checksum first
        _check_cells(rows, selection)
        accessions = _accessions(rows, id)
        closed.result()
        sorting = meanwhile.submit(pc.sort_indices, accessions)
        table = with_column(rows.table, "accession", accessions)
        table = with_column(table, "sequence", whole(clean_sequences(rows)))
    rows = Rows(rows.path, table, without(rows.columns, _NEEDED))

    empty = numpy(pc.equal(table["sequence"], ""))
    dropped = [dropped_rows(table.select(["accession", LINE]).filter(empty), "no sequence")]
    if empty.all():
        raise GrimmError(f"{rows.path}: no row has a sequence")
    order = numpy(sorting.result()).astype(np.int64)
    del table
    rows = rows.take(order[~empty[order]])
    found = molecule_of(rows, stated)
    if found == "nucleotide":
        rows = _one_spelling_per_id(rows)
    repeat = np.zeros(len(rows.table), bool)
    repeat[1:] = numpy(pc.equal(rows.table["accession"][1:], rows.table["accession"][:-1]))
    differences = find_differences(rows, np.flatnonzero(repeat))
    differing = [] if differences is None else differences["column"].to_pylist()
    if selection or "sequence" in differing:
        check_differences(differences, rows, selection or Selection())
    repeats = rows.table.select(["accession", LINE]).filter(repeat)
    if repeat.any():
        rows = merged(rows, repeat, differing)
    dropped.append(dropped_rows(repeats, "repeats an accession; merged"))
    return Records(rows, pa.concat_tables(dropped), found, None if selection else differences)


def _check_cells(rows: Rows, selection: Selection | None) -> None:
    names = rows.table.column_names
    if "ec" in names and not (selection and selection.target_columns):
        parsed_lists(rows, "ec", ec_numbers)
    for name in sorted({"organism", "lineage", "created"} & set(names)):
        # The catalog keeps these, and `grimm sql` writes them to CSV.
        if (row := first_true(formula_like(rows.table[name]))) is not None:
            raise rows.error(row, f"the {name} would run as a formula in a spreadsheet")


def _accessions(rows: Rows, id: str | None) -> pa.Array:
    if rows.columns is None or "accession" in map(known_as, rows.columns.schema):
        return clean_accessions(rows)
    if not id:
        log.info("%s: no id column, so ids are made from the rows; --id names one", rows.path)
    return row_ids(rows)


def _one_spelling_per_id(rows: Rows) -> Rows:
    """Where one id has the same sequence as DNA and as RNA, it keeps the DNA."""
    sequences = rows.table["sequence"]
    as_dna = pc.replace_substring(sequences, "U", "T")
    record = codes(rows.table["accession"])[0]
    molecule = paired(record, codes(as_dna)[0])
    spelling = paired(record, codes(sequences)[0])
    spellings = np.bincount(distinct_pairs(molecule, spelling)[0])
    return rows.with_cells("sequence", pc.if_else(spellings[molecule] > 1, as_dna, sequences))


def dropped_rows(table: pa.Table, reason: str) -> pa.Table:
    return pa.table(
        {
            "accession": table["accession"],
            "line": table[LINE].cast(pa.int64()),
            "reason": pa.repeat(reason, len(table)),
        }
    )
