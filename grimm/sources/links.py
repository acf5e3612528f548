"""An edge list: pairs of ids that must stay together."""

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, distinct_rows, sorted_by, whole
from grimm.base.errors import GrimmError
from grimm.sources.accessions import bare_accessions
from grimm.sources.inputs import Readable, as_input
from grimm.sources.reader import NoHeader, read_rows

# Foldseek names a structure after its file, and may add the model and the chain.
_STRUCTURE_FILE = r"\.(?:pdb|cif|mmcif|ent)(?:\.gz)?(?:_\w+)?$"
_CHAIN = r"(?:_MODEL_\d+)?_[A-Za-z0-9]$"
_ALPHAFOLD = r"^AF-(.+)-F\d+-model_v\d+$"


def read_links(source: Readable, proteins: pa.Table) -> pa.Table:
    """The distinct pairs in the first two columns, as `a` and `b`. Further columns are ignored."""
    ends = ("first id", "second id")
    source = as_input(source)
    try:
        rows = read_rows(source, ends, headerless=ends)
    except NoHeader:  # a frame, Parquet or JSON, whose columns always have names
        rows = read_rows(source, ())
    if rows.columns is None or rows.columns.num_columns < len(ends):
        raise GrimmError(f"{source}: links need two columns of ids")
    accessions = whole(proteins["accession"]).cast(pa.string())
    a, b = (_as_accessions(rows.text(name), accessions) for name in rows.table.column_names[:2])
    known = pc.and_(pc.is_in(a, accessions), pc.is_in(b, accessions))
    if not pc.any(known).as_py():
        raise GrimmError(
            f"{rows.path}: no row starts with two ids of the input. The last starts with "
            f"{a[-1].as_py()[:60]!r} and {b[-1].as_py()[:60]!r}; "
            f"the input has ids such as {accessions[0].as_py()[:60]!r}"
        )
    pairs = pa.table({"a": pc.min_element_wise(a, b), "b": pc.max_element_wise(a, b)})
    if not (pc.is_in(a[:1], accessions)[0].as_py() or pc.is_in(b[:1], accessions)[0].as_py()):
        pairs = pairs[1:]  # a header
    is_pair = pc.and_(pc.not_equal(pairs["a"], pairs["b"]), pc.not_equal(pairs["a"], ""))
    return sorted_by(distinct_rows(pairs.filter(is_pair)), "a", "b")


def _as_accessions(written: Column, accessions: pa.Array) -> pa.Array:
    """Each id as written, unless only the name of its structure is one of `accessions`."""
    encoded = whole(written).dictionary_encode()
    forms = [bare_accessions(encoded.dictionary)]
    for pattern, kept in ((_STRUCTURE_FILE, ""), (_CHAIN, ""), (_ALPHAFOLD, r"\1")):
        forms.append(pc.replace_substring_regex(forms[-1], pattern, kept))
    known = (pc.if_else(pc.is_in(form, accessions), form, None) for form in forms)
    return pc.coalesce(*known, forms[0]).take(encoded.indices)
