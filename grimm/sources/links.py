"""An edge list: pairs of ids that must stay together."""

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, distinct_rows, sorted_by, whole
from grimm.base.errors import GrimmError
from grimm.sources.accessions import as_known
from grimm.sources.header import Need, NoHeader
from grimm.sources.inputs import Readable, as_input
from grimm.sources.reader import read_table


def read_links(source: Readable, accessions: Column) -> pa.Table:
    """The distinct pairs in the first two columns, as `a` and `b`. Further columns are ignored."""
    ends = ("first id", "second id")
    source = as_input(source)
    try:
        table = read_table(source, [Need([end]) for end in ends], headerless=ends)
    except NoHeader:  # a frame, Parquet or JSON, whose columns always have names
        table = read_table(source)
    columns = table.with_roles(id=None).others
    if len(columns) < len(ends):
        raise GrimmError(f"{source}: links need two columns of ids")
    accessions = whole(accessions).cast(pa.string())
    a, b = (as_known(table.text(name), accessions) for name in columns[:2])
    known = pc.and_(pc.is_in(a, accessions), pc.is_in(b, accessions))
    if not pc.any(known).as_py():
        raise GrimmError(
            f"{source}: no row starts with two ids of the input. The last starts with "
            f"{a[-1].as_py()[:60]!r} and {b[-1].as_py()[:60]!r}; "
            f"the input has ids such as {accessions[0].as_py()[:60]!r}"
        )
    pairs = pa.table({"a": pc.min_element_wise(a, b), "b": pc.max_element_wise(a, b)})
    if not (pc.is_in(a[:1], accessions)[0].as_py() or pc.is_in(b[:1], accessions)[0].as_py()):
        pairs = pairs[1:]  # a header
    is_pair = pc.and_(pc.not_equal(pairs["a"], pairs["b"]), pc.not_equal(pairs["a"], ""))
    return sorted_by(distinct_rows(pairs.filter(is_pair)), "a", "b")
