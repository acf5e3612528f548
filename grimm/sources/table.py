"""A user's table, delimited or Parquet or Excel, as text columns under GRIMM's names."""

import csv
import io
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from grimm.base.arrays import TEXT, first_true, numpy
from grimm.base.cells import LINE
from grimm.base.errors import GrimmError
from grimm.schemas.columns import SPELLINGS, column_names, title
from grimm.sources.text import MAX_BYTES, MAX_LINE_BYTES, allowed_bytes, as_text, read_bytes

DELIMITERS = "\t,;|"
HEADER_WITHIN_LINES = 100
MAX_COLUMNS = 10_000
_PARQUET = b"PAR1\x15"  # the magic, then a page header: "PAR1" alone is also a protein's name
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

csv.field_size_limit(MAX_LINE_BYTES)


class NoHeader(GrimmError):
    """No row names the columns that are needed."""


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    delimiter: str = ""


def find_header(path: Path, candidates: Iterable[Header], required: Sequence[str]) -> Header:
    """The row that names the most known columns. Titles and notes may stand above it.

    A required "a|b" is met by either column.
    """

    def lacking(header: Header) -> list[str]:
        names = set(column_names(header.cells))
        return [
            either.partition("|")[0] for either in required if names.isdisjoint(either.split("|"))
        ]

    def merit(header: Header) -> tuple[int, int, int, int]:
        names = set(column_names(header.cells))
        known = len(names & SPELLINGS.keys())
        return -len(lacking(header)), known, len(names) > 1, -header.line

    best = max(candidates, key=merit, default=Header(1, []))
    if missing := lacking(best):
        found = ", ".join(cell[:30] for cell in best.cells[:15] if cell.strip())
        raise NoHeader(
            f"{path}, line {best.line}: no {' or '.join(repr(title(name)) for name in missing)} "
            f"column; the header has: {found or 'nothing'}"
            + (". --labels names another column or a file" if missing == ["ec"] else "")
        )
    if len(best.cells) > MAX_COLUMNS:
        raise GrimmError(f"{path}, line {best.line}: more than the limit of {MAX_COLUMNS} columns")
    return best


def read_table(path: Path, required: Sequence[str]) -> pa.Table:
    """Trimmed text columns, empty where a cell is, and each row's line under `LINE`."""
    return parse_table(path, read_bytes(path), required)


def is_text(data: bytes) -> bool:
    return not data.startswith((_PARQUET, *_WORKBOOKS))


def parse_table(path: Path, data: bytes, required: Sequence[str]) -> pa.Table:
    if is_text(data):
        return parse_delimited(path, as_text(path, data), required)
    header, cells = (_parquet if data.startswith(_PARQUET) else _workbook)(path, data, required)
    return _named(path, header, cells, header.line + 1 + np.arange(len(cells[0])))


def parse_delimited(path: Path, text: bytes, required: Sequence[str]) -> pa.Table:
    header = find_header(path, _first_rows(text), required)
    return _parse_below(path, text, header)


def parse_pairs(path: Path, text: bytes, names: tuple[str, str]) -> pa.Table | None:
    """A table of two columns and no header, or None if `text` is not one."""
    rows = [row for row in _first_rows(text) if sum(bool(c.strip()) for c in row.cells) >= 2]
    first = min(rows, key=lambda row: (DELIMITERS.index(row.delimiter), row.line), default=None)
    if first is None or any(cell.strip() for cell in first.cells[2:]):
        return None
    return _parse_below(
        path, text, Header(first.line - 1, [*names, *first.cells[2:]], first.delimiter)
    )


def _first_rows(text: bytes) -> Iterable[Header]:
    for number, line in enumerate(islice(io.BytesIO(text), HEADER_WITHIN_LINES), 1):
        for delimiter in DELIMITERS:
            rows = csv.reader([line[: 1 << 20].decode(errors="ignore")], delimiter=delimiter)
            yield Header(number, next(rows, []), delimiter)


def _parse_below(path: Path, text: bytes, header: Header) -> pa.Table:
    start = sum(map(len, islice(io.BytesIO(text), header.line)))
    if start == len(text):
        raise GrimmError(f"{path}: no rows below the header")
    skipped: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        blank = not row.text.strip(f' \t"{header.delimiter}') or row.text.startswith("#")
        if blank:
            skipped.append(row.number - 1)
        else:
            ragged.append(row)
        return "skip" if blank else "error"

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
            raise GrimmError(f"{path}: not a table; is a quote left open? ({error})") from None
        row = ragged[0]
        raise GrimmError(
            f"{path}, line {header.line + row.number}: {row.actual_columns} cells where "
            f"{row.expected_columns} are expected: {row.text[:60]!r}"
        ) from None
    lines = header.line + 1 + np.delete(np.arange(len(table) + len(skipped)), skipped)
    if quoted:
        breaks = sum(numpy(pc.count_substring(cells, "\n")) for cells in table.columns)
        lines += np.cumsum(breaks) - breaks
        _refuse_open_quotes(path, table, header, lines)
    return _named(path, header, table.columns, lines)


