"""Former names, until their callers have moved."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from grimm.sources.inputs import _NOT_TEXT, Input
from grimm.sources.reader import read_rows


def is_text(data: bytes) -> bool:
    return not data.startswith(_NOT_TEXT)


def read_table(path: Path | Input, required: Sequence[str]) -> pa.Table:
    rows = read_rows(path, required)
    names = rows.table.column_names
    return pa.table({n: rows.table[n] if n == "source_line" else rows.text(n) for n in names})


def parse_table(path: Path, data: bytes, required: Sequence[str]) -> pa.Table:
    source = Input(path)
    source._stored = data
    return read_table(source, required)
