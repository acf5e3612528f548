"""A search cut into shards, each the pairs between two blocks of sequences."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, groupby
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from grimm.similarity import store
from grimm.similarity.engines import Prefilter, sizes
from grimm.similarity.goals import Goal, Shard, SpanningLinks, settle
from grimm.similarity.pairs import (
    NO_ALIGNMENTS,
    NO_CANDIDATES,
    Array,
    ceiling_of,
    ends,
    pack,
    renumbered,
    renumbered_candidates,
    sort_by_level,
)
from grimm.similarity.sequences import Sequences
from grimm.similarity.workers import Runner, Task, time_left

# To tune these two, which decide only speed and memory, run benchmarks/constants.py.
FEWEST_IN_BLOCK = 80  # sequences, however small the memory budget is
TASK_CELLS = (1e8, 4e9)  # the fewest and the most matrix cells in one task of alignments


@dataclass(frozen=True)
class Scope:
    """The pairs to search: those with one end in `queries` and the other in `targets`."""

    queries: Array
    targets: Array

    @classmethod
    def of_all(cls, sequences: Sequences) -> Self:
        everyone = np.ones(len(sequences), bool)
        return cls(everyone, everyone)

    def faces(self, a: int, b: int) -> bool:
        return bool((self.queries[a] and self.targets[b]) or (self.targets[a] and self.queries[b]))


class Blocks(NamedTuple):
    """The rows of a shard."""

    first: Array
    other: Array | None  # None if the block meets itself
    apart: int  # how far the two blocks are from each other in order
    cost: float

    @property
    def rows(self) -> Array:
        return self.first if self.other is None else np.concatenate([self.first, self.other])

    @property
    def second(self) -> int:
        return 0 if self.other is None else len(self.first)


def list_candidates(
    sequences: Sequences, scope: Scope, prefilter: Prefilter, runner: Runner
) -> list[Array]:
    """Every candidate in the scope, in parts."""
    goal = Goal(sequences.lengths, np.arange(len(sequences)))
    results = _run(propose, sequences, scope, goal, prefilter, runner)
    return [renumbered_candidates(candidates, rows) for rows, candidates in results]


def search_directly(
    sequences: Sequences, scope: Scope, goal: Goal, prefilter: Prefilter, runner: Runner
) -> Array:
    """The alignments that the goal keeps, found without listing the candidates."""
    results = _run(propose_and_settle, sequences, scope, goal, prefilter, runner)
    kept = [goal.add(renumbered(alignments, rows)) for rows, alignments in results]
    return np.concatenate([NO_ALIGNMENTS, *kept])


def propose(prefilter: Prefilter, shard: Shard) -> Array:
    return np.concatenate([NO_CANDIDATES, *prefilter.candidates(shard)])


def propose_and_settle(prefilter: Prefilter, shard: Shard) -> Array:
    def relate(candidates: Array) -> Array:
        return related(
            shard.sequences, aligned(shard.sequences, candidates, shard.goal.needs_columns)
        )

    batches = map(sort_by_level, prefilter.candidates(shard))
    kept = (settle(shard.goal, batch, relate) for batch in batches)
    return np.concatenate([NO_ALIGNMENTS, *kept])


def related(sequences: Sequences, alignments: Array) -> Array:
    return np.asarray(alignments[sequences.molecule.related(alignments, sequences.lengths)])


def aligned(sequences: Sequences, candidates: Array, columns: bool) -> Array:
    from grimm.similarity.kernels.align import align

    return align(sequences, candidates, columns)


def align_on_workers(
    sequences: Sequences, candidates: Array, columns: bool, runner: Runner
) -> Array:
    """The candidates' alignments, in their order. Their rows must have a >= b."""
    if not len(candidates):
        return NO_ALIGNMENTS
    a, b = ends(candidates)
    cells = np.cumsum(sizes(sequences)[a] * sizes(sequences)[b])
    per_task = np.clip(cells[-1] / 16, *TASK_CELLS)
    parts = np.split(np.arange(len(a)), np.flatnonzero(np.diff(cells // per_task)) + 1)

    def arguments(part: Array) -> tuple[Sequences, Array, bool]:
        rows, local = np.unique([a[part], b[part]], return_inverse=True)
        return sequences.take(rows), pack(local[0], local[1], ceiling_of(candidates[part])), columns

    tasks = [Task(store.key(candidates[part]), partial(arguments, part)) for part in parts]
    results = dict(runner.run(aligned, tasks, runner.workers.threads))
    alignments = np.concatenate([results[number] for number in range(len(parts))])
    alignments["a"], alignments["b"] = a, b
    return alignments


def _run(
    function: Callable[[Prefilter, Shard], Array],
    sequences: Sequences,
    scope: Scope,
    goal: Goal,
    prefilter: Prefilter,
    runner: Runner,
) -> Iterator[tuple[Array, Array]]:
    """Yield each shard's rows and result. A shard skips what the goal has taken in before it."""
    if not (scope.queries.any() and scope.targets.any()):
        return
    size = np.maximum(sizes(sequences), prefilter.smallest_size) * sequences.molecule.strand_count
    # Which links span a cluster depends on the order of the search, so that order is fixed.
    in_waves = isinstance(goal, SpanningLinks)
    affordable = runner.search.memory_budget() / 2 / prefilter.bytes_per_residue  # half is spare
    limit = (
        prefilter.largest_block / 8
        if in_waves
        else _block_limit(size, affordable, prefilter, runner)
    )
    slots = runner.workers.slots(affordable / limit)
    plan = _plan(size, sizes(sequences), scope, limit)
    if not in_waves:  # the largest first, so that no thread is left with it at the end
        plan.sort(key=lambda blocks: -blocks.cost)
    threads, done = runner.workers.threads_for_each(min(slots, len(plan))), np.zeros(len(plan))
    bar = time_left(
        f"Comparing sequences ({prefilter.record.name})", sum(blocks.cost for blocks in plan)
    )

    def advance(number: int, share: float) -> None:
        bar.update((share - done[number]) * plan[number].cost)
        done[number] = share

    def arguments(number: int) -> tuple[Prefilter, Shard]:
        rows, second = plan[number].rows, plan[number].second
        on_progress = None if runner.workers.remote else partial(advance, number)
        return prefilter, Shard(sequences.take(rows), second, goal.take(rows), threads, on_progress)

    def finished(numbers: list[int]) -> Iterator[tuple[int, Array]]:
        tasks = [Task(f"{limit:.0f}-{number}", partial(arguments, number)) for number in numbers]
        for place, result in runner.run(function, tasks, slots):
            advance(numbers[place], 1)
            yield numbers[place], result

    def wave_of(number: int) -> int:
        """A wave has the shards whose blocks are 0, 1, 2 to 3, 4 to 7 ... apart."""
        return plan[number].apart.bit_length() if in_waves else 0

    with bar:
        for _, wave in groupby(range(len(plan)), wave_of):
            results = finished(list(wave))
            for number, result in sorted(results, key=itemgetter(0)) if in_waves else results:
                yield plan[number].rows, result


def _block_limit(size: Array, affordable: float, prefilter: Prefilter, runner: Runner) -> float:
    limit = min(prefilter.largest_block, max(affordable, FEWEST_IN_BLOCK * prefilter.smallest_size))
    if (saved := runner.saved("limit")) is not None and saved[0] <= limit:
        return float(saved[0])  # the blocks of the run that this one resumes
    if not prefilter.has_threads:  # enough shards to keep every thread busy
        share = size.sum() / math.sqrt(2 * runner.workers.threads)
        limit = min(limit, max(share, prefilter.largest_block / 16))
    runner.save("limit", np.array([limit]))
    return limit


def _plan(size: Array, residues: Array, scope: Scope, limit: float) -> list[Blocks]:
    """The pairs of blocks to search. No block's sizes add up to much more than the limit."""
    roles = scope.queries + 2 * scope.targets
    blocks: list[Array] = []
    for role in np.unique(roles[roles > 0]):
        rows = np.flatnonzero(roles == role)
        totals = np.cumsum(size[rows])
        number = (totals - 1) * math.ceil(totals[-1] / limit) // totals[-1]
        blocks += np.split(rows, np.flatnonzero(np.diff(number)) + 1)
    plan = []
    for (i, x), (j, y) in combinations_with_replacement(enumerate(blocks), 2):
        if scope.faces(x[0], y[0]):
            # The screen scores many of the first block's sequences at once, so it is the larger.
            first, second = (x, y) if len(x) >= len(y) else (y, x)
            # A block against itself has half the pairs but most of the relatives, so costs as much.
            cost = float(residues[x].sum()) * float(residues[y].sum())
            plan.append(Blocks(first, None if i == j else second, j - i, cost))
    # Relatives have similar lengths, so neighbouring blocks settle the most.
    return sorted(plan, key=lambda each: each.apart)
