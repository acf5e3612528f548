"""The one reader: any input as rows, under GRIMM's names for the columns and under the user's."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, numpy
from grimm.base.cells import KNOWN_AS, LINE, Rows, text_cells
from grimm.base.errors import GrimmError
from grimm.schemas.columns import SPELLINGS, column_name, folded
from grimm.sources.accessions import sequence_ids
from grimm.sources.delimited import parse_delimited
from grimm.sources.fasta import fasta_cells, is_fasta
from grimm.sources.flatfile import is_flat_file, read_flat_file
from grimm.sources.formats import arrow_cells, is_json, json_cells, parquet_cells, workbook_cells
from grimm.sources.header import Cells, NoHeader, Wanted, index_place
from grimm.sources.inputs import PARQUET, Input, Readable, as_input

__all__ = ["NO_ID", "NoHeader", "read_rows"]

NO_ID = "none"
# What pandas calls an index without a name, in CSV and in Parquet.
_UNNAMED = re.compile(r"|Unnamed: [\d.]+|__index_level_\d+__")


def read_rows(
    given: Readable,
    required: Sequence[str] = ("accession",),
    *,
    id: str | None = None,
    sequence: str | None = None,
    headerless: Sequence[str] = (),
) -> Rows:
    """The rows of a table, a FASTA file or a flat file. Empty rows are left out.

    `required` are GRIMM's names or the user's; either column meets "a|b". `id` and `sequence`
    name those two columns. Rows without ids get them from their sequences. `headerless` names the
    first columns of a file that has no header.
    """
    source = as_input(given)
    if source.table is None and is_flat_file(source):
        if sequence or id:
            raise NoHeader(f"{source}: a flat file has no columns for --id or --sequence to name")
        return Rows(str(source), read_flat_file(source).rename_columns({"line": LINE}))
    if id and (folded(id) == folded(sequence) if sequence else column_name(id) == "sequence"):
        raise GrimmError(f"{source}: '{id}' holds the sequences; --id none makes ids from them")
    chosen = {"sequence": sequence} if sequence else {}
    if id:
        chosen["accession"] = "" if id.lower() == NO_ID else id
    wanted = Wanted(required, chosen, headerless)
    rows = _named(source, _cells(source, wanted), wanted)
    names = rows.table.column_names
    if "accession" in names or "sequence" not in names:
        return rows
    table = rows.table.append_column("accession", sequence_ids(rows.table["sequence"]))
    return Rows(rows.path, table, rows.columns)


def _cells(source: Input, wanted: Wanted) -> Cells:
    if source.table is not None:
        return arrow_cells(source, source.table, wanted)
    if source.text is None:
        parse = parquet_cells if source.content.startswith(PARQUET) else workbook_cells
        return parse(source, wanted)
    if is_fasta(source.text):
        return fasta_cells(source, source.text, wanted)
    if is_json(source.text):
        return json_cells(source, source.text, wanted)
    return parse_delimited(source, source.text, wanted)


def _named(source: Input, cells: Cells, wanted: Wanted) -> Rows:
    ours: dict[str, pa.ChunkedArray] = {}
    theirs: dict[str, tuple[str, pa.ChunkedArray]] = {}
    for place, (written, name, column) in enumerate(_columns(source, cells, wanted), 1):
        clean = _cleaned(source, written, name, column)
        if name in ours and clean.equals(ours[name]):
            continue
        if name in ours and name in SPELLINGS:
            line = cells.header.line
            raise GrimmError(f"{source}, line {line}: two columns are named '{written}'")
        if name in ours or name == LINE or written in theirs:
            written, name = f"{written} {place}", f"{name} {place}"
        ours[name] = clean
        theirs[written] = name, column if cells.typed else clean
    fields = [
        pa.field(written, column.type, metadata={KNOWN_AS: name})
        for written, (name, column) in theirs.items()
    ]
    table = pa.table({**ours, LINE: cells.lines})
    original = pa.table([column for _, column in theirs.values()], schema=pa.schema(fields))
    keep = _hold_values({written: ours[name] for written, (name, _) in theirs.items()}, len(table))
    if not keep.any():
        raise GrimmError(f"{source}: no rows below the header")
    if not keep.all():
        table, original = table.filter(keep), original.filter(keep)
    return Rows(str(source), table, original)


def _columns(
    source: Input, cells: Cells, wanted: Wanted
) -> Iterator[tuple[str, str, pa.ChunkedArray]]:
    """The user's name, GRIMM's name and the cells of each column, but for row numbers."""
    names = wanted.names(cells.header)
    if wanted.chosen and wanted.lacking(names):
        names = Wanted().names(cells.header)  # the file has no header, so nothing can be chosen
    has_id = "accession" in names or "accession" in wanted.chosen
    needs_id = "accession" in wanted.required and not has_id and "sequence" not in names
    index = index_place(names)
    for place, (cell, name, column) in enumerate(
        zip(cells.header.cells, names, cells.columns, strict=True)
    ):
        written = cell.strip()
        if name in SPELLINGS or not _UNNAMED.fullmatch(written):
            yield written, name, column
            continue
        texts = pc.utf8_trim_whitespace(text_cells(column))
        if place == index and needs_id:
            if _counts_rows(texts):
                raise NoHeader(f"{source}: no 'Entry' column, and the index only counts the rows")
        elif _all_match(texts, r"^\d*$" if place == 0 or written else "^$"):
            continue
        is_id = place == index and not has_id
        yield f"Column {place + 1}", "accession" if is_id else f"column{place + 1}", column


def _all_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, pattern)).as_py() is not False


def _counts_rows(texts: pa.ChunkedArray) -> bool:
    filled = texts.filter(pc.not_equal(texts, "")).to_pylist()
    return any(filled == [str(start + n) for n in range(len(filled))] for start in (0, 1))


def _is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _cleaned(source: Input, written: str, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed text, but a typed column that GRIMM has no name for stays as it is."""
    if name not in SPELLINGS and not _is_text(column):
        return column
    try:
        column = text_cells(column)
    except pa.ArrowException:
        raise GrimmError(
            f"{source}: the column '{written}' holds {column.type}, not text"
        ) from None
    if name == "sequence":  # cleaned later, and most of the file
        return column
    if pc.all(pc.string_is_ascii(column)).as_py():
        return pc.ascii_trim_whitespace(column)
    return pc.utf8_normalize(pc.utf8_trim_whitespace(column), "NFC")


def _hold_values(columns: dict[str, pa.ChunkedArray], length: int) -> Mask:
    """The rows that are not empty, and do not repeat the header as tables joined by `cat` do."""
    filled = np.zeros(length, bool)
    repeats_header = np.full(length, not all(name.startswith("Column ") for name in columns))
    for written, column in columns.items():
        if filled.all() and not repeats_header.any():
            break
        if not _is_text(column):
            filled |= numpy(pc.is_valid(column))
            repeats_header[:] = False
            continue
        filled |= (numpy(pc.binary_length(column)) > 0) & ~numpy(pc.utf8_is_space(column))
        if not written.startswith("Column "):
            # Each of the joined files may start with a byte order mark.
            repeats_header &= numpy(pc.is_in(column, pa.array([written, "\ufeff" + written])))
    return filled & ~repeats_header
