"""Sequence identity: single-linkage clusters, nearest neighbours and lists of related pairs.

An engine's prefilter (`screen`, `seeded`, `programs`) proposes candidates in `shards`, and an
`index` lists them with their ceilings. One of the `goals` picks those that a question needs,
`align` measures them, and the rule of their kind of `molecules` says which are related.
`crossing` does without the index, for `verify`.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, components, first_rows, flags
from grimm.base.errors import GrimmError
from grimm.schemas.engine import Engine
from grimm.similarity.crossing import crossing_links, exhaustive_seconds
from grimm.similarity.engines import choose, work
from grimm.similarity.index import INDEX_METHOD, Index
from grimm.similarity.indexing import build_index
from grimm.similarity.molecules import RULE, molecule_named
from grimm.similarity.pairs import NO_ALIGNMENTS, Array, both_ways, credited_identity, identity
from grimm.similarity.questions import Questions, in_any_fold
from grimm.similarity.sequences import Sequences, by_input_rows, distinct_sequences, joined
from grimm.similarity.settings import ENGINES, Search
from grimm.similarity.shards import Scope

__all__ = [
    "ENGINES",
    "INDEX_METHOD",
    "RULE",
    "Index",
    "Linkage",
    "Search",
    "build_index",
    "crossing_links",
    "default_engine",
    "exhaustive_seconds",
    "molecule_named",
    "nearest",
    "related_pairs",
    "single_linkage",
]


@dataclass(frozen=True)
class Linkage:
    # One for each input row, numbered from 0 in an order that the sequences alone decide.
    component: Array
    # a, b (input rows) and identity. They span the components, and are the same on every run.
    links: pa.Table
    engine: Engine


def _distinct(sequences: Column, molecule: str, search: Search) -> tuple[Sequences, Array]:
    kind, index = molecule_named(molecule), search.index
    if (
        index
        and index.sequences.molecule is kind
        and (found := index.sequences.distinct_in(sequences))
    ):
        return found
    return distinct_sequences(sequences, kind)


def default_engine(sequences: Column, molecule: str) -> str:
    """The engine that clusters these sequences unless another is named."""
    unique, _ = distinct_sequences(sequences, molecule_named(molecule))
    return choose(None, work(unique), unique.molecule).record.name


def single_linkage(
    sequences: Column, threshold: float, search: Search, *, molecule: str = "protein"
) -> Linkage:
    """Clusters such that no two sequences in different ones are linked at `threshold`."""
    if not 0 <= threshold <= 1:
        raise GrimmError(f"identity must be a fraction from 0 to 1, such as 0.3, not {threshold}")
    unique, rows = _distinct(sequences, molecule, search)
    everyone = np.ones(len(unique), bool)
    questions = Questions(unique, Scope(everyone, everyone), search)
    links = questions.links(float(threshold))

    first_row = first_rows(rows)
    repeats = np.flatnonzero(first_row[rows] != np.arange(len(rows)))
    table = {
        "a": np.concatenate([first_row[links["a"]], first_row[rows[repeats]]]),
        "b": np.concatenate([first_row[links["b"]], repeats]),
        "identity": np.concatenate([identity(links, unique.lengths), np.ones(len(repeats))]),
    }
    clusters = np.unique(components(len(unique), links["a"], links["b"]), return_inverse=True)[1]
    return Linkage(clusters[rows], pa.table(table), questions.engine)


def nearest(
    sequences: Column, queries: Array, targets: Array, search: Search, *, molecule: str = "protein"
) -> tuple[pa.Table, Engine]:
    """For each fold and query that has a related target, the target of highest identity.

    `queries` and `targets` are masks of shape (folds, sequences). Ties go to the most bits, then
    to the lowest row. Columns: fold (from 0), query, target (input rows), identity, bits.
    """
    unique, rows = _distinct(sequences, molecule, search)
    is_query = np.zeros((len(queries), len(unique)), bool)
    first_target = np.full(is_query.shape, len(rows), np.int32)
    for fold in range(len(queries)):
        is_query[fold, rows[queries[fold]]] = True
        np.minimum.at(
            first_target[fold], rows[targets[fold]], np.flatnonzero(targets[fold]).astype(np.int32)
        )
    is_target = first_target < len(rows)
    questions = Questions(unique, Scope(in_any_fold(is_query), in_any_fold(is_target)), search)

    answered, chosen = [], []
    for fold, pairs in enumerate(map(both_ways, questions.nearest(is_query, is_target))):
        pairs = pairs[is_query[fold, pairs["a"]] & is_target[fold, pairs["b"]]]
        closeness = credited_identity(pairs, unique.lengths)
        pairs = pairs[np.lexsort((first_target[fold, pairs["b"]], -pairs["score"], -closeness))]
        best = np.full(len(unique), -1)
        with_target, first = np.unique(pairs["a"], return_index=True)
        best[with_target] = first
        answered.append(np.flatnonzero(queries[fold] & (best[rows] >= 0)))
        chosen.append(pairs[best[rows[answered[-1]]]])
    folds = np.repeat(np.arange(len(answered)), [len(each) for each in answered])
    pairs = np.concatenate([NO_ALIGNMENTS, *chosen])
    table = {
        "fold": folds,
        "query": np.concatenate([folds[:0], *answered]),
        "target": first_target[folds, pairs["b"]].astype(np.int64),
        "identity": identity(pairs, unique.lengths),
        "bits": unique.molecule.bits(pairs["score"]),
    }
    return pa.table(table), questions.engine


def related_pairs(
    queries: Column, targets: Column, search: Search, *, molecule: str = "protein"
) -> tuple[pa.Table, Engine]:
    """Every related pair: query, target (rows of each input), identity, local_identity, bits.

    With the engine `mmseqs` these are that program's own hits and figures, as in the paper.
    """
    unique, rows = distinct_sequences(joined(queries, targets), molecule_named(molecule))
    query_rows, target_rows = np.split(rows, [len(queries)])
    scope = Scope(flags(query_rows, len(unique)), flags(target_rows, len(unique)))
    questions = Questions(unique, scope, search)
    if search.engine == "mmseqs":
        from grimm.similarity.programs import Mmseqs

        hits = Mmseqs().own_hits(unique.take(query_rows), unique.take(target_rows), search)
        return hits.sort_by([("query", "ascending"), ("target", "ascending")]), questions.engine
    pairs = both_ways(questions.all_related())
    figures = {
        "a": pairs["a"],
        "b": pairs["b"],
        "identity": identity(pairs, unique.lengths),
        "local_identity": pairs["identical"] / pairs["columns"],
        "bits": unique.molecule.bits(pairs["score"]),
    }
    table = by_input_rows(pa.table(figures), query_rows, target_rows)
    return table.rename_columns({"a": "query", "b": "target"}), questions.engine
