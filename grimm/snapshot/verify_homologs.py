"""A second opinion on whether homologs share a partition. It reads no cache."""

import numpy as np
import pyarrow as pa

from grimm.base.arrays import distinct, flags, numpy
from grimm.base.errors import GrimmError
from grimm.core.version import Version
from grimm.schemas.engine import Homology
from grimm.similarity import Search
from grimm.similarity.homologs import Pieces, all_pairs_seconds, homology
from grimm.snapshot.bound import EXHAUSTIVE_SECONDS, SAMPLE, BoundedSequences

UNCHECKED = "That homologs share a partition was not checked"


def check_homologs(
    version: Version, stated: Homology, search: Search, sample: int | None
) -> tuple[list[str], str]:
    """The faults, and what was checked. `search.engine` and `sample` count as for identity."""
    if version.is_coding:
        return [], f"{UNCHECKED}: verify the proteins' snapshot for it."
    rows = BoundedSequences(version)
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
        if not _can_repeat(stated, engine, rows):
            return [], (
                f"{found} Whether it missed these, or found and parted them, was not checked: "
                f"that takes {stated.tool} and {engine} {stated.proposals.engine.version}, with "
                "the settings in the manifest."
            )
        again = Pieces(rows.sequences.take(linked), search).found_by(stated)
        again = pa.table({end: linked[numpy(again[end])] for end in "ab"})
        links = links.filter(np.isin(rows.pair_numbers(links), rows.pair_numbers(again)))
        if not len(links):
            return [], f"{found} Repeated here, that search misses all of these."
    return [f"homologs lie in two partitions ({rows.described(links)})"], found


def _can_repeat(stated: Homology, engine: str, rows: BoundedSequences) -> bool:
    try:
        return homology(rows.sequences, engine) == stated
    except GrimmError:  # the engine is not installed
        return False
