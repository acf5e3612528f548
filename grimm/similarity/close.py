"""Clusters at identity CLOSE and above, which need no index.

An index lists every related pair, so its cost grows with the square of the input. These clusters
need only a few links inside each family, and close pairs share heavy seeds, which few others do.
"""

from collections.abc import Iterator

import numpy as np

from grimm.schemas.engine import Engine
from grimm.similarity.engines import Prefilter, Seeded, work
from grimm.similarity.goals import Shard, SpanningLinks, settle
from grimm.similarity.indexing import SAMPLE
from grimm.similarity.pairs import (
    MOST_ROWS,
    NO_CANDIDATES,
    Array,
    each_pair_once,
    pack,
    renumbered_candidates,
    sort_by_level,
)
from grimm.similarity.patterns import CLOSE, Patterns
from grimm.similarity.sequences import LONGEST, Sequences
from grimm.similarity.settings import Search
from grimm.similarity.shards import (
    Scope,
    align_on_workers,
    list_candidates,
    on_workers,
    related,
    search_directly,
)
from grimm.similarity.workers import Runner, time_left

ENGINE = Engine("seeded", f"{Seeded.record.version}-close", False, Seeded.record.rule)
INDEXED_WORK = 2e13  # see `engines.work`: about 15,000 proteins among themselves
CEILINGS_ARE_FASTER = 50  # than alignments, by about this factor
MOST_PROPOSALS = 100_000_000  # in one list, which takes some 30 bytes for each while it grows


def is_default(sequences: Sequences, threshold: float, search: Search) -> bool:
    """An index misses fewer pairs, so it serves while it costs little, and in a project."""
    if search.engine or search.index or threshold < CLOSE or len(sequences) > MOST_ROWS:
        return False
    return work(sequences) > INDEXED_WORK


def close_links(sequences: Sequences, goal: SpanningLinks, runner: Runner) -> Array:
    """The links that the goal keeps."""
    patterns = sequences.molecule.close_patterns
    links = [_settled(sequences, patterns.quick_look(), goal, runner)]
    if _is_too_dense(sequences, patterns, goal):
        in_blocks = Scope.of_all(sequences)
    else:
        is_short = sequences.lengths < patterns.all_pairs_below
        in_blocks = Scope(is_short, is_short)
        links.append(_settled(sequences, patterns, goal, runner))
    links.append(search_directly(sequences, in_blocks, goal, Seeded(patterns), runner))
    return np.concatenate(links)


def _is_too_dense(sequences: Sequences, patterns: Patterns, goal: SpanningLinks) -> bool:
    """As are antibodies at a high threshold, of which every pair is proposed and few are linked."""
    from grimm.similarity.kernels.seeded import proposals

    rows = np.sort(np.argsort(sequences.digests)[:SAMPLE])
    sample = Shard(sequences.take(rows), 0, goal.take(rows), 1)
    found = sum(map(len, proposals(sample, patterns.in_two_steps()[0])))
    return found * (len(sequences) / len(rows)) ** 2 > MOST_PROPOSALS


class _OneByOne(Prefilter):
    """Gives each shape a shard of all the sequences, since blocks would each be indexed again.

    Its pairs are proposals. Most come from several shards, and get their ceilings once.
    """

    record = ENGINE
    # Two blocks fill the bits that a seed's entry has for positions, and for rows. Each can pass
    # its size by the two strands of one sequence.
    spanning_block = 2**28 - 3 * LONGEST
    smallest_size = 2**9
    bytes_per_residue = 5

    def __init__(self, patterns: Patterns) -> None:
        self.patterns = patterns.one_by_one()
        self.parts = len(self.patterns)

    def candidates(self, shard: Shard) -> Iterator[Array]:
        from grimm.similarity.kernels.seeded import proposals

        return proposals(shard, self.patterns[shard.part])


def _proposed(
    sequences: Sequences, patterns: Patterns, goal: SpanningLinks, runner: Runner
) -> Array:
    parts, prefilter = [NO_CANDIDATES], _OneByOne(patterns)
    for more in list_candidates(sequences, Scope.of_all(sequences), prefilter, runner, goal):
        parts.append(more)
        if sum(map(len, parts)) > 2 * len(parts[0]):  # most are repeats, which would fill memory
            parts = [_merged(parts, len(sequences))]
    return _merged(parts, len(sequences))


def _merged(parts: list[Array], count: int) -> Array:
    """A few rows at a time, since the temporary arrays of the whole list would fill memory."""
    rows = np.linspace(0, count, 32, endpoint=False, dtype=int)
    for part in parts:
        part.sort()
    pieces = (np.split(part, np.searchsorted(part, pack(rows, 0 * rows, 0))) for part in parts)
    return np.concatenate([each_pair_once(np.concatenate(x)) for x in zip(*pieces, strict=True)])


def _settled(
    sequences: Sequences, patterns: Patterns, goal: SpanningLinks, runner: Runner
) -> Array:
    from grimm.similarity.kernels.ceilings import with_ceilings

    def relate(candidates: Array) -> Array:
        return related(sequences, align_on_workers(sequences, candidates, False, runner))

    proposals, wanted = _proposed(sequences, patterns, goal, runner), [NO_CANDIDATES]
    task = sequences, proposals, goal.threshold, runner, CEILINGS_ARE_FASTER
    with time_left("Aligning roughly", len(proposals)) as bar:
        for stretch, rows, found in on_workers(with_ceilings, *task):
            bar.update(len(stretch))
            candidates = renumbered_candidates(found, rows)
            wanted.append(candidates[goal.wants(candidates)])
    candidates = sort_by_level(np.concatenate(wanted))
    with time_left("Aligning", len(candidates)) as bar:
        return settle(goal, candidates, relate, bar.update)
