"""Sequence identity: single-linkage clusters, nearest neighbours and lists of related pairs.

Each of the `questions` takes the same way, inside and outside a project:

1. If the `store` has its answer, that is all.
2. `indexing` takes the `index` that has the most of its sequences, from the project or the store.
3. One of the `engines` proposes the candidates of the other sequences, in `shards` on `workers`.
   The index lists each with a ceiling on its identity.
4. One of the `goals` picks the candidates that can still matter. They are aligned exactly, and the
   rule of their kind of `molecules` says which are related.

Where listing the candidates would cost too much, each shard takes steps 3 and 4 by itself. So does
`crossing`, which checks a split for `verify` and trusts nothing stored, and `filtering`, which
takes a stream. `close` finds the clusters of a large set without an index. `kernels`
has the loops that Numba compiles.
"""

from grimm.similarity.crossing import crossing_links, exhaustive_seconds
from grimm.similarity.filtering import StreamSearch
from grimm.similarity.index import Index
from grimm.similarity.indexing import build_index
from grimm.similarity.molecules import RULE, molecule_named
from grimm.similarity.questions import (
    Linkage,
    default_engine,
    nearest,
    related_pairs,
    single_linkage,
)
from grimm.similarity.settings import ENGINES, Search
from grimm.similarity.store import INDEX_METHOD, write_index_table

__all__ = [
    "ENGINES",
    "INDEX_METHOD",
    "RULE",
    "Index",
    "Linkage",
    "Search",
    "StreamSearch",
    "build_index",
    "crossing_links",
    "default_engine",
    "exhaustive_seconds",
    "molecule_named",
    "nearest",
    "related_pairs",
    "single_linkage",
    "write_index_table",
]
