"""The cells of a user's table, as text."""

import json
import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Column,
    Mask,
    codes,
    first_true,
    numpy,
    taken_or_null,
    whole,
)

MAX_NAME_LENGTH = 1000
# What R, pandas, SQL and spreadsheets write for a missing value. Case matters: Na is sodium.
MISSING = {"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
# Where no class is expected, these mean the same, in any case.
BLANKS = {word.lower() for word in MISSING} | {"-", "none"}
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the space around them, and with one encoding for each accent."""
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return pc.ascii_trim_whitespace(cells)
    return pc.utf8_normalize(pc.utf8_trim_whitespace(cells), "NFC")


def text_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text, empty where a cell is missing. A list's items are joined by ";"."""
    kind = column.type
    if pa.types.is_nested(kind):
        if not hasattr(kind, "value_type") or pa.types.is_nested(kind.value_type):
            return pa.chunked_array([pa.repeat(pa.scalar("", TEXT), len(column))])
        lists = whole(column.cast(pa.large_list(TEXT)))
        items = lists.flatten().fill_null("")  # one null item would make its whole cell null
        offsets = np.append(0, np.cumsum(numpy(pc.list_value_length(lists).fill_null(0))))
        joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), pa.scalar(";", TEXT))
        return pa.chunked_array([joined])
    return column.cast(TEXT).fill_null("")


def number_texts(numbers: Column) -> pa.Array:
    """Floats as Python writes them: the fewest digits that read back as the same number."""
    of_row, values = codes(numbers)
    texts = pa.array([repr(value) for value in values.to_pylist()], pa.string())
    return taken_or_null(texts, of_row)


def is_blank(cells: Column) -> Mask:
    """Empty, or one of the words that R, pandas and spreadsheets write for that."""
    return numpy(pc.is_in(pc.ascii_lower(cells), pa.array(sorted(BLANKS), cells.type)))


def formula_like(cells: Column) -> Column:
    """What a spreadsheet would run. Signs, with or without a number, are harmless."""
    harmless = pc.match_substring_regex(cells, r"^[+-]([\d.]+|[+/-]+)$")
    return pc.and_not(pc.match_substring_regex(cells, r"^([=@]|[+-].)"), harmless)


def unsafe_name(names: Column) -> tuple[int, str] | None:
    """The first id or label that cannot be written out as it is, and why."""
    for bad, cause in (
        (formula_like(names), "would run as a formula in a spreadsheet; rename it"),
        (pc.match_substring_regex(names, r"[\x00-\x1f\x7f]"), "holds a control character"),
        (
            pc.greater(pc.utf8_length(names), MAX_NAME_LENGTH),
            f"is longer than the limit of {MAX_NAME_LENGTH} characters",
        ),
    ):
        if (row := first_true(bad)) is not None:
            return row, f"{names[row].as_py()[:60]!r} {cause}"
    return None


def items(cell: str) -> list[str]:
    return [item for part in cell.split(";") if (item := part.strip())]


_POINT_ZERO = re.compile(r"^(-?\d+)\.0+$")


def ids(cell: str) -> list[str]:
    """Ids, without the words that stand for a missing one. Full-width digits become plain.

    A data frame writes 5 as 5.0 once the column has an empty cell.
    """
    found = items(unicodedata.normalize("NFKC", cell))
    return [_POINT_ZERO.sub(r"\1", item) for item in found if item.lower() not in BLANKS]


_INTEGER = r"^(0|-?[1-9]\d{0,19})$"


# A list of floats in each row, such as an embedding, and its type's name in a manifest.
VECTOR, _VECTOR_NAME = pa.large_list(pa.float64()), "double[]"


def type_name(kind: pa.DataType) -> str:
    """Of a carried column."""
    return _VECTOR_NAME if kind == VECTOR else str(kind)


def named_type(name: str) -> pa.DataType:
    return VECTOR if name == _VECTOR_NAME else pa.type_for_alias(name)


def json_texts(column: Column) -> pa.Array:
    cells = (
        cell for row in range(0, len(column), 1000) for cell in column[row : row + 1000].to_pylist()
    )
    return pa.array(("" if c is None else json.dumps(c, default=str) for c in cells), TEXT)


def json_vectors(cells: Column) -> pa.Array:
    """Undo `json_texts`."""
    return pa.array((json.loads(cell) if cell else None for cell in cells.to_pylist()), VECTOR)


def carried(columns: pa.Table) -> pa.Table:
    """The columns as text, 64-bit integers, float64, bool or VECTOR, under their names."""
    return pa.table([_carried(column) for column in columns.columns], columns.column_names)


def _carried(column: pa.ChunkedArray) -> Column:
    kind = column.type
    if pa.types.is_boolean(kind):
        return column
    if pa.types.is_floating(kind):
        numbers = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    if is_list and pa.types.is_floating(kind.value_type):
        lists = whole(column.cast(VECTOR))
        offsets = np.append(0, np.cumsum(numpy(pc.list_value_length(lists).fill_null(0))))
        numbers = _carried(lists.flatten())
        return pa.LargeListArray.from_arrays(offsets, numbers, mask=lists.is_null())
    try:
        return _numbers_or_text(column.cast(pa.string()).fill_null(""))
    except pa.ArrowException:  # other lists, records and bytes
        return json_texts(column).cast(pa.string())


def _numbers_or_text(cells: Column) -> Column:
    """Numbers, if they would be written as the same text again: 007 and 1.10 stay text."""
    first = next((cell for cell in cells[:100].to_pylist() if cell), "0")
    if not pc.match_substring_regex(pa.scalar(first), NUMBER).as_py():
        return cells
    filled = pc.if_else(pc.equal(cells, ""), None, cells)
    if pc.all(pc.match_substring_regex(filled, _INTEGER)).as_py():
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):  # too large for this type
                return filled.cast(kind)
    if pc.all(pc.match_substring_regex(filled, NUMBER)).as_py():
        numbers = filled.cast(pa.float64())
        if number_texts(numbers).equals(whole(filled)):
            return numbers
    return cells