def _refuse_open_quotes(path: Path, table: pa.Table, header: Header, lines: np.ndarray) -> None:
    """A quote that is never closed swallows the rows below it into one cell."""
    for cells in table.columns:
        row_like = pc.greater_equal(
            pc.count_substring(cells, header.delimiter), max(1, len(header.cells) - 1)
        )
        row = first_true(pc.and_(pc.match_substring(cells, "\n"), row_like))
        if row is not None:
            raise GrimmError(f"{path}, line {lines[row]}: a quote opens here and is not closed")


def _parquet(path: Path, data: bytes, required: Sequence[str]) -> tuple[Header, list[pa.Array]]:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        header = find_header(path, [Header(0, file.schema_arrow.names)], required)
        groups = (file.metadata.row_group(group) for group in range(file.num_row_groups))
        _refuse_expansion(path, sum(group.total_byte_size for group in groups), len(data))
        return header, [_as_cells(column) for column in file.read().columns]
    except (pa.ArrowException, OSError) as error:
        raise GrimmError(f"{path}: not readable as Parquet: {error}") from None


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        if pa.types.is_nested(column.type.value_type):
            return pa.chunked_array([pa.repeat(pa.scalar("", TEXT), len(column))])
        column = pc.binary_join(column.cast(pa.large_list(TEXT)), pa.scalar(";", TEXT))
    elif pa.types.is_nested(column.type):
        column = pa.chunked_array([pa.nulls(len(column))])
    return column.cast(TEXT).fill_null("")


def _workbook(path: Path, data: bytes, required: Sequence[str]) -> tuple[Header, list[pa.Array]]:
    from python_calamine import CalamineError, CalamineWorkbook

    def written(cell: object) -> str:
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    try:
        if data.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            _refuse_expansion(path, sum(member.file_size for member in members), len(data))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in book.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise GrimmError(f"{path}: not readable as an Excel workbook: {error}") from None
    headers, refusals = {}, []
    for name, rows in sheets.items():
        top = enumerate(rows[:HEADER_WITHIN_LINES], 1)
        try:
            candidates = (Header(line, list(map(written, row))) for line, row in top)
            headers[name] = find_header(path, candidates, required)
        except NoHeader as refusal:
            refusals.append(refusal)
    if not headers:
        raise GrimmError(str(refusals[0]) if refusals else f"{path}: the workbook has no sheet")
    if len(headers) > 1:
        raise GrimmError(f"{path}: the sheets {', '.join(headers)} all hold such a table; keep one")
    ((name, header),) = headers.items()
    body = sheets[name][header.line :]
    width = range(len(header.cells))
    return header, [pa.array([written(row[cell]) for row in body], TEXT) for cell in width]


def _refuse_expansion(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > min(MAX_BYTES, allowed_bytes(packed)):
        raise GrimmError(f"{path}: unpacks to {unpacked >> 20} MB, past the size limit")


def _named(path: Path, header: Header, cells: Sequence[pa.Array], lines: np.ndarray) -> pa.Table:
    columns: dict[str, pa.Array] = {}
    filled = np.zeros(len(lines), bool)
    repeats_header = np.ones(len(lines), bool)  # tables joined with `cat` do
    for written, name, column in zip(header.cells, column_names(header.cells), cells, strict=True):
        if name != "sequence":  # cleaned later, and most of the file
            column = pc.utf8_normalize(pc.utf8_trim_whitespace(column), "NFC")
        filled |= (numpy(pc.binary_length(column)) > 0) & ~numpy(pc.utf8_is_space(column))
        repeats_header &= numpy(pc.equal(column, written.strip()))
        if name in SPELLINGS and name in columns and not column.equals(columns[name]):
            raise GrimmError(f"{path}, line {header.line}: two columns are named '{written}'")
        if name:
            columns.setdefault(name, column)
    table = pa.table({**columns, LINE: lines})
    keep = filled & ~repeats_header
    if not keep.any():
        raise GrimmError(f"{path}: no rows below the header")
    return table if keep.all() else table.filter(keep)
