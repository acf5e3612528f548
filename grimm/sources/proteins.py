"""Proteins from a table, a FASTA file or a Swiss-Prot flat file."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Ints, collected, first_true, numpy, whole
from grimm.base.cells import LINE, Rows, formula_like, is_blank, parsed_lists
from grimm.sources.cleaning import clean_accessions, clean_sequences
from grimm.sources.fasta import is_fasta, parse_fasta
from grimm.sources.flatfile import is_flat_file, read_flat_file
from grimm.sources.labels import ec_numbers
from grimm.sources.table import is_text, parse_delimited, parse_table
from grimm.sources.text import as_text, read_bytes, reading

_NEEDED = ("accession", "sequence")


def read_proteins(path: Path, *, labelled: bool = False) -> tuple[pa.Table, pa.Table]:
    """One row per accession, sorted, with all of the file's columns; and the rows left out.

    With `labelled`, a table without a column of labels is refused before its rows are judged.
    """
    rows = Rows(path, _read_rows(path, (*_NEEDED, "ec|labels") if labelled else _NEEDED))
    if "ec" in rows.table.column_names:
        parsed_lists(rows, "ec", ec_numbers)
    for name in sorted({"organism", "lineage", "created"} & set(rows.table.column_names)):
        # The catalog keeps these, and `grimm sql` writes them to CSV.
        if (row := first_true(formula_like(rows.table[name]))) is not None:
            raise rows.error(row, f"the {name} would run as a formula in a spreadsheet")
    table = with_column(rows.table, "accession", clean_accessions(rows))
    table = with_column(table, "sequence", clean_sequences(rows))
    empty = pc.equal(table["sequence"], "")
    dropped = [dropped_rows(table.filter(empty), "no sequence")]
    if len(dropped[0]):
        table = table.filter(pc.invert(empty))
    table, repeats = _merge_repeats(Rows(path, table.sort_by("accession")))
    dropped.append(dropped_rows(repeats, "repeats an accession; merged"))
    return table, pa.concat_tables(dropped)


def dropped_rows(table: pa.Table, reason: str) -> pa.Table:
    return pa.table(
        {
            "accession": table["accession"],
            "line": table[LINE].cast(pa.int64()),
            "reason": pa.repeat(reason, len(table)),
        }
    )


def with_column(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, column)
    return table.append_column(name, column)


def joined_cells(rows: Ints, cells: pa.Array, length: int) -> pa.Array:
    """For each of `length` rows, its distinct cells in one."""
    filled = ~is_blank(cells)
    return pc.binary_join(collected(rows[filled], cells.filter(filled), length), ";").cast(TEXT)


def _read_rows(path: Path, required: tuple[str, ...]) -> pa.Table:
    with reading(path):
        flat = is_flat_file(path)
    if flat:
        return read_flat_file(path).rename_columns({"line": LINE})
    data = read_bytes(path)
    if not is_text(data):
        return parse_table(path, data, required)
    text = as_text(path, data)
    del data
    if not is_fasta(text):
        return parse_delimited(path, text, required)
    records = parse_fasta(path, text)
    first_words = pc.replace_substring_regex(records["header"], r"\s.*", "")
    return pa.table(
        {"accession": first_words, "sequence": records["sequence"], LINE: records["line"]}
    )


def _merge_repeats(rows: Rows) -> tuple[pa.Table, pa.Table]:
    table = rows.table
    accessions, sequences = whole(table["accession"]), whole(table["sequence"])
    repeat = np.zeros(len(table), bool)
    repeat[1:] = numpy(pc.equal(accessions[1:], accessions[:-1]))
    if not repeat.any():
        return table, table[:0]
    again = np.flatnonzero(repeat)
    differs = again[numpy(pc.not_equal(sequences.take(again), sequences.take(again - 1)))]
    if len(differs):
        row = int(differs[0])
        raise rows.error(
            row, f"{accessions[row]} has another sequence on line {table[LINE][row - 1]}"
        )
    merged = table.filter(~repeat)
    protein = np.cumsum(~repeat) - 1
    for name in set(table.column_names) - {*_NEEDED, LINE}:
        merged = with_column(merged, name, joined_cells(protein, whole(table[name]), len(merged)))
    return merged, table.filter(repeat)
