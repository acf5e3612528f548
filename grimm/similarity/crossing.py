"""A second opinion on a split: links across its partitions, found without cache or index."""

import numpy as np
import pyarrow as pa

from grimm.schemas.engine import Engine
from grimm.similarity.engines import Shard, choose, sizes, work
from grimm.similarity.goals import Goal
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import Array, identity
from grimm.similarity.sequences import distinct
from grimm.similarity.settings import Search
from grimm.similarity.shards import search_shard

CELLS_PER_SECOND = 5e9


def crossing_links(
    sequences: pa.Array | pa.ChunkedArray,
    groups: Array,
    threshold: float,
    search: Search,
    *,
    exhaustive: bool,
    queries: Array | None = None,
    molecule: str = "protein",
) -> tuple[pa.Table, Engine]:
    """The pairs linked at `threshold` that some fold puts in different groups."""
    groups = np.atleast_2d(groups)
    unique, index = distinct(sequences, molecule_named(molecule))
    engine = choose("builtin" if exhaustive else search.engine or "seeded", 0)
    goal = Goal(unique.lengths, np.arange(len(unique)), 0.0)
    pairs = search_shard(engine, Shard(unique, 0, goal, 1))
    pairs = pairs[identity(pairs, unique.lengths) > threshold]
    old = molecule_named(molecule, 1).related(pairs, unique.lengths)
    own = np.arange(len(unique))
    table = pa.table(
        {
            "x": np.concatenate([pairs["a"], pairs["b"], own]),
            "y": np.concatenate([pairs["b"], pairs["a"], own]),
            "identity": np.concatenate([*[identity(pairs, unique.lengths)] * 2, np.ones(len(own))]),
            "rule": np.concatenate([2 - old, 2 - old, np.ones(len(own), int)]),
        }
    )
    for end, name in ("xa", "yb"):
        table = table.join(pa.table({end: index, name: np.arange(len(index))}), end)
    a, b = table["a"].to_numpy(), table["b"].to_numpy()
    apart = (groups[:, a] != groups[:, b]) & (groups[:, a] >= 0) & (groups[:, b] >= 0)
    kept = (a < b) & apart.any(axis=0) & (True if queries is None else queries[a] | queries[b])
    table = table.filter(kept).select(["a", "b", "identity", "rule"])
    order = [("a", "ascending"), ("b", "ascending")]
    return table.sort_by(order), engine.record


def exhaustive_seconds(
    sequences: pa.Array | pa.ChunkedArray,
    groups: Array,
    *,
    queries: Array | None = None,
    molecule: str = "protein",
) -> float:
    """The CPU seconds that an exhaustive `crossing_links` takes, estimated from the input alone."""
    unique, index = distinct(sequences, molecule_named(molecule))
    everyone = np.isin(np.arange(len(unique)), index[(np.atleast_2d(groups) >= 0).any(axis=0)])
    asked = everyone if queries is None else np.isin(np.arange(len(unique)), index[queries])
    return work(sizes(unique), asked, everyone) / CELLS_PER_SECOND
