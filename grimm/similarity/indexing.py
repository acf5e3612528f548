"""Builds an index, starting from the most that an earlier one or the cache can give it."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from grimm.base.arrays import flags
from grimm.base.files import lock
from grimm.similarity import cache
from grimm.similarity.engines import Prefilter, choose, sizes, slack, work
from grimm.similarity.goals import Clusters
from grimm.similarity.index import Index
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import (
    MOST_ROWS,
    NO_ALIGNMENTS,
    NO_CANDIDATES,
    Array,
    renumbered,
    renumbered_candidates,
)
from grimm.similarity.sequences import Sequences, distinct_sequences, joined
from grimm.similarity.settings import Search
from grimm.similarity.shards import Scope, list_candidates
from grimm.similarity.tasks import Runner, running

# Past either, as among the variants of a mutational scan, each question is searched by itself
# and skips the pairs that it has settled.
MOST_PER_SEQUENCE, MOST_CANDIDATES = 800, 200_000_000
SAMPLE = 1000  # sequences at most, from which the number of candidates is estimated
RECENT = 24  # how many cached indexes are considered as a starting point
# A stored index holds the alignments for splits at these thresholds, and for their neighbours.
USUAL_THRESHOLDS, USUAL_FOLDS = (1.0, 0.9, 0.7, 0.5, 0.3), 5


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
        with lock(path), running(search, _checkpoints(path, earlier.stamp)) as runner:
            index = Index(unique, prefilter.record, None, NO_ALIGNMENTS)
            if not is_too_dense(unique, prefilter, search):
                rows = unique.find(earlier.sequences.digests)
                known = renumbered_candidates(earlier.candidates, rows)
                known = _extended(unique, known, ~flags(rows, len(unique)), prefilter, runner)
                index = Index(unique, prefilter.record, known, renumbered(earlier.alignments, rows))
    else:
        index = cached_index(unique, prefilter, search)
    if index.candidates is None:
        return index
    with lock(path), running(search, _checkpoints(path, "usual")) as runner:
        return _with_usual_alignments(index, runner)


def cached_index(sequences: Sequences, prefilter: Prefilter, search: Search) -> Index:
    path = _path(sequences, prefilter)
    if not path.exists() and is_too_dense(sequences, prefilter, search):
        return Index(sequences, prefilter.record, None, NO_ALIGNMENTS)
    with lock(path):
        known, is_new = _starting_point(sequences, path.parent)
        if is_new.any():
            with running(search, _checkpoints(path, cache.key(is_new))) as runner:
                known = _extended(sequences, known, is_new, prefilter, runner)
                cache.write(path, digests=sequences.digests, candidates=known)
            cache.trim()
    return Index(sequences, prefilter.record, known, NO_ALIGNMENTS)


def is_cached(sequences: Sequences, prefilter: Prefilter) -> bool:
    """Whether a cached index covers these sequences."""
    entries = _entries(sequences, _path(sequences, prefilter).parent)
    return any((rows >= 0).sum() == len(sequences) for _, rows in entries)


def is_too_dense(sequences: Sequences, prefilter: Prefilter, search: Search) -> bool:
    count = len(sequences)
    if count <= 2 * MOST_PER_SEQUENCE or count > MOST_ROWS:
        return count > MOST_ROWS
    rows = np.sort(np.argsort(sequences.digests)[: min(SAMPLE, count // 16)])
    everyone = np.ones(len(rows), bool)
    with running(search, None) as runner:
        parts = list_candidates(sequences.take(rows), Scope(everyone, everyone), prefilter, runner)
    expected = sum(map(len, parts)) * (count / len(rows)) ** 2
    return expected > min(MOST_PER_SEQUENCE * count, MOST_CANDIDATES)


def _path(sequences: Sequences, prefilter: Prefilter) -> Path:
    folder = cache.folder(prefilter.record, sequences.molecule)
    return folder / "indexes" / f"{cache.key(sequences.digests)}.npz"


def _checkpoints(path: Path, step: str) -> Path:
    return path.parents[1] / "unfinished" / cache.key(path.name, step)


def _entries(sequences: Sequences, folder: Path) -> list[tuple[Path, Array]]:
    """The recent cached indexes, each with the rows that its sequences have here, or -1."""
    paths = [path for path, _ in cache.latest_first(folder, "*.npz")[:RECENT]]
    paths = list(dict.fromkeys([folder / f"{cache.key(sequences.digests)}.npz", *paths]))
    digests = {path: cache.read(path, "digests") for path in paths}
    return [(path, sequences.find(each)) for path, each in digests.items() if each is not None]


def _starting_point(sequences: Sequences, folder: Path) -> tuple[Array, Array]:
    """The candidates of the cached index that shares the most, and which sequences it lacks."""
    size, is_new = sizes(sequences), np.ones(len(sequences), bool)
    entries = [(path, rows) for path, rows in _entries(sequences, folder) if (rows >= 0).any()]
    shared = {path: size[rows[rows >= 0]].sum() for path, rows in entries}
    for path, rows in sorted(entries, key=lambda entry: -shared[entry[0]]):
        if (candidates := cache.read(path, "candidates")) is not None:
            cache.mark_used(path)
            is_new[rows[rows >= 0]] = False
            return renumbered_candidates(candidates, rows), is_new
    return NO_CANDIDATES, is_new


def _extended(
    sequences: Sequences, known: Array, is_new: Array, prefilter: Prefilter, runner: Runner
) -> Array:
    scope = Scope(is_new, np.ones(len(sequences), bool))
    candidates = np.concatenate([known, *list_candidates(sequences, scope, prefilter, runner)])
    candidates.sort()
    return candidates


def _with_usual_alignments(index: Index, runner: Runner) -> Index:
    """Make the alignments that made-up splits need. Real splits then need few more."""
    from grimm.similarity.neighbours import Nearest

    lengths, folds = index.sequences.lengths, []
    # The clusters of one threshold are where those of the next start from.
    groups = np.arange(len(lengths))
    numbers = index.sequences.digests.astype("S8").view(np.uint64)
    for threshold in USUAL_THRESHOLDS:
        goal = Clusters(lengths, groups, threshold, slack(index.engine, threshold))
        if threshold < 1:
            index = index.with_alignments(index.answer(goal, runner)[1])
        groups = goal.groups
        # A cluster's fold follows its lowest digest, so it is mostly the same next release.
        lowest = numbers.copy()
        np.minimum.at(lowest, groups, numbers)
        folds += [lowest[groups] % USUAL_FOLDS == fold for fold in range(USUAL_FOLDS)]
    queries = np.array(folds)
    return index.with_alignments(index.answer(Nearest.of(lengths, queries, ~queries), runner)[1])
