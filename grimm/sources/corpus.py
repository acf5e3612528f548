"""A FASTA file or delimited table of any size, in batches that keep their bytes as they came."""

import codecs
import csv
import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow.compute as pc
from xopen import xopen

from grimm.base.arrays import Ints, numpy
from grimm.base.errors import GrimmError
from grimm.core.members import molecule_of, with_clean_sequences
from grimm.core.members.sequences import MAX_RESIDUES
from grimm.core.table import Table
from grimm.sources.delimited import header_of, parse_rows
from grimm.sources.fasta import fasta_cells, is_fasta
from grimm.sources.flatfile import is_flat_file
from grimm.sources.formats import is_json
from grimm.sources.header import HEADER_WITHIN_LINES, Header, Need
from grimm.sources.inputs import MAX_LINE_BYTES, Input, reading
from grimm.sources.reader import table_of
from grimm.sources.roles import read_sequences

BATCH_BYTES = 16 << 20  # a search indexes its fixed side again for each batch
LARGE_BYTES = 16 << 20  # as they came, compressed or not
# Reads each byte as one character, so that text turns back into the same bytes.
_BYTES = "latin-1"
_BOM = codecs.BOM_UTF8.decode(_BYTES)


@dataclass(frozen=True)
class Batch:
    table: Table
    """Its rows, with the roles `id` and `members`, and their lines in the whole file."""
    pieces: list[str]
    """All of its text: the records, and any header, comments and empty lines."""
    piece_of: Ints
    """Each row's place among the pieces."""
    is_last: bool

    def without(self, rows: Ints) -> bytes:
        gone = set(self.piece_of[rows].tolist())
        return "".join(p for place, p in enumerate(self.pieces) if place not in gone).encode(_BYTES)


def is_large_corpus(source: Input, sequence: str | None) -> bool:
    """Whether it is worth reading in batches, and in a format that can be."""
    if source.table is not None or (start := source.start(LARGE_BYTES)).size < LARGE_BYTES:
        return False
    try:
        _header(source, list(islice(_lines(start), 2 * HEADER_WITHIN_LINES)), sequence)
    except GrimmError:
        return False
    return True


def with_sequences(table: Table) -> tuple[Table, Ints]:
    """The rows that have a sequence, made clean, and their places."""
    table = with_clean_sequences(table)
    rows = np.flatnonzero(numpy(pc.binary_length(table.cells[table.roles.sequence])))
    return table.take(rows), rows


def cleaned(table: Table, molecule: str) -> tuple[Table, Ints]:
    table, rows = with_sequences(table.with_roles(molecule=molecule))
    molecule_of(table)  # refuses a protein among nucleotides
    return table, rows


def read_corpus(source: Input, id: str | None, sequence: str | None) -> Iterator[Batch]:
    """As for `read_sequences` with `if_present`, the options may be meant for another file."""
    lines = _lines(source)
    top = list(islice(lines, 2 * HEADER_WITHIN_LINES))
    header = _header(source, top, sequence)
    lines = chain(top, lines)
    if header:
        start = "".join(islice(lines, header.line))
        records = _rows(source, lines, header)
    else:
        start, records = _fasta_start(source, lines)
    line, roles = _line_count(start) + 1, None
    for pieces, is_last in _batches(records):
        starts = line + np.cumsum([0, *map(_line_count, pieces)])
        if roles is None:
            first = _part(source, start + "".join(pieces))
            table = read_sequences(first, id, sequence, if_present=True)
            roles = table.roles
        elif header and not any(piece.strip(f' \t\r\n"{header.delimiter}') for piece in pieces):
            table = table.take(np.empty(0, int))  # a spreadsheet may save a million empty rows
        else:
            table = replace(_table(source, pieces, header, line), roles=roles)
        piece_of = np.searchsorted(starts, table.lines).clip(max=len(pieces))
        # Else the wrong text could be removed.
        table.refuse(starts[piece_of] != table.lines, lambda _: "unclear where this record starts")
        yield Batch(table, [start, *pieces], piece_of + 1, is_last)
        start, line = "", int(starts[-1])
    if roles is None:
        raise GrimmError(f"{source}: no rows below the header")


