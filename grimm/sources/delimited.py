"""Tables of text, delimited by tabs, commas, semicolons, bars or spaces."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from grimm.base.arrays import TEXT, concatenated, first_true, numpy
from grimm.base.column_names import SPELLINGS, column_name, folded
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.sources.header import (
    HEADER_WITHIN_LINES,
    Cells,
    Header,
    Need,
    NoHeader,
    NoRows,
    find_header,
)
from grimm.sources.inputs import MAX_LINE_BYTES

DELIMITERS = "\t,;| "
_CAFA_NOTES = re.compile(
    rb"^(?:(?:AUTHOR|MODEL|KEYWORDS|ACCURACY)[ \t].*|END[ \t]*)$", re.MULTILINE
)

_CAFA_TEXT = re.compile(rb"^\S+[ \t]Text[ \t][\d.]+[ \t].*$", re.MULTILINE)
csv.field_size_limit(MAX_LINE_BYTES)


def parse_delimited(
    source: object, text: bytes, needs: Sequence[Need], headerless: Sequence[str]
) -> Cells:
    rows = _first_rows(text)
    try:
        header = find_header(source, (row for row in rows if not _is_title(row, rows)), needs)
    except NoHeader:
        if not headerless or (cells := _without_header(source, text, headerless)) is None:
            raise
        return cells
    if headerless and _is_data(header, rows, headerless):
        return _without_header(source, text, headerless) or _parse_below(source, text, header)
    if above := [row for row in _rows_like(header, rows) if all(map(str.strip, row.cells))]:
        log.warning(
            "%s: the header is on line %d, so the rows above it are left out: %d",
            *(source, header.line, len(above)),
        )
    return _parse_below(source, text, _widened(header, rows, text))


def header_of(source: object, text: bytes, needs: Sequence[Need]) -> Header:
    """The header of a table that is read in parts, of which no row may be left out."""
    rows = _first_rows(text)
    header = find_header(source, (row for row in rows if not _is_title(row, rows)), needs)
    if above := [row for row in _rows_like(header, rows) if all(map(str.strip, row.cells))]:
        raise GrimmError(f"{source}, line {above[0].line}: a row above the header; remove it")
    return _widened(header, rows, text)


def _first_rows(text: bytes) -> list[Header]:
    """The first lines, each split in every way that it could be."""
    rows = []
    for number, line in enumerate(islice(io.BytesIO(text), HEADER_WITHIN_LINES), 1):
        written = line[: 1 << 20].decode(errors="ignore")
        # Spaces delimit only where nothing else could, as in the output of R's write.table.
        spaced = not re.search("[\t,;|]", re.sub(r'"[^"]*"', "", written))
        for delimiter in DELIMITERS if spaced else DELIMITERS.rstrip(" "):
            cells = next(csv.reader([written], delimiter=delimiter), [])
            rows.append(Header(number, cells, delimiter))
    return rows


def _is_title(row: Header, rows: list[Header]) -> bool:
    """A title has spaces between its words too, but the line below does not have as many."""
    return row.delimiter == " " and not any(
        (below.line, below.delimiter) == (row.line + 1, " ")
        and len(below.cells) - len(row.cells) in (0, 1)
        for below in rows
    )


def _has_values(row: Header) -> bool:
    return sum(bool(cell.strip()) for cell in row.cells) >= 2 and not row.cells[0].startswith("#")


def _rows_like(header: Header, rows: list[Header]) -> list[Header]:
    """The rows above the header that have its shape."""
    return [
        row
        for row in rows
        if row.line < header.line
        and (row.delimiter, len(row.cells)) == (header.delimiter, len(header.cells))
        and _has_values(row)
    ]


def _is_data(header: Header, rows: list[Header], headerless: Sequence[str]) -> bool:
    """Whether a row or a title only happens to hold a column's name, such as "protein"."""
    known = {*SPELLINGS, *map(column_name, headerless)} & set(map(column_name, header.cells))
    below = {row.delimiter for row in rows if row.line > header.line and _has_values(row)}
    is_title = bool(below) and header.delimiter not in below
    return len(known) < 2 and (is_title or (_has_values(header) and bool(_rows_like(header, rows))))


