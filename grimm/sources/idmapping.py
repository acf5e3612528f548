"""UniRef cluster ids from UniProt's mapping files, and the table that a download keeps."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from grimm.base.arrays import (
    Column,
    concatenated,
    distinct_rows,
    exploded,
    lines,
    numpy,
    positions,
    sorted_by,
    whole,
)
from grimm.base.errors import GrimmError
from grimm.base.files import whole_file
from grimm.base.progress import log, progress
from grimm.sources.inputs import Bounded, Input, Readable, as_input, blocks

LEVELS = ("UniRef50", "UniRef90", "UniRef100")
PAIRS = pa.schema([("accession", pa.string()), ("cluster", pa.string())])
CLUSTER_ID = r"UniRef(?:50|90|100)_[\w.-]+"
MAX_PAIRS_PER_ACCESSION = 100
# Looking accessions up costs a new hash table each time, so blocks are looked up in groups.
_BLOCKS_PER_LOOKUP = 8
_LINES_PER_LOOKUP = 2_000_000


def read_uniref(given: Readable, accessions: Column) -> pa.Table:
    """`accession`, `uniref50`, `uniref90` and `uniref100` of the accessions that are mapped.

    In every layout a line starts with its accession, and a cluster's id names its level, so
    the other columns' order does not matter.
    """
    source = as_input(given)
    wanted = whole(accessions).cast(pa.binary())
    pairs, separator = PAIRS.empty_table(), None
    group: list[pa.Array] = []
    with (
        source.unpacked() as file,
        progress(f"Reading {source.name}", None, " lines") as bar,
    ):
        for _, block in blocks(source, Bounded(source, file), b"", "line"):
            separator = separator or _separator(block)
            group += [block] if separator else []
            if len(group) == _BLOCKS_PER_LOOKUP or sum(map(len, group)) > _LINES_PER_LOOKUP:
                pairs, group = _with_pairs(source, pairs, group, separator, wanted), []
            bar.update(len(block))
    if separator is None:
        raise GrimmError(
            f"{source}: no line has an accession followed by an id like UniRef50_P99999; expected "
            "UniProt's idmapping_selected.tab or idmapping.dat, as UTF-8 text"
        )
    pairs = _with_pairs(source, pairs, group, separator, wanted)
    if len(wanted) and not len(pairs):
        raise GrimmError(
            f"{source}: has no UniRef id for any of the {len(wanted):,} accessions, such as "
            f"{accessions[0]}; they must be in the first column"
        )
    return by_level(pairs)


def by_level(pairs: pa.Table) -> pa.Table:
    """Pairs of accession and cluster as a column per level, sorted by accession."""
    pairs = distinct_rows(pairs)
    # An entry's isoforms can lie in clusters of their own; the entry's sequence is not there.
    is_isoform = pc.match_substring(pairs["cluster"], "-")
    pairs = sorted_by(
        pairs.append_column("is_isoform", is_isoform), "accession", "is_isoform", "cluster"
    )
    accessions = pc.unique(pairs["accession"])
    table = {"accession": accessions}
    for level in LEVELS:
        found = pairs.filter(pc.starts_with(pairs["cluster"], f"{level}_"))
        first = pc.index_in(accessions, value_set=whole(found["accession"]))
        table[level.lower()] = found["cluster"].take(first).fill_null("")
        if extra := len(found) - (len(first) - first.null_count):
            log.warning(f"{extra:,} {level} ids are left out: their accessions have another too")
    return pa.table(table)


def write_uniref(path: Path, table: pa.Table) -> None:
    """Write gzipped TSV that `read_uniref` reads back."""
    with whole_file(path) as draft, xopen(draft, "wb", threads=0, format="gz") as file:
        file.write(("\t".join(table.column_names) + "\n").encode())
        file.write(concatenated(lines(*table.columns)))


def _separator(block: pa.Array) -> bytes | None:
    mapped = block.filter(pc.match_substring_regex(block, rf"^[ \"]*[\w-]+\W.*{CLUSTER_ID}"))
    found = re.search(rb'[\w-][ "]*([\t,; ])', mapped[0].as_py()) if len(mapped) else None
    return found[1] if found else None


def _with_pairs(
    source: Input, pairs: pa.Table, group: list[pa.Array], separator: bytes | None, wanted: pa.Array
) -> pa.Table:
    """`pairs` and those of the wanted accessions in a group of blocks."""
    rows = pa.chunked_array(group, pa.binary())
    starts = pc.binary_slice(rows, 0, 40)
    keys = pc.list_element(pc.split_pattern(starts, separator, max_splits=1), 0)
    # ASCII kernels do not mind stray bytes, and such keys match no accession.
    keys = pc.ascii_upper(pc.ascii_trim(whole(keys).view(pa.string()), ' "')).view(pa.binary())
    owner = positions(keys, pc.ascii_upper(wanted.view(pa.string())).view(pa.binary()))
    kept = np.flatnonzero(owner >= 0)
    row, pieces = exploded(pc.split_pattern(rows.filter(owner >= 0), "UniRef"))
    found = pc.extract_regex(pieces, f"^(?P<rest>{CLUSTER_ID.removeprefix('UniRef')})")
    (rests,) = found.drop_null().flatten()
    columns = [
        wanted.take(owner[kept[row[numpy(found.is_valid())]]]).cast(pa.string()),
        pc.binary_join_element_wise("UniRef", rests.cast(pa.string()), ""),
    ]
    pairs = pa.concat_tables([pairs, pa.table(columns, schema=PAIRS)])
    if len(pairs) > MAX_PAIRS_PER_ACCESSION * max(len(wanted), 10_000):
        raise GrimmError(
            f"{source}: past the limit of {MAX_PAIRS_PER_ACCESSION} UniRef ids per accession"
        )
    return pairs