def _lines(source: Input) -> Iterator[str]:
    with reading(source), ExitStack() as stack:
        file: IO[bytes]
        if source.is_pipe:  # `unpacked` would hold all of it
            pipe = stack.enter_context(source.pipe()) if source.path else source.pipe()
            file = stack.enter_context(xopen(pipe, "rb", threads=0))
        else:
            file = stack.enter_context(source.unpacked())
        text = stack.enter_context(io.TextIOWrapper(file, _BYTES, newline=""))
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise GrimmError(
                    f"{source}, line {number}: longer than the limit of {MAX_LINE_BYTES >> 20} MB"
                )
            yield line


def _line_count(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _part(source: Input, text: str) -> Input:
    return source.with_content(text.encode(_BYTES))


def _header(source: Input, top: list[str], sequence: str | None) -> Header | None:
    """None for FASTA. A format whose records cannot be copied one by one is refused."""
    part = _part(source, "".join(top))
    if "\0" in "".join(top) or part.text is None or is_json(part.text) or is_flat_file(part):
        raise GrimmError(
            f"{source}: not FASTA or a delimited table in UTF-8 or Windows-1252, which are the "
            "formats that can be filtered; convert it"
        )
    if is_fasta(part.text):
        return None
    usual = Need.usual("sequence", advice="--sequence names another column")
    return header_of(source, part.text, [Need([sequence, *usual.names]) if sequence else usual])


def _fasta_start(source: Input, lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """What precedes the first record, and the records."""
    first = next(lines)
    start = _BOM if first.startswith(_BOM) else ""
    line = first.removeprefix(_BOM)
    while line and not line.lstrip().startswith(">"):
        start, line = start + line, next(lines, "")

    def records() -> Iterator[str]:
        record, size = [line], 0
        for each in lines:
            if size > MAX_LINE_BYTES:
                raise GrimmError(
                    f"{source}: the record {record[0].strip()[:60]!r} is longer than the limit of "
                    f"{MAX_RESIDUES:,} residues"
                )
            if each.lstrip().startswith(">"):
                yield "".join(record)
                record, size = [], 0
            record.append(each)
            size += len(each)
        yield "".join(record)

    return start, records()


def _rows(source: Input, lines: Iterator[str], header: Header) -> Iterator[str]:
    """Each row's text, which has several lines if a quoted cell does."""
    taken: list[str] = []
    line = header.line + 1

    def noted() -> Iterator[str]:
        for each in lines:
            taken.append(each)
            yield each

    try:
        for _ in csv.reader(noted(), delimiter=header.delimiter):
            yield "".join(taken)
            line += len(taken)
            taken.clear()
    except csv.Error:
        raise GrimmError(f"{source}, line {line}: a quote opens here and is not closed") from None


def _batches(records: Iterator[str]) -> Iterator[tuple[list[str], bool]]:
    """Each with whether it is the last. That one is not small: the readers judge by many rows."""
    pieces: list[str] = []
    size = full = 0
    for record in records:
        pieces.append(record)
        size += len(record) + 100  # short records cost more than their letters
        if not full and size >= BATCH_BYTES:
            full, size = len(pieces), 0
        elif full and size >= BATCH_BYTES // 4:
            yield pieces[:full], False
            pieces, full = pieces[full:], 0
    if pieces:
        yield pieces, True


def _table(source: Input, pieces: list[str], header: Header | None, line: int) -> Table:
    text = _part(source, "".join(pieces)).text or b""
    if header:
        return table_of(source, parse_rows(source, text, replace(header, line=line - 1)))
    cells = fasta_cells(source, text, (), line)
    return table_of(source, cells)