def _without_header(source: object, text: bytes, headerless: Sequence[str]) -> Cells | None:
    if text.startswith(b"AUTHOR"):
        text = _CAFA_NOTES.sub(b"", text)
    text, descriptions = _CAFA_TEXT.subn(b"", text)
    if descriptions:
        log.warning("%s: CAFA's lines of free text are left out: %d", source, descriptions)
    rows = _first_rows(text)
    rows = [row for row in rows if _has_values(row) and not _is_title(row, rows)]
    first = min(rows, key=lambda row: (DELIMITERS.index(row.delimiter), row.line), default=None)
    if first is None:
        return None
    if set(map(folded, first.cells[1:])) & set(map(folded, headerless[1:])):
        return None  # it is a header after all, with another name for the ids
    names = [*headerless, *[""] * len(first.cells)][: len(first.cells)]
    return _parse_below(source, text, Header(first.line - 1, names, first.delimiter))


def _widened(header: Header, rows: list[Header], text: bytes) -> Header:
    """The header, with an empty name added where every row has one cell more."""
    below = [
        row.cells
        for row in rows
        if row.line > header.line and row.delimiter == header.delimiter and _has_values(row)
    ]
    if not below or any(len(cells) != len(header.cells) + 1 for cells in below):
        return header
    if not any(cells[-1].strip() for cells in below):
        return replace(header, cells=[*header.cells, ""])
    # R writes each row's name or number first, and quotes its header.
    quoted = next(islice(io.BytesIO(text), header.line - 1, None)).startswith(b'"')
    numbered = header.delimiter != "," and all(cells[0].isdigit() for cells in below)
    if quoted or numbered:
        return replace(header, cells=["", *header.cells])
    return header


def _parse_below(source: object, text: bytes, header: Header) -> Cells:
    start = sum(map(len, islice(io.BytesIO(text), header.line)))
    if start == len(text):
        raise NoRows(f"{source}: no rows below the header")
    return parse_rows(source, text, header, start)


def parse_rows(source: object, text: bytes, header: Header, start: int = 0) -> Cells:
    """The rows from the byte `start` on, whose lines count on from the header's."""
    skipped: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []
    comments: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        # An id can start with # too, and then cells follow it.
        is_comment = row.text.startswith("#") and (
            row.actual_columns == 1 or re.match(r"#+ +\D", row.text) is not None
        )
        if is_comment:
            comments.append(row)
        elif row.text.strip(f' \t"{header.delimiter}'):
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    numbers = [str(number) for number in range(len(header.cells))]
    quoted = text.find(b'"', start) >= 0
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)[start:]),
            # Arrow numbers a ragged row only when it reads in one thread.
            arrow_csv.ReadOptions(
                use_threads=False, block_size=4 * MAX_LINE_BYTES, column_names=numbers
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(numbers, TEXT)),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise GrimmError(f"{source}: not a table; is a quote left open? ({error})") from None
        row = ragged[0]
        raise GrimmError(
            f"{source}, line {header.line + row.number}: {row.actual_columns} cells where "
            f"{row.expected_columns} are expected: {row.text[:60]!r}"
        ) from None
    if comments:
        log.info(
            "%s: comments, as on line %d, are left out: %d",
            *(source, header.line + comments[0].number, len(comments)),
        )
    lines = header.line + 1 + np.delete(np.arange(len(table) + len(skipped)), skipped)
    if quoted:
        wrapped = [cells for cells in table.columns if _has_line_break(cells)]
        breaks = np.zeros(len(table), np.int64)
        for cells in wrapped:
            breaks += numpy(pc.count_substring(cells, "\n"))
        lines += np.cumsum(breaks) - breaks
        _refuse_open_quotes(source, wrapped, header, lines)
    return Cells(header, table.columns, lines)


def _has_line_break(cells: pa.ChunkedArray) -> bool:
    """Searching a column's bytes is many times quicker than searching each cell."""
    return any(b"\n" in concatenated(chunk).to_pybytes() for chunk in cells.chunks)


def _refuse_open_quotes(
    source: object, columns: list[pa.ChunkedArray], header: Header, lines: np.ndarray
) -> None:
    """A quote that is never closed swallows the rows below it into one cell."""
    for cells in columns:
        row_like = pc.greater_equal(
            pc.count_substring(cells, header.delimiter), max(1, len(header.cells) - 1)
        )
        row = first_true(pc.and_(pc.match_substring(cells, "\n"), row_like))
        if row is not None:
            raise GrimmError(f"{source}, line {lines[row]}: a quote opens here and is not closed")
