"""The three questions about distinct sequences, answered from an index and kept in the cache."""

from pathlib import Path

import numpy as np

from grimm.base.files import lock
from grimm.similarity import cache
from grimm.similarity.aligned import NOT_ALIGNED, Aligned
from grimm.similarity.engines import choose, slack, work
from grimm.similarity.goals import Clusters, Facing, Goal
from grimm.similarity.index import Index
from grimm.similarity.indexing import cached_index, is_cached
from grimm.similarity.pairs import NO_ALIGNMENTS, Array, pack, renumbered
from grimm.similarity.sequences import Sequences
from grimm.similarity.settings import Search
from grimm.similarity.shards import Scope, aligned, search_directly
from grimm.similarity.tasks import Runner, running

MOST_FOLDS = 64  # in one search, which has a bit for each


class Questions:
    """Questions about the pairs in one scope. No index and no cache decides the engine."""

    def __init__(self, sequences: Sequences, scope: Scope, search: Search) -> None:
        self.sequences, self.search, self.scope = sequences, search, scope
        self.cells = work(sequences, scope.queries, scope.targets)
        self.prefilter = choose(search.engine, self.cells, sequences.molecule)
        self.engine, given = self.prefilter.record, search.index
        usable = given and given.engine == self.engine and given.holds(sequences)
        self.given: Index | None = given if usable else None

    def links(self, threshold: float) -> Array:
        """Links that span the single-linkage clusters."""
        # A direct search finds the same clusters as an index, but may span them with other links.
        route = "own" if self.given is None else f"given {self.given.candidates is not None}"
        path = self._path(self.sequences.digests, f"links {threshold} {route}")
        with lock(path):
            if (links := _recall(path)) is None:
                goal = Clusters.of(self.sequences.lengths, threshold, slack(self.engine, threshold))
                links = self._find(goal, path)
                _keep({path: links})
        return links

    def all_related(self) -> Array:
        """Every related pair in the scope, each once. A sequence is related to itself."""
        queries, targets, lengths = self.scope.queries, self.scope.targets, self.sequences.lengths
        path = self._path(self.sequences.digests, queries, targets, "related")
        with lock(path):
            if (pairs := _recall(path)) is None:
                goal = Facing(lengths, np.arange(len(lengths)), queries, targets)
                pairs = np.concatenate([self._selves(queries & targets), self._find(goal, path)])
                _keep({path: pairs})
        return pairs

    def nearest(self, queries: Array, targets: Array) -> list[Array]:
        """For each fold, at least the pairs of highest identity for its queries.

        Each fold is kept by itself, so that one more costs only its own search.
        """
        members = [np.flatnonzero(either) for either in queries | targets]
        paths = [
            self._path(
                self.sequences.digests[rows], queries[fold, rows], targets[fold, rows], "nearest"
            )
            for fold, rows in enumerate(members)
        ]
        folds = range(len(paths))
        answers = {fold: found for fold in folds if (found := _recall(paths[fold])) is not None}
        missing = [fold for fold in folds if fold not in answers]
        for start in range(0, len(missing), MOST_FOLDS):
            batch = missing[start : start + MOST_FOLDS]
            path = self._path(*(paths[fold].name for fold in batch), self.sequences.digests)
            with lock(path):
                found_in = self._search_nearest(queries[batch], targets[batch], path)
            for fold, pairs in zip(batch, found_in, strict=True):
                answers[fold] = renumbered(pairs, np.cumsum(queries[fold] | targets[fold]) - 1)
            _keep({paths[fold]: answers[fold] for fold in batch})
        return [renumbered(answers[fold], members[fold]) for fold in folds]

    def _search_nearest(self, queries: Array, targets: Array, path: Path) -> list[Array]:
        from grimm.similarity.neighbours import Nearest

        goal = Nearest.of(self.sequences.lengths, queries, targets)
        selves = goal.add(self._selves(in_any_fold(queries & targets)))
        pairs = goal.add(np.concatenate([selves, self._find(goal, path)]))
        return [goal.best_in(fold, pairs) for fold in range(len(queries))]

    def _find(self, goal: Goal, path: Path) -> Array:
        index = self._index()
        with running(self.search, path.parents[1] / "unfinished" / path.stem) as runner:
            if index and index.candidates is not None:
                return self._answer(index, goal, runner)
            return search_directly(self.sequences, self.scope, goal, self.prefilter, runner)

    def _answer(self, index: Index, goal: Goal, runner: Runner) -> Array:
        """The cache keeps the new alignments, most of which the next question needs again."""
        if goal.needs_columns:
            return index.answer(goal, runner).kept
        folder = self._folder() / "aligned"
        answer = index.answer(goal, runner, self._cached_alignments(folder))
        if any(answer.made):
            # Read again, since another question may have added to them meanwhile.
            with lock(entry := cache.entry(folder, self.sequences)):
                every = self._cached_alignments(folder).union(*answer.made)
                stacked = np.stack([every.candidates, every.results])
                cache.write(entry, digests=self.sequences.digests, aligned=stacked)
        return answer.kept

    def _cached_alignments(self, folder: Path) -> Aligned:
        stacked, rows = cache.read_closest(folder, self.sequences, "aligned")
        return NOT_ALIGNED if stacked is None else Aligned(*stacked).renumbered(rows)

    def _index(self) -> Index | None:
        if self.given:
            return self.given.moved_to(self.sequences)
        # An index is worth building if it costs at most twice what this scope alone does.
        if 2 * self.cells >= work(self.sequences) or is_cached(self.sequences, self.prefilter):
            return cached_index(self.sequences, self.prefilter, self.search)
        return None

    def _path(self, *question: Array | str) -> Path:
        return self._folder() / "answers" / f"{cache.key(*question)}.npz"

    def _folder(self) -> Path:
        return cache.folder(self.engine, self.sequences.molecule)

    def _selves(self, chosen: Array) -> Array:
        if not len(rows := np.flatnonzero(chosen)):
            return NO_ALIGNMENTS
        pairs = aligned(self.sequences, pack(rows, rows), False)
        # A sequence is identical to itself even where its ends are unknown letters.
        pairs["identical"] = pairs["columns"] = self.sequences.lengths[rows]
        return pairs


def in_any_fold(masks: Array) -> Array:
    return np.asarray(masks.any(axis=0))


def _recall(path: Path) -> Array | None:
    cache.mark_used(path)
    return cache.read(path, "pairs")


def _keep(answers: dict[Path, Array]) -> None:
    for path, pairs in answers.items():
        cache.write(path, pairs=pairs)
    cache.trim()
