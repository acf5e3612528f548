"""The one reader: any input as a table. Only a data frame's index has a role yet."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Ints, Mask, numpy
from grimm.base.cells import is_text, text_cells, trimmed
from grimm.base.column_names import SPELLINGS, column_name
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table, derived
from grimm.sources.delimited import parse_delimited
from grimm.sources.fasta import fasta_cells, is_fasta
from grimm.sources.flatfile import is_flat_file, read_flat_file
from grimm.sources.formats import arrow_cells, is_json, json_cells, parquet_cells, workbook_cells
from grimm.sources.gaf import gaf_cells, is_gaf, without_negated
from grimm.sources.header import Cells, Header, Need, NoRows, find_header
from grimm.sources.inputs import PARQUET, Input, Readable, as_input

# The column that holds an unnamed index of whole numbers, which may only count the rows.
ROW_NUMBERS = "row number"
# What pandas calls an index without a name, in CSV and in Parquet.
_UNNAMED = re.compile(r"|Unnamed: [\d.]+|__index_level_\d+__")


def read_table(
    given: Readable, needs: Sequence[Need] = (), headerless: Sequence[str] = ()
) -> Table:
    """The rows of a table, a FASTA file or a flat file. Empty rows are left out.

    `headerless` names the first columns of a file that has no header.
    """
    source = as_input(given)
    if source.table is None and is_flat_file(source):
        entries = read_flat_file(source)
        find_header(source, [Header(0, entries.column_names)], needs)
        cells, lines = derived(entries.drop_columns("line")), numpy(entries["line"])
        return Table(str(source), cells, lines, positions=np.arange(len(lines)))
    return without_negated(table_of(source, _cells(source, needs, headerless)))


def _cells(source: Input, needs: Sequence[Need], headerless: Sequence[str]) -> Cells:
    if source.table is not None:
        return arrow_cells(source, source.table, needs)
    if source.text is None:
        parse = parquet_cells if source.content.startswith(PARQUET) else workbook_cells
        return parse(source, needs)
    for recognises, parser in ((is_fasta, fasta_cells), (is_json, json_cells), (is_gaf, gaf_cells)):
        if recognises(source.text):
            return parser(source, source.text, needs)
    return parse_delimited(source, source.text, needs, headerless)


def table_of(source: Input, cells: Cells) -> Table:
    """With a name of its own for each column."""
    header = cells.header
    columns: dict[str, pa.ChunkedArray] = {}
    index = numbers = None
    for place, (cell, column) in enumerate(zip(header.cells, cells.columns, strict=True)):
        name, column = cell.strip(), column if cells.typed else trimmed(column)
        if _UNNAMED.fullmatch(name):
            if _all_match(column, r"^\d*$" if place == 0 or name else "^$"):
                numbers = column if place == header.index_place else numbers
                continue
            name = f"Column {place + 1}"
        if name in columns and column.equals(columns[name]):
            continue
        if name in columns and column_name(name) in SPELLINGS:
            raise GrimmError(f"{source}, line {header.line}: two columns are named '{name}'")
        while name in columns:
            name = f"{name} {place + 1}"
        columns[name] = column
        index = name if place == header.index_place else index
    table = Table(str(source), pa.table(columns), cells.lines).with_roles(id=index)
    keep, repeats = _hold_values(columns, len(table))
    if not keep.any():
        raise NoRows(f"{source}: no rows below the header")
    if repeats:
        log.info("%s: rows that repeat the header are left out: %d", source, repeats)
    if numbers is not None:
        table = table.with_cells(ROW_NUMBERS, numbers, derived=True)
    table = replace(table, positions=_positions(source, cells, keep))
    return table if keep.all() else table.take(np.flatnonzero(keep))


def _positions(source: Input, cells: Cells, keep: Mask) -> Ints:
    """As pandas numbers the rows: a row of empty cells counts, but a blank line does not."""
    counts = np.ones(len(keep), bool)
    left_out = np.flatnonzero(~keep[: np.flatnonzero(keep)[-1]])
    if len(left_out) and source.text is not None and not cells.typed:
        lines = source.text.split(b"\n")
        counts[left_out] = [bool(lines[line - 1].strip(b" ")) for line in cells.lines[left_out]]
    return np.cumsum(counts) - 1


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    texts = trimmed(text_cells(column))
    return pc.all(pc.match_substring_regex(texts, pattern)).as_py() is not False


def _hold_values(columns: dict[str, pa.ChunkedArray], length: int) -> tuple[Mask, int]:
    """The rows that are not empty and do not repeat the header, as in tables joined by `cat`."""
    filled = np.zeros(length, bool)
    repeats_header = np.full(length, not all(name.startswith("Column ") for name in columns))
    for name, column in columns.items():
        if filled.all() and not repeats_header.any():
            break
        if not is_text(column):
            filled |= numpy(pc.is_valid(column))
            repeats_header[:] = False
            continue
        column = column.cast(TEXT).fill_null("")
        filled |= (numpy(pc.binary_length(column)) > 0) & ~numpy(pc.utf8_is_space(column))
        if not name.startswith("Column "):
            # Each of the joined files may start with a byte order mark.
            repeats_header &= numpy(pc.is_in(column, pa.array([name, "\ufeff" + name])))
    return filled & ~repeats_header, int(repeats_header.sum())
