"""Tables that are not delimited text: Arrow, Parquet, JSON Lines and Excel."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from grimm.base.arrays import TEXT
from grimm.base.errors import GrimmError
from grimm.sources.header import HEADER_WITHIN_LINES, Cells, Header, Need, NoHeader, find_header
from grimm.sources.inputs import MAX_BYTES, ZIP, Input, allowed_bytes


def arrow_cells(source: Input, table: pa.Table, needs: Sequence[Need]) -> Cells:
    table, index = _with_named_index(table)
    header = find_header(source, [Header(0, table.column_names, index=index)], needs)
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(_storable(_plain(column)))
        except (pa.ArrowException, ValueError, OverflowError):
            raise GrimmError(
                f"{source}: the column '{name}' holds {column.type}, which GRIMM cannot read; "
                "drop it, or turn it into text"
            ) from None
    return Cells(header, columns, np.arange(len(table)) + 1, typed=True)


def _with_named_index(table: pa.Table) -> tuple[pa.Table, str | None]:
    """pandas notes its index in the metadata, and makes no column of one that is a range."""
    levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
    if len(levels) != 1:
        return table, None
    (level,) = levels
    if isinstance(level, str):
        return table, level if level in table.column_names and level[:2] != "__" else None
    numbers = np.arange(level["start"], level["stop"], level["step"])
    if level["name"] in (None, *table.column_names) or len(numbers) != len(table):
        return table, None
    return table.append_column(str(level["name"]), [numbers]), str(level["name"])


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In the types that Arrow's functions take: no categories, extensions or views."""
    kind = column.type
    if pa.types.is_dictionary(kind) and column.num_chunks:
        values = (_plain(pa.chunked_array([c.dictionary])).take(c.indices) for c in column.chunks)
        return pa.chunked_array([chunk for each in values for chunk in each.chunks])
    if kind == pa.uuid():
        return pa.chunked_array([pa.array([c and str(c) for c in column.to_pylist()], TEXT)])
    if pa.types.is_fixed_size_binary(kind):  # Polars gives the addresses of its objects so
        raise ValueError
    if isinstance(kind, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        if kind.extension_name == "pandas.interval":  # the bins of `cut` and `qcut`
            form = "[{left}, {right})" if kind.closed == "left" else "({left}, {right}]"
            bins = [each and form.format(**each) for each in column.to_pylist()]
            return pa.chunked_array([pa.array(bins, TEXT)])
        if kind.extension_name == "pandas.period":  # a count whose unit only pandas knows
            raise ValueError
    if pa.types.is_duration(kind):
        spans = [None if each is None else str(each) for each in column.to_pylist()]
        return pa.chunked_array([pa.array(spans, TEXT)])
    plain = _without_views(column.type)
    return column if plain == column.type else column.cast(plain)


def _storable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """As JSON text if Parquet has no such type, as for a record without fields."""
    if pa.types.is_nested(column.type):
        try:
            pq.write_table(pa.table({"cells": column[:0]}), pa.BufferOutputStream())
        except pa.ArrowNotImplementedError:
            texts = [None if c is None else json.dumps(c, default=str) for c in column.to_pylist()]
            return pa.chunked_array([pa.array(texts, TEXT)])
    return column


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(kind):
        return TEXT
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(kind.value_field.with_type(_without_views(kind.value_type)))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    return kind


def parquet_cells(source: Input, needs: Sequence[Need]) -> Cells:
    try:
        file = pq.ParquetFile(pa.BufferReader(source.content))
        groups = (file.metadata.row_group(group) for group in range(file.num_row_groups))
        _refuse_expansion(source, sum(group.total_byte_size for group in groups))
        return arrow_cells(source, file.read(), needs)
    except (pa.ArrowException, OSError) as error:
        raise GrimmError(f"{source}: not readable as Parquet: {error}") from None


def is_json(text: bytes) -> bool:
    return re.match(rb'\s*(\[\s*)?\{\s*"', text) is not None


def json_cells(source: Input, text: bytes, needs: Sequence[Need]) -> Cells:
    """An object on each line, or one array of objects."""
    if re.match(rb"\s*\[", text):
        records = dict(enumerate(_json(source, text, 1), 1))
    else:
        lines = enumerate(io.BytesIO(text), 1)
        records = {line: _json(source, each, line) for line, each in lines if each.strip()}
    for line, record in records.items():
        if not isinstance(record, dict):
            raise GrimmError(f"{source}, line {line}: not a JSON object")
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    header = find_header(source, [Header(0, names)], needs)
    try:
        columns = [_json_column([each.get(name) for each in records.values()]) for name in names]
    except UnicodeEncodeError as error:
        raise GrimmError(f"{source}: {error.object[:60]!r} is not valid text") from None
    return Cells(header, columns, np.array(list(records)), typed=True)


def _json(source: Input, text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text.decode().rstrip())
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise GrimmError(f"{source}, line {line}: not JSON Lines: {error.msg}") from None
    except (RecursionError, ValueError):
        raise GrimmError(f"{source}, line {first_line}: a value is too large to read") from None


def _json_column(values: list[Any]) -> pa.ChunkedArray:
    kinds = {type(value) for value in values} - {type(None)}
    try:
        if len(kinds) == 1 or kinds == {int, float}:
            return _storable(pa.chunked_array([pa.array(values)]))
    except (pa.ArrowException, OverflowError):
        pass
    # A column of mixed types becomes text.
    texts = [each if isinstance(each, str | None) else json.dumps(each) for each in values]
    return pa.chunked_array([pa.array(texts, TEXT)])


def workbook_cells(source: Input, needs: Sequence[Need]) -> Cells:
    """The one sheet that has the wanted columns."""
    sheets = _sheets(source)
    headers, refusals = {}, []
    for name, rows in sheets.items():
        top = enumerate(rows[:HEADER_WITHIN_LINES], 1)
        try:
            candidates = (Header(line, list(map(_written, row))) for line, row in top)
            headers[name] = find_header(source, candidates, needs)
        except NoHeader as refusal:
            refusals.append(refusal)
    if not headers:
        raise refusals[0] if refusals else GrimmError(f"{source}: the workbook has no sheet")
    if len(headers) > 1:
        raise GrimmError(
            f"{source}: the sheets {', '.join(headers)} all hold such a table; keep one"
        )
    ((name, header),) = headers.items()
    body = sheets[name][header.line :]
    columns = [
        pa.chunked_array([pa.array([_written(row[place]) for row in body], TEXT)])
        for place in range(len(header.cells))
    ]
    return Cells(header, columns, header.line + 1 + np.arange(len(body)))


def _sheets(source: Input) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if source.content.startswith(ZIP):
            members = zipfile.ZipFile(io.BytesIO(source.content)).infolist()
            _refuse_expansion(source, sum(member.file_size for member in members))
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in book.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise GrimmError(f"{source}: not readable as an Excel workbook: {error}") from None


def _written(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _refuse_expansion(source: Input, unpacked: int) -> None:
    if unpacked > min(MAX_BYTES, allowed_bytes(len(source.content))):
        raise GrimmError(f"{source}: unpacks to {unpacked >> 20} MB, past the size limit")
