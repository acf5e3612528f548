"""Results on stdout."""

import csv
import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from grimm.base.grid import Grid

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_ON_SCREEN = 200
CELL_WIDTH = 72


class TableFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"


@contextmanager
def _reader_may_leave() -> Iterator[None]:
    """`head` closes the pipe early; that is no error, and the exit code still tells the result."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(*blocks: str) -> None:
    with _reader_may_leave():
        print("\n\n".join(block for block in blocks if block))


def say_json(content: object) -> None:
    say(json.dumps(content, indent=2, ensure_ascii=False, default=str))


def grid(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table for people: numbers to the right, long cells cut."""
    return Grid.of(header, rows, _short).text()


def table_grid(table: "pa.Table") -> str:
    more = len(table) - ROWS_ON_SCREEN
    rest = f"\n... and {more:,} more rows; csv, tsv and json output has all" if more > 0 else ""
    return grid(table.column_names, _rows(table[:ROWS_ON_SCREEN])) + rest


def say_table(table: "pa.Table", format: TableFormat) -> None:
    if format == TableFormat.TABLE:
        say(table_grid(table))
    elif format == TableFormat.JSON:
        say_json(table.to_pylist())
    else:
        delimiter = "," if format == TableFormat.CSV else "\t"
        with _reader_may_leave():
            writer = csv.writer(sys.stdout, delimiter=delimiter, lineterminator="\n")
            writer.writerow(_for_a_spreadsheet(table.column_names))
            for batch in table.to_batches(10_000):
                columns = (_for_a_spreadsheet(column.to_pylist()) for column in batch.columns)
                writer.writerows(zip(*columns, strict=True))


def _for_a_spreadsheet(cells: Iterable[Any]) -> list[str]:
    """Text that would run as a formula gains an apostrophe, as in a snapshot. No number does."""
    import pyarrow as pa

    from grimm.snapshot.layout import as_text

    return list(as_text(pa.array([_text(cell) for cell in cells], pa.large_string())).to_pylist())


def _rows(table: "pa.Table") -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _text(cell: Any) -> str:
    if isinstance(cell, list):
        return ";".join(map(_text, cell))
    return "" if cell is None else str(cell)


def _short(cell: Any) -> str:
    text = f"{cell:.4g}" if isinstance(cell, float) and abs(cell) < 1000 else _text(cell)
    return text if len(text) <= CELL_WIDTH or "\n" in text else text[: CELL_WIDTH - 3] + "..."
