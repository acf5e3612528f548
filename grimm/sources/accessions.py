"""Ids: those that users write, made clean, and those that GRIMM makes from a row's content."""

import hashlib
from collections import Counter
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, codes, whole
from grimm.base.cells import LINE, Rows, text_cells, unsafe_name
from grimm.base.class_names import MISSING

_NUMBER = r"^-?(\d{1,15}\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$"


def bare_accessions(ids: Column) -> pa.Array:
    """P12345 for sp|P12345|NAME. Other ids stay whole, pipes and all."""
    bare = pc.replace_substring_regex(ids, r"^>?(?:sp|tr)\|([^|\s]+)(?:\|.*)?$", r"\1")
    return whole(bare).cast(pa.string())


def clean_accessions(rows: Rows, column: str = "accession") -> pa.Array:
    accessions = bare_accessions(rows.text(column))
    rows.refuse(pc.equal(accessions, ""), lambda _: "the accession is empty")
    if unsafe := unsafe_name(accessions):
        raise rows.error(unsafe[0], f"the accession {unsafe[1]}")
    return accessions


def sequence_ids(sequences: Column) -> pa.Array:
    """An id for each sequence, whatever its case and wrapping."""
    number, distinct = codes(sequences)
    letters = ("".join(each.split()).rstrip("*").upper() for each in distinct.to_pylist())
    return pa.array([f"seq_{_digest(each, 16)}" for each in letters], TEXT).take(number)


def row_ids(rows: Rows) -> pa.Array:
    """The id of each row's sequence, followed by a digest of the row's other cells.

    It depends on no other row and not on the order of the columns. Equal rows are numbered.
    """
    names = sorted(set(rows.table.column_names) - {"accession", "sequence", LINE})
    columns = [_normalised(exact_text(rows.table[name])).to_pylist() for name in names]
    seen: Counter[str] = Counter()
    ids = []
    for made, *cells in zip(rows.table["accession"].to_pylist(), *columns, strict=True):
        content = "\0".join(f"{n}\0{cell}" for n, cell in zip(names, cells, strict=True) if cell)
        row_id = f"{made}_{_digest(content, 12)}" if content else made
        seen[row_id] += 1
        ids.append(row_id if seen[row_id] == 1 else f"{row_id}-{seen[row_id]}")
    return pa.array(ids, pa.string())


def exact_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text that differs where its values do."""
    kind = column.type
    inner = kind.value_type if pa.types.is_list(kind) or pa.types.is_large_list(kind) else kind
    if not pa.types.is_nested(inner):
        with suppress(pa.ArrowException):
            return text_cells(column)
    return pa.chunked_array([["" if v is None else repr(v) for v in column.to_pylist()]], TEXT)


def _normalised(cells: Column) -> Column:
    """The cells as they would be after a trip through a data frame: 1.0 is 1, and NA is empty."""
    numbers = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
    truth = pc.if_else(pc.is_in(cells, pa.array(["True", "TRUE", "False", "FALSE"])), cells, None)
    plain = pc.coalesce(numbers.cast(pa.float64()).cast(TEXT), pc.ascii_lower(truth), cells)
    missing = pc.is_in(cells, pa.array(sorted(MISSING)))
    return pc.if_else(missing, None, plain)


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
