"""Sequence identity: single-linkage clusters, nearest neighbours and lists of related pairs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.schemas.engine import Engine as EngineRecord
from grimm.similarity import searches
from grimm.similarity.crossing import crossing_links, exhaustive_seconds
from grimm.similarity.engines import choose, sizes, work
from grimm.similarity.index import INDEX_METHOD, INDEX_TABLES, Index, build_index
from grimm.similarity.molecules import RULE, molecule_named
from grimm.similarity.pairs import NO_PAIRS, Array, identity
from grimm.similarity.sequences import distinct
from grimm.similarity.settings import ENGINES, Search

__all__ = [
    "ENGINES",
    "INDEX_METHOD",
    "INDEX_TABLES",
    "RULE",
    "EngineRecord",
    "Index",
    "Linkage",
    "Search",
    "build_index",
    "crossing_links",
    "exhaustive_seconds",
    "nearest",
    "related_pairs",
    "single_linkage",
]


@dataclass(frozen=True)
class Linkage:
    # One for each input row, numbered from 0 in an order that the sequences alone decide.
    component: Array
    # a, b (input rows) and identity. They span the components; which ones do so may vary by run.
    links: pa.Table
    engine: EngineRecord


def single_linkage(
    sequences: pa.Array, threshold: float, search: Search, *, molecule: str = "protein"
) -> Linkage:
    """Clusters such that no two sequences in different ones are linked at `threshold`."""
    if not 0 <= threshold <= 1:
        raise GrimmError(f"identity must be a fraction from 0 to 1, such as 0.3, not {threshold}")
    unique, index = distinct(sequences, molecule_named(molecule))
    engine = choose(search.engine, sizes(unique).sum() ** 2.0 / 2)
    clusters, links = searches.components(unique, float(threshold), engine, search)

    first_row = np.unique(index, return_index=True)[1]
    repeats = np.flatnonzero(first_row[index] != np.arange(len(index)))
    table = {
        "a": np.concatenate([first_row[links["a"]], first_row[index[repeats]]]),
        "b": np.concatenate([first_row[links["b"]], repeats]),
        "identity": np.concatenate([identity(links, unique.lengths), np.ones(len(repeats))]),
    }
    _, first_member, cluster = np.unique(clusters, return_index=True, return_inverse=True)
    numbers = np.argsort(np.argsort(first_member))
    return Linkage(numbers[cluster[index]], pa.table(table), engine.record)


def nearest(
    sequences: pa.Array,
    queries: Array,
    targets: Array,
    search: Search,
    *,
    molecule: str = "protein",
) -> tuple[pa.Table, EngineRecord]:
    """For each fold and query that has a related target, the target of highest identity.

    `queries` and `targets` are masks of shape (folds, sequences). Ties go to the most bits, then
    to the lowest row. Columns: fold (from 0), query, target (input rows), identity, bits.
    """
    unique, index = distinct(sequences, molecule_named(molecule))
    is_query = np.zeros((len(queries), len(unique)), bool)
    first_target = np.full(is_query.shape, len(index))
    for fold in range(len(queries)):
        is_query[fold, index[queries[fold]]] = True
        np.minimum.at(first_target[fold], index[targets[fold]], np.flatnonzero(targets[fold]))
    is_target = first_target < len(index)
    cells = work(sizes(unique), searches.in_any_fold(is_query), searches.in_any_fold(is_target))
    engine = choose(search.engine, cells)
    pairs = _both_ways(searches.best_pairs(unique, is_query, is_target, engine, search))

    found = []
    for fold in range(len(queries)):
        facing = pairs[is_query[fold, pairs["a"]] & is_target[fold, pairs["b"]]]
        ranks = (
            first_target[fold, facing["b"]],
            -facing["score"],
            -identity(facing, unique.lengths),
        )
        facing = facing[np.lexsort(ranks)]
        best = np.full(len(unique), -1)
        answered, first = np.unique(facing["a"], return_index=True)
        best[answered] = first
        rows = np.flatnonzero(queries[fold] & (best[index] >= 0))
        found.append((rows, facing[best[index[rows]]]))
    folds = np.repeat(np.arange(len(found)), [len(rows) for rows, _ in found])
    chosen = np.concatenate([NO_PAIRS, *(best for _, best in found)])
    table = {
        "fold": folds,
        "query": np.concatenate([folds[:0], *(rows for rows, _ in found)]),
        "target": first_target[folds, chosen["b"]],
        "identity": identity(chosen, unique.lengths),
        "bits": unique.molecule.bits(chosen["score"]),
    }
    return pa.table(table), engine.record


def related_pairs(
    queries: pa.Array, targets: pa.Array, search: Search, *, molecule: str = "protein"
) -> tuple[pa.Table, EngineRecord]:
    """Every related pair: query, target (rows of each input), identity, local_identity, bits.

    With the engine `mmseqs` these are that program's own hits and figures, as in the paper.
    """
    sides = [side.cast(pa.large_string()) for side in (queries, targets)]
    unique, index = distinct(
        pa.concat_tables(pa.table({"": side}) for side in sides)[0], molecule_named(molecule)
    )
    query_index, target_index = np.split(index, [len(queries)])
    order = [("query", "ascending"), ("target", "ascending")]
    if search.engine == "mmseqs":
        from grimm.similarity.programs import Mmseqs

        mmseqs = Mmseqs()
        hits = mmseqs.own_hits(unique.take(query_index), unique.take(target_index), search)
        return hits.sort_by(order), mmseqs.record
    is_query, is_target = (
        np.isin(range(len(unique)), side) for side in (query_index, target_index)
    )
    engine = choose(search.engine, work(sizes(unique), is_query, is_target))
    pairs = _both_ways(searches.all_pairs(unique, is_query, is_target, engine, search))
    table = pa.table(
        {
            "a": pairs["a"].astype(np.int64),
            "b": pairs["b"].astype(np.int64),
            "identity": identity(pairs, unique.lengths),
            "local_identity": pairs["identical"] / pairs["columns"],
            "bits": unique.molecule.bits(pairs["score"]),
        }
    )
    for end, name, side in (("a", "query", query_index), ("b", "target", target_index)):
        table = table.join(
            pa.table({end: side, name: np.arange(len(side))}), end, join_type="inner"
        )
    table = table.select(["query", "target", "identity", "local_identity", "bits"])
    return table.sort_by(order), engine.record


def _both_ways(pairs: Array) -> Array:
    others = pairs[pairs["a"] != pairs["b"]]
    mirrored = others.copy()
    mirrored["a"], mirrored["b"] = others["b"], others["a"]
    return np.concatenate([pairs, mirrored])
