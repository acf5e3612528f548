"""A second opinion on whether homologs share a partition. It reads no cache."""

import numpy as np
import pyarrow as pa

from grimm.base.arrays import distinct, flags, numpy
from grimm.base.errors import GrimmError
from grimm.core.version import Version
from grimm.schemas.engine import Homology
from grimm.similarity import Search
from grimm.similarity.homologs import Pieces, all_pairs_seconds, homology
from grimm.snapshot.bound import EXHAUSTIVE_SECONDS, SAMPLE, Rows

UNCHECKED = "That homologs share a partition was not checked"


def check_homologs(
    version: Version, stated: Homology, search: Search, sample: int | None
) -> tuple[list[str], str]:
    """The faults, and what was checked. `search.engine` and `sample` count as for identity."""
    if version.is_coding:
        return [], f"{UNCHECKED}: verify the proteins' snapshot for it."
    rows = Rows(version)
    exhaustive = search.engine == "builtin"
    if search.engine is None and sample is None:
        exhaustive = all_pairs_seconds(rows.sequences) <= EXHAUSTIVE_SECONDS
    drawn, population = rows.sample(SAMPLE if sample is None else sample)
    if not (exhaustive or len(drawn)):
        return [], f"{UNCHECKED}: the sample is empty."
    try:
        pieces = Pieces(rows.sequences, search)
    except GrimmError as missing:
        return [], f"{UNCHECKED}: {missing}"
    asked = flags(drawn, len(rows.names)) | exhaustive
    links = pieces.across(rows.groups, asked)
    searched = (
        "every pair across partitions"
        if exhaustive
        else f"{len(drawn):,} random held-out sequences, of {population:,}, in the other partitions"
    )
    if not len(links):
        return [], f"phmmer searched {searched}, and found no homologs."
    linked = distinct(np.concatenate([numpy(links[end]) for end in "ab"]))
    found = f"phmmer searched {searched}, and {asked[linked].sum():,} have a homolog there."
    if stated.proposals:
        engine = stated.proposals.engine.name
        found += f" The split gave it only the pairs that {engine} proposed, which misses some."
        links = _not_missed(links, rows, stated, search)
    if not len(links):
        return [], found
    return [f"homologs lie in two partitions ({rows.described(links)})"], found


def _not_missed(links: pa.Table, rows: Rows, stated: Homology, search: Search) -> pa.Table:
    """The links that the stated search finds, as far as it can be repeated here."""
    assert stated.proposals
    try:
        if homology(rows.sequences, stated.proposals.engine.name) != stated:
            return links[:0]
    except GrimmError:  # its engine is not installed
        return links[:0]
    linked = distinct(np.concatenate([numpy(links[end]) for end in "ab"]))
    found = Pieces(rows.sequences.take(linked), search).found_by(stated)
    found = pa.table({end: linked[numpy(found[end])] for end in "ab"})
    return links.filter(np.isin(rows.pair_numbers(links), rows.pair_numbers(found)))
