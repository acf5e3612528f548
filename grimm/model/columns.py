"""The user's columns, in the few types that every format of a snapshot can hold."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, whole
from grimm.base.cells import NUMBER, number_texts

_INTEGER = r"^(0|-?[1-9]\d{0,19})$"


def carried(columns: pa.Table) -> pa.Table:
    """The columns as text, 64-bit integers, float64 or bool, under their names."""
    return pa.table([_carried(column) for column in columns.columns], columns.column_names)


def _carried(column: pa.ChunkedArray) -> Column:
    kind = column.type
    if pa.types.is_boolean(kind):
        return column
    if pa.types.is_floating(kind):
        numbers = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    try:
        return _numbers_or_text(column.cast(pa.string()).fill_null(""))
    except pa.ArrowException:  # lists, records and bytes
        cells = ["" if c is None else json.dumps(c, default=str) for c in column.to_pylist()]
        return pa.array(cells, pa.string())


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
