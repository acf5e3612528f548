"""The way of every search: find the closest index, extend it, and align what the goal needs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from grimm.base.arrays import Column, flags
from grimm.base.files import lock
from grimm.similarity import store
from grimm.similarity.engines import Prefilter, choose, slack, work
from grimm.similarity.goals import Goal, SpanningLinks, settle
from grimm.similarity.index import INDEX_TABLES, NOT_ALIGNED, Aligned, Index
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import MOST_ROWS, NO_CANDIDATES, Array, from_level, sort_by_level
from grimm.similarity.sequences import Sequences, distinct_sequences, joined
from grimm.similarity.settings import Search
from grimm.similarity.shards import (
    Scope,
    align_on_workers,
    list_candidates,
    related,
    search_directly,
)
from grimm.similarity.workers import Runner, running, time_left

# Sequences with more candidates than either limit, such as the variants of a mutational scan, are
# not listed. To tune them and SAMPLE, run benchmarks/constants.py on such a scan.
MOST_PER_SEQUENCE, MOST_CANDIDATES = 800, 200_000_000
SAMPLE = 1000  # sequences at most, from which the number of candidates is estimated
USUAL_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)  # a project's index holds the alignments of their clusters
RECENT = 24  # how many of the cache's indexes are considered as a starting point


def find(
    goal: Goal,
    sequences: Sequences,
    scope: Scope,
    prefilter: Prefilter,
    search: Search,
    checkpoints: Path,
) -> Array:
    """The alignments that the goal keeps. The cache keeps the new ones for the next question."""
    index = _index_for(sequences, scope, prefilter, search)
    with running(search, checkpoints) as runner:
        if index.candidates is None:
            return search_directly(sequences, scope, goal, prefilter, runner)
        moved = index.moved_to(sequences, goal.lowest_level)
        kept, needed = _settled(moved, goal, runner)
    if len(needed.union(moved.aligned)) > len(moved.aligned):
        _add_alignments(index, needed.renumbered(index.sequences.find(sequences.digests)))
    return kept


def build_index(
    sequences: Column, search: Search, *, molecule: str = "protein", earlier: Index | None = None
) -> Index:
    """An index of these sequences and those of `earlier`, whose pairs are not searched again.

    It depends on the sequences alone, and not on what the cache held.
    """
    kind = molecule_named(molecule)
    if earlier and earlier.sequences.molecule is kind:
        sequences, search = (
            joined(sequences, earlier.sequences.text),
            replace(search, index=earlier),
        )
    unique, _ = distinct_sequences(sequences, kind)
    prefilter = choose(search.engine, work(unique), kind)
    index = _index_for(unique, Scope.of_all(unique), prefilter, search).moved_to(unique)
    if index.candidates is None:
        return index
    usual = NOT_ALIGNED
    with lock(_entry(index)), running(search, _checkpoints(index, "usual")) as runner:
        for threshold in USUAL_THRESHOLDS:
            goal = SpanningLinks.of(unique.lengths, threshold, slack(index.engine, threshold))
            known = replace(index, aligned=index.aligned.union(usual))
            usual = usual.union(_settled(known, goal, runner)[1])
    return replace(index, aligned=usual)


def _index_for(sequences: Sequences, scope: Scope, prefilter: Prefilter, search: Search) -> Index:
    """An index that holds these sequences. It has no candidates if they cost too much to list."""
    unlisted = Index(sequences, prefilter.record, None)
    with lock(_entry(unlisted)):
        known = _closest(unlisted, search.index)
        is_new = known.sequences.find(sequences.digests) < 0
        # Listing all pairs is worth it if that costs at most twice what this scope alone does.
        if is_new.any() and 2 * work(sequences, scope.queries, scope.targets) < work(sequences):
            return unlisted
        if _is_too_dense(sequences, known, prefilter, search):
            return unlisted
        return (
            _extended(known.moved_to(sequences), is_new, prefilter, search)
            if is_new.any()
            else known
        )


def _closest(wanted: Index, given: Index | None) -> Index:
    """The given or cached index that has the most residues of the wanted one, or an empty one."""
    sequences, most = wanted.sequences, 0

    def shared(digests: Array) -> int:
        rows = sequences.find(digests)
        return int(sequences.lengths[rows[rows >= 0]].sum())

    closest = Index(sequences.take(np.empty(0, int)), wanted.engine, NO_CANDIDATES)
    if (
        given
        and given.candidates is not None
        and given.engine == wanted.engine
        and given.sequences.molecule.name == sequences.molecule.name
    ):
        closest, most = given, shared(given.sequences.digests)
    if most < sequences.lengths.sum():
        recent = store.latest_first(_entry(wanted).parent, "*.sequences.parquet")[:RECENT]
        residues = {}
        for entry in [_entry(wanted), *(file.with_name(file.name[:32]) for file, _ in recent)]:
            if table := store.read(_file(entry, "sequences"), ["digest"]):
                residues[entry] = shared(table["digest"].to_numpy().astype("S32"))
                if residues[entry] == sequences.lengths.sum():
                    break
        for entry in sorted(residues, key=residues.__getitem__, reverse=True):
            if residues[entry] > most and (cached := _read(entry)):
                return cached
    return replace(closest, aligned=closest.aligned.union(_cached_alignments(closest)))


def _is_too_dense(sequences: Sequences, known: Index, prefilter: Prefilter, search: Search) -> bool:
    """Decided by a sample that the sequences alone choose. A search without a list may span the
    same clusters with other links, so neither a project nor the cache may decide this."""
    count = len(sequences)
    if count > MOST_ROWS:
        return True
    if count <= 2 * MOST_PER_SEQUENCE:  # even all pairs are few enough
        return False
    sample = sequences.take(np.sort(np.argsort(sequences.digests)[: min(SAMPLE, count // 16)]))
    if (rows := known.sequences.find(sample.digests)).min() >= 0:
        found = known.candidates_among(flags(rows, len(known.sequences)))
    else:
        with running(search, None) as runner:
            found = sum(map(len, list_candidates(sample, Scope.of_all(sample), prefilter, runner)))
    return found * (count / len(sample)) ** 2 > min(MOST_PER_SEQUENCE * count, MOST_CANDIDATES)


def _extended(index: Index, is_new: Array, prefilter: Prefilter, search: Search) -> Index:
    """With the candidates of the new sequences too. It is written to the cache."""
    scope = Scope(is_new, np.ones(len(is_new), bool))
    with running(search, _checkpoints(index, is_new)) as runner:
        found = list(list_candidates(index.sequences, scope, prefilter, runner))
        index = replace(index, candidates=sort_by_level(np.concatenate([index.listed, *found])))
        del found  # a second copy of the largest array of a run
        for name, table in index.tables().items():
            store.write(_file(_entry(index), name), table)
    store.trim()
    return index


def _settled(index: Index, goal: Goal, runner: Runner) -> tuple[Array, Aligned]:
    """The alignments that the goal keeps, and all that it needed.

    A stored alignment saves its work and changes nothing else, so no answer depends on which
    questions came before.
    """
    sequences, needed = index.sequences, []

    def relate(candidates: Array) -> Array:
        if goal.needs_columns:  # which are not stored
            return related(sequences, align_on_workers(sequences, candidates, True, runner))
        stored, missing = index.aligned.among(candidates)
        needed.append(stored.union(Aligned.of(align_on_workers(sequences, missing, False, runner))))
        return related(sequences, needed[-1].alignments())

    total = len(index.listed) - from_level(index.listed, goal.lowest_level)
    with time_left("Aligning", total) as bar:
        kept = settle(goal, index.listed, relate, bar.update)
    return kept, NOT_ALIGNED.union(*needed)


def _entry(index: Index) -> Path:
    """The start of the names of this index's files in the cache."""
    folder = store.folder(index.engine, index.sequences.molecule)
    return folder / "indexes" / store.key(index.sequences.digests)


def _file(entry: Path, table: str) -> Path:
    return entry.with_suffix(f".{table}.parquet")


def _checkpoints(index: Index, step: Array | str) -> Path:
    entry = _entry(index)
    return entry.parents[1] / "unfinished" / store.key(entry.name, step)


def _read(entry: Path) -> Index | None:
    tables = {}
    for name in INDEX_TABLES:
        if (table := store.read(_file(entry, name))) is not None:
            store.mark_used(_file(entry, name))
            tables[name] = table
    tables.setdefault("alignments", NOT_ALIGNED.table())
    return Index.from_tables(tables) if len(tables) == len(INDEX_TABLES) else None


def _cached_alignments(index: Index) -> Aligned:
    """Those that questions have added. A project's index gets them here, since it never changes."""
    alignments = store.recall(_file(_entry(index), "alignments"))
    return NOT_ALIGNED if alignments is None else Aligned.of(alignments)


def _add_alignments(index: Index, more: Aligned) -> None:
    # Read again, since another question may have added to them meanwhile.
    with lock(path := _file(_entry(index), "alignments")):
        store.write(path, _cached_alignments(index).union(more).table())
