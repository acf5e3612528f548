"""The three questions: clusters, nearest neighbours and related pairs. Their answers are kept."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, components, first_rows, flags
from grimm.base.errors import GrimmError
from grimm.base.files import lock
from grimm.core.members import member_kind
from grimm.schemas.engine import Engine
from grimm.similarity import close, members, store
from grimm.similarity.engines import Mmseqs, choose, slack, work
from grimm.similarity.goals import Facing, Goal, SpanningLinks
from grimm.similarity.indexing import find
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import (
    NO_ALIGNMENTS,
    Array,
    both_ways,
    credited_identity,
    identity,
    pack,
    renumbered,
)
from grimm.similarity.sequences import Sequences, by_input_rows, distinct_sequences, joined
from grimm.similarity.settings import Search
from grimm.similarity.shards import Scope, aligned
from grimm.similarity.workers import running

MOST_FOLDS = 64  # in one search, which has a bit for each


@dataclass(frozen=True)
class Linkage:
    # One for each input row, numbered from 0 in an order that the sequences alone decide.
    component: Array
    # a, b (input rows) and identity. They span the components, and are the same on every run.
    links: pa.Table
    engine: Engine


def default_engine(sequences: Column, molecule: str) -> str:
    """The engine that clusters these sequences unless another is named."""
    if not member_kind(molecule).is_aligned:
        return "builtin"
    unique, _ = distinct_sequences(sequences, molecule_named(molecule))
    return choose(None, work(unique), unique.molecule).record.name


def single_linkage(
    sequences: Column, threshold: float, search: Search, *, molecule: str = "protein"
) -> Linkage:
    """Clusters such that no two sequences in different ones are linked at `threshold`."""
    if not 0 <= threshold <= 1:
        raise GrimmError(f"identity must be a fraction from 0 to 1, such as 0.3, not {threshold}")
    if not (kind := member_kind(molecule)).is_aligned:
        return Linkage(*members.linkage(kind, sequences, threshold), members.ENGINE)
    unique, rows = distinct_sequences(sequences, molecule_named(molecule))
    kind_of_search = _CloseQuestions if close.is_default(unique, threshold, search) else _Questions
    questions = kind_of_search(unique, Scope.of_all(unique), search)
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
    sequences: Column,
    queries: Array,
    targets: Array,
    search: Search,
    *,
    molecule: str = "protein",
    any_will_do: bool = False,
) -> tuple[pa.Table, Engine]:
    """For each fold and query that has a related target, the target of highest identity.

    `queries` and `targets` are masks of shape (folds, sequences). Ties go to the most bits, then
    to the lowest row. Columns: fold (from 0), query, target (input rows), identity, bits.
    With `any_will_do`, the target is some related one, which is far quicker to find.
    """
    if not (kind := member_kind(molecule)).is_aligned:
        return members.nearest(kind, sequences, queries, targets), members.ENGINE
    unique, rows = distinct_sequences(sequences, molecule_named(molecule))
    is_query = np.zeros((len(queries), len(unique)), bool)
    first_target = np.full(is_query.shape, len(rows), np.int32)
    for fold in range(len(queries)):
        is_query[fold, rows[queries[fold]]] = True
        np.minimum.at(
            first_target[fold], rows[targets[fold]], np.flatnonzero(targets[fold]).astype(np.int32)
        )
    is_target = first_target < len(rows)
    questions = _Questions(unique, Scope(_in_any_fold(is_query), _in_any_fold(is_target)), search)

    found, answered, chosen = questions.nearest(is_query, is_target, any_will_do), [], []
    for fold, pairs in enumerate(map(both_ways, found)):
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
    questions = _Questions(unique, scope, search)
    if search.engine == "mmseqs":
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


class _Questions:
    """The same questions about distinct sequences. Their scope alone decides the engine."""

    def __init__(self, sequences: Sequences, scope: Scope, search: Search) -> None:
        self.sequences, self.search, self.scope = sequences, search, scope
        cells = work(sequences, scope.queries, scope.targets)
        self.prefilter = choose(search.engine, cells, sequences.molecule)

    @property
    def engine(self) -> Engine:
        return self.prefilter.record

    def links(self, threshold: float) -> Array:
        """Links that span the single-linkage clusters."""
        goal = SpanningLinks.of(self.sequences.lengths, threshold, slack(self.engine, threshold))
        return self._answer(goal, f"links {threshold}")

    def all_related(self) -> Array:
        """Every related pair in the scope, each once. A sequence is related to itself."""
        queries, targets, lengths = self.scope.queries, self.scope.targets, self.sequences.lengths
        goal = Facing(lengths, np.arange(len(lengths)), queries, targets)
        pairs = self._answer(goal, queries, targets, "related")
        return np.concatenate([self._selves(queries & targets), pairs])

    def nearest(self, queries: Array, targets: Array, any_will_do: bool) -> list[Array]:
        """For each fold, at least the pairs of highest identity for its queries.

        Each fold is kept by itself, so that one more costs only its own search.
        """
        question = "any" if any_will_do else "nearest"
        members = [np.flatnonzero(either) for either in queries | targets]
        paths = [
            self._path(
                self.sequences.digests[rows], queries[fold, rows], targets[fold, rows], question
            )
            for fold, rows in enumerate(members)
        ]
        folds = range(len(paths))
        answers = {
            fold: found for fold in folds if (found := store.recall(paths[fold])) is not None
        }
        missing = [fold for fold in folds if fold not in answers]
        for start in range(0, len(missing), MOST_FOLDS):
            batch = missing[start : start + MOST_FOLDS]
            path = self._path(*(paths[fold].name for fold in batch), self.sequences.digests)
            with lock(path):
                found_in = self._search_nearest(queries[batch], targets[batch], any_will_do, path)
            for fold, pairs in zip(batch, found_in, strict=True):
                answers[fold] = renumbered(pairs, np.cumsum(queries[fold] | targets[fold]) - 1)
            _keep({paths[fold]: answers[fold] for fold in batch})
        return [renumbered(answers[fold], members[fold]) for fold in folds]

    def _search_nearest(
        self, queries: Array, targets: Array, any_will_do: bool, path: Path
    ) -> list[Array]:
        from grimm.similarity.kernels.neighbours import NearestTargets

        goal = NearestTargets.of(self.sequences.lengths, queries, targets, any_will_do)
        selves = goal.add(self._selves(_in_any_fold(queries & targets)))
        pairs = goal.add(np.concatenate([selves, self._find(goal, path)]))
        return [goal.best_in(fold, pairs) for fold in range(len(queries))]

    def _answer(self, goal: Goal, *question: Array | str) -> Array:
        with lock(path := self._path(self.sequences.digests, *question)):
            if (pairs := store.recall(path)) is None:
                pairs = self._find(goal, path)
                _keep({path: pairs})
        return pairs

    def _find(self, goal: Goal, path: Path) -> Array:
        checkpoints = _unfinished(path)
        return find(goal, self.sequences, self.scope, self.prefilter, self.search, checkpoints)

    def _path(self, *question: Array | str) -> Path:
        folder = store.folder(self.engine, self.sequences.molecule)
        return folder / "answers" / f"{store.key(*question)}.parquet"

    def _selves(self, chosen: Array) -> Array:
        if not len(rows := np.flatnonzero(chosen)):
            return NO_ALIGNMENTS
        pairs = aligned(self.sequences, pack(rows, rows), False)
        # A sequence is identical to itself even where its ends are unknown letters.
        pairs["identical"] = pairs["columns"] = self.sequences.lengths[rows]
        return pairs


class _CloseQuestions(_Questions):
    """Only for links, which it finds without an index."""

    engine = close.ENGINE

    def _find(self, goal: Goal, path: Path) -> Array:
        with running(self.search, _unfinished(path)) as runner:
            return close.close_links(self.sequences, cast(SpanningLinks, goal), runner)


def _unfinished(answer: Path) -> Path:
    return answer.parents[1] / "unfinished" / answer.stem


def _in_any_fold(masks: Array) -> Array:
    return np.asarray(masks.any(axis=0))


def _keep(answers: dict[Path, Array]) -> None:
    for path, pairs in answers.items():
        store.keep(path, pairs)
    store.trim()
