"""Clusters at identity CLOSE and above, which need no index.

An index lists every related pair, so its cost grows with the square of the input. These clusters
need only a few links inside each family, and close pairs share heavy seeds, which few others do.
"""

from collections.abc import Iterator

import numpy as np

from grimm.schemas.engine import Engine
from grimm.similarity.engines import Prefilter, Seeded, work
from grimm.similarity.goals import Shard, SpanningLinks, settle
from grimm.similarity.pairs import (
    NO_CANDIDATES,
    Array,
    each_pair_once,
    renumbered_candidates,
    sort_by_level,
)
from grimm.similarity.patterns import CLOSE, Patterns
from grimm.similarity.sequences import Sequences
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
CEILINGS_ARE_FASTER = 20  # than alignments, by about this factor


def is_default(sequences: Sequences, threshold: float, search: Search) -> bool:
    """An index misses fewer pairs, so it serves while it costs little, and in a project."""
    if search.engine or search.index or threshold < CLOSE:
        return False
    return work(sequences) > INDEXED_WORK


def close_links(sequences: Sequences, goal: SpanningLinks, runner: Runner) -> Array:
    """The links that the goal keeps."""
    patterns = sequences.molecule.close_patterns
    is_short = sequences.lengths < patterns.all_pairs_below
    links = [search_directly(sequences, Scope(is_short, is_short), goal, Seeded(), runner)]
    if not is_short.all():
        for each in (patterns.quick_look(), patterns):
            links.append(
                _settled(sequences, _proposed(sequences, each, goal, runner), goal, runner)
            )
    return np.concatenate(links)


class _OneByOne(Prefilter):
    """Gives each shape a shard of all the sequences, since blocks would each be indexed again.

    Its pairs are proposals. Most come from several shards, and get their ceilings once.
    """

    record = ENGINE
    spanning_block = 2**28  # two blocks fill the bits that a seed's entry has for positions
    smallest_size = 2**9  # and for rows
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
    proposals = NO_CANDIDATES
    for more in list_candidates(
        sequences, Scope.of_all(sequences), _OneByOne(patterns), runner, goal
    ):
        proposals = each_pair_once(np.concatenate([proposals, more]))
    return proposals


def _settled(sequences: Sequences, proposals: Array, goal: SpanningLinks, runner: Runner) -> Array:
    from grimm.similarity.kernels.ceilings import with_ceilings

    def relate(candidates: Array) -> Array:
        return related(sequences, align_on_workers(sequences, candidates, False, runner))

    wanted = [NO_CANDIDATES]
    task = sequences, proposals, goal.threshold, runner, CEILINGS_ARE_FASTER
    with time_left("Aligning roughly", len(proposals)) as bar:
        for stretch, rows, found in on_workers(with_ceilings, *task):
            bar.update(len(stretch))
            candidates = renumbered_candidates(found, rows)
            wanted.append(candidates[goal.wants(candidates)])
    candidates = sort_by_level(np.concatenate(wanted))
    with time_left("Aligning", len(candidates)) as bar:
        return settle(goal, candidates, relate, bar.update)
