"""Ids: those that users write, made clean, and those that GRIMM makes from a row's content."""

import hashlib
from collections import Counter
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, Mask, codes, numpy, whole
from grimm.base.cells import MISSING, is_text, text_cells, trimmed, unsafe_name
from grimm.base.column_names import SPELLINGS, best_spelling, folded
from grimm.core.table import Table

# Foldseek names a structure after its file, and may add the model and the chain.
_STRUCTURE_FILE = r"\.(?:pdb|cif|mmcif|ent)(?:\.gz)?(?:_\w+)?$"
_CHAIN = r"(?:_MODEL_\d+)?_[A-Za-z0-9]$"
_ALPHAFOLD = r"^AF-(.+)-F\d+-model_v\d+$"
_UNIPROT = r"^([OPQ][0-9][A-Z0-9]{3}[0-9]|[A-NR-Z][0-9]([A-Z][A-Z0-9]{2}[0-9]){1,2})(-\d+)?$"
_NUMBER = r"^-?(\d{1,15}\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$"


def are_from_uniprot(accessions: Column) -> Mask:
    return numpy(pc.match_substring_regex(accessions, _UNIPROT))


def bare_accessions(ids: Column) -> pa.Array:
    """P12345 for sp|P12345|NAME. Other ids stay whole, pipes and all."""
    bare = pc.replace_substring_regex(ids, r"^>?(?:sp|tr)\|([^|\s]+)(?:\|.*)?$", r"\1")
    return whole(bare).cast(pa.string())


def accessions_of(table: Table) -> pa.Array:
    """Each row's id. Without a column of ids, a row is known by its sequence."""
    column = table.roles.id_column
    if column is None:
        cells = text_cells(table.cells[str(table.roles.sequence)])
        # In parts, since each step copies the text.
        parts = (cells[start : start + 20_000] for start in range(0, len(cells) + 1, 20_000))
        return pa.concat_arrays([sequence_ids(trimmed(part)) for part in parts]).cast(pa.string())
    number, written = codes(table.text(column))  # a long table repeats an id for every label
    accessions = bare_accessions(written)
    table.refuse(pc.equal(accessions, "").take(number), lambda _: "the accession is empty")
    if unsafe := unsafe_name(accessions):
        raise table.error(int((number == unsafe[0]).argmax()), f"the accession {unsafe[1]}")
    return accessions.take(number)


def as_known(written: Column, accessions: Column) -> pa.Array:
    """Each id as written, unless only the name of its structure is one of `accessions`."""
    encoded, accessions = whole(written).dictionary_encode(), whole(accessions).cast(pa.string())
    forms = [bare_accessions(encoded.dictionary)]
    if pc.all(pc.is_in(forms[0], accessions)).as_py():
        return forms[0].take(encoded.indices)
    for pattern, kept in ((_STRUCTURE_FILE, ""), (_CHAIN, ""), (_ALPHAFOLD, r"\1")):
        forms.append(pc.replace_substring_regex(forms[-1], pattern, kept))
    known = (pc.if_else(pc.is_in(form, accessions), form, None) for form in forms)
    return pc.coalesce(*known, forms[0]).take(encoded.indices)


def sequence_ids(sequences: Column) -> pa.Array:
    """An id for each sequence, whatever its case and wrapping."""
    number, distinct = codes(sequences)
    letters = ("".join(each.split()).rstrip("*").upper() for each in distinct.to_pylist())
    return pa.array([f"seq_{_digest(each, 16)}" for each in letters], TEXT).take(number)


def row_ids(table: Table) -> pa.Array:
    """The id of each row's sequence, followed by a digest of the row's other cells.

    It depends on no other row and not on the order of the columns. Equal rows are numbered.
    """
    keys = _keys(table)
    names = sorted(keys)
    columns = [normalised(exact_text(table, keys[name])).to_pylist() for name in names]
    seen: Counter[str] = Counter()
    ids = []
    for made, *cells in zip(accessions_of(table).to_pylist(), *columns, strict=True):
        content = "\0".join(f"{n}\0{cell}" for n, cell in zip(names, cells, strict=True) if cell)
        row_id = f"{made}_{_digest(content, 12)}" if content else made
        seen[row_id] += 1
        ids.append(row_id if seen[row_id] == 1 else f"{row_id}-{seen[row_id]}")
    return pa.array(ids, pa.string())


def _keys(table: Table) -> dict[str, str]:
    """The other columns, under names that stay the same however the header spells them.

    Stored ids depend on these names, so they must never change.
    """
    others, shared = table.others, Counter(map(folded, table.names))
    usual = {
        best_spelling(key, others): key for key in SPELLINGS.keys() - {"accession", "sequence"}
    }
    keys = {}
    for name in others:
        key = folded(name) if folded(name) and shared[folded(name)] == 1 else name
        keys[usual.get(key, f"{key}_other" if key in SPELLINGS else key)] = name
    return keys


def exact_text(table: Table, name: str) -> pa.ChunkedArray:
    """Any column as text that differs where its values do."""
    column = table.cells[name]
    if is_text(column):
        return table.text(name)
    kind = column.type
    inner = kind.value_type if pa.types.is_list(kind) or pa.types.is_large_list(kind) else kind
    if not pa.types.is_nested(inner):
        with suppress(pa.ArrowException):
            return text_cells(column)
    return pa.chunked_array([["" if v is None else repr(v) for v in column.to_pylist()]], TEXT)


def normalised(cells: Column) -> Column:
    """The cells as they would be after a trip through a data frame: 1.0 is 1, and NA is empty."""
    numbers = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
    truth = pc.if_else(pc.is_in(cells, pa.array(["True", "TRUE", "False", "FALSE"])), cells, None)
    plain = pc.coalesce(numbers.cast(pa.float64()).cast(TEXT), pc.ascii_lower(truth), cells)
    missing = pc.is_in(cells, pa.array(sorted(MISSING)))
    return pc.if_else(missing, None, plain)


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
