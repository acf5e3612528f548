"""Builds an index, starting from the most that an earlier one or the cache can give it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from grimm.base.arrays import flags
from grimm.base.files import lock
from grimm.similarity import cache
from grimm.similarity.aligned import NOT_ALIGNED
from grimm.similarity.engines import Prefilter, choose, slack, work
from grimm.similarity.goals import Clusters
from grimm.similarity.index import Index
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import (
    MOST_ROWS,
    NO_CANDIDATES,
    Array,
    renumbered_candidates,
    sort_by_level,
)
from grimm.similarity.sequences import Sequences, distinct_sequences, joined
from grimm.similarity.settings import Search
from grimm.similarity.shards import Scope, list_candidates
from grimm.similarity.tasks import Runner, running

# Past either, as among the variants of a mutational scan, each question is searched by itself
# and skips the pairs that it has settled.
MOST_PER_SEQUENCE, MOST_CANDIDATES = 800, 200_000_000
SAMPLE = 1000  # sequences at most, from which the number of candidates is estimated
USUAL_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)  # a stored index holds the alignments of their clusters


def build_index(
    sequences: pa.Array | pa.ChunkedArray,
    search: Search,
    *,
    molecule: str = "protein",
    earlier: Index | None = None,
) -> Index:
    """An index of these sequences and those of `earlier`, whose pairs are not searched again."""
    kind = molecule_named(molecule)
    if earlier and earlier.sequences.molecule is not kind:
        earlier = None
    unique, _ = distinct_sequences(
        joined(sequences, earlier.sequences.text) if earlier else sequences, kind
    )
    prefilter = choose(search.engine, work(unique), kind)
    path = _path(unique, prefilter)
    if earlier and earlier.engine == prefilter.record and earlier.candidates is not None:
        start = cache.key(earlier.sequences.digests)
        with lock(path), running(search, _checkpoints(path, start)) as runner:
            index = Index(unique, prefilter.record, None)
            if not is_too_dense(unique, prefilter, search):
                rows = unique.find(earlier.sequences.digests)
                known = renumbered_candidates(earlier.candidates, rows)
                known = _extended(unique, known, ~flags(rows, len(unique)), prefilter, runner)
                index = Index(unique, prefilter.record, known, earlier.aligned.renumbered(rows))
    else:
        index = cached_index(unique, prefilter, search)
    if index.candidates is None:
        return index
    with lock(path), running(search, _checkpoints(path, "usual")) as runner:
        return _with_usual_alignments(index, runner)


def cached_index(sequences: Sequences, prefilter: Prefilter, search: Search) -> Index:
    path = _path(sequences, prefilter)
    if not path.exists() and is_too_dense(sequences, prefilter, search):
        return Index(sequences, prefilter.record, None)
    with lock(path):
        known, is_new = _starting_point(sequences, path.parent)
        if is_new.any():
            with running(search, _checkpoints(path, cache.key(is_new))) as runner:
                known = _extended(sequences, known, is_new, prefilter, runner)
                cache.write(path, digests=sequences.digests, candidates=known)
            cache.trim()
    return Index(sequences, prefilter.record, known)


def is_cached(sequences: Sequences, prefilter: Prefilter) -> bool:
    """Whether a cached index covers these sequences."""
    entries = cache.entries(_path(sequences, prefilter).parent, sequences)
    return any((rows >= 0).sum() == len(sequences) for _, rows in entries)


def is_too_dense(sequences: Sequences, prefilter: Prefilter, search: Search) -> bool:
    count = len(sequences)
    if count > MOST_ROWS:
        return True
    if count <= 2 * MOST_PER_SEQUENCE:  # even all pairs are few enough
        return False
    rows = np.sort(np.argsort(sequences.digests)[: min(SAMPLE, count // 16)])
    everyone = np.ones(len(rows), bool)
    with running(search, None) as runner:
        parts = list_candidates(sequences.take(rows), Scope(everyone, everyone), prefilter, runner)
    expected = sum(map(len, parts)) * (count / len(rows)) ** 2
    return expected > min(MOST_PER_SEQUENCE * count, MOST_CANDIDATES)


def _path(sequences: Sequences, prefilter: Prefilter) -> Path:
    folder = cache.folder(prefilter.record, sequences.molecule)
    return cache.entry(folder / "indexes", sequences)


def _checkpoints(path: Path, step: str) -> Path:
    return path.parents[1] / "unfinished" / cache.key(path.name, step)


def _starting_point(sequences: Sequences, folder: Path) -> tuple[Array, Array]:
    """The candidates of the cached index that shares the most, and which sequences it lacks."""
    candidates, rows = cache.read_closest(folder, sequences, "candidates")
    is_new = ~flags(rows[rows >= 0], len(sequences))
    return NO_CANDIDATES if candidates is None else renumbered_candidates(candidates, rows), is_new


def _extended(
    sequences: Sequences, known: Array, is_new: Array, prefilter: Prefilter, runner: Runner
) -> Array:
    scope = Scope(is_new, np.ones(len(sequences), bool))
    found = list_candidates(sequences, scope, prefilter, runner)
    return sort_by_level(np.concatenate([known, *found]))


def _with_usual_alignments(index: Index, runner: Runner) -> Index:
    needed = NOT_ALIGNED
    for threshold in USUAL_THRESHOLDS:
        goal = Clusters.of(index.sequences.lengths, threshold, slack(index.engine, threshold))
        answer = index.answer(goal, runner, needed)
        needed = needed.union(*answer.recalled, *answer.made)
    return replace(index, aligned=needed)
