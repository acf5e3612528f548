"""A search cut into shards, each the pairs between two blocks of sequences."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from grimm.base.arrays import flags
from grimm.similarity import store
from grimm.similarity.engines import Prefilter, sizes
from grimm.similarity.goals import Goal, Shard, SpanningLinks, settle
from grimm.similarity.pairs import (
    ALIGNMENT,
    NO_ALIGNMENTS,
    NO_CANDIDATES,
    Array,
    chunks,
    ends,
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
    part: int = 0

    @property
    def rows(self) -> Array:
        return self.first if self.other is None else np.concatenate([self.first, self.other])

    @property
    def second(self) -> int:
        return 0 if self.other is None else len(self.first)


def list_candidates(
    sequences: Sequences,
    scope: Scope,
    prefilter: Prefilter,
    runner: Runner,
    goal: Goal | None = None,
) -> Iterator[Array]:
    """Every candidate in the scope, or those that a goal wants, in parts and in any order."""
    goal = goal or Goal(sequences.lengths, np.arange(len(sequences)))
    for rows, candidates in _run(propose, sequences, scope, goal, prefilter, runner, False):
        yield renumbered_candidates(candidates, rows)


def search_directly(
    sequences: Sequences, scope: Scope, goal: Goal, prefilter: Prefilter, runner: Runner
) -> Array:
    """The alignments that the goal keeps, found without listing the candidates."""
    # Which links span a cluster depends on the order of the search, so that order is fixed.
    in_waves = isinstance(goal, SpanningLinks)
    results = _run(propose_and_settle, sequences, scope, goal, prefilter, runner, in_waves)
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
    results = on_workers(aligned, sequences, candidates, columns, runner)
    alignments = np.empty(len(candidates), ALIGNMENT)
    for stretch, rows, result in results:
        alignments[stretch.start : stretch.stop] = renumbered(result, rows)
    return alignments


def on_workers(
    function: Callable[[Sequences, Array, Any], Array],
    sequences: Sequences,
    pairs: Array,
    setting: float,
    runner: Runner,
    times_faster: float = 1,
) -> Iterator[tuple[range, Array, Array]]:
    """Call a function on stretches of the pairs, with only their sequences. Yield, in any order,
    each stretch, the rows of its sequences, and the result."""
    if not len(pairs):
        return
    size = sizes(sequences)
    cells = np.concatenate([size[a] * size[b] for a, b in map(ends, chunks(pairs))])
    per_task = times_faster * np.clip(cells.cumsum(out=cells)[-1] / 16 / times_faster, *TASK_CELLS)
    edges = np.unique([*np.searchsorted(cells, np.arange(0, cells[-1], per_task)), len(pairs)])
    parts = np.split(pairs, edges[1:-1])
    del cells

    def rows_of(part: Array) -> Array:
        return np.flatnonzero(flags(np.concatenate(ends(part)), len(sequences)))

    def arguments(part: Array) -> tuple[Sequences, Array, float]:
        rows, local = rows_of(part), np.empty(len(sequences), np.int64)
        local[rows] = np.arange(len(rows))
        return sequences.take(rows), renumbered_candidates(part, local), setting

    tasks = [Task(store.key(function.__name__, part), partial(arguments, part)) for part in parts]
    for number, result in runner.run(function, tasks, runner.workers.threads):
        yield range(*edges[number : number + 2]), rows_of(parts[number]), result


def _run(
    function: Callable[[Prefilter, Shard], Array],
    sequences: Sequences,
    scope: Scope,
    goal: Goal,
    prefilter: Prefilter,
    runner: Runner,
    in_waves: bool,
) -> Iterator[tuple[Array, Array]]:
    """Yield each shard's rows and result. A shard skips what the goal has taken in before it."""
    if not (scope.queries.any() and scope.targets.any()):
        return
    size = np.maximum(sizes(sequences), prefilter.smallest_size) * sequences.molecule.strand_count
    affordable = runner.search.memory_budget() / 2 / prefilter.bytes_per_residue  # half is spare
    limit = (
        prefilter.spanning_block
        if isinstance(goal, SpanningLinks)
        else _block_limit(size, affordable, prefilter, runner)
    )
    slots = runner.workers.slots(affordable / min(limit, size.sum()))
    plan = [
        blocks._replace(part=part)
        for blocks in _plan(size, sizes(sequences), scope, limit)
        for part in range(prefilter.parts)
    ]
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
        rows, second, part = plan[number].rows, plan[number].second, plan[number].part
        on_progress = None if runner.workers.remote else partial(advance, number)
        own = sequences.take(rows)
        return prefilter, Shard(own, second, goal.take(rows), threads, on_progress, part)

    def finished(numbers: list[int]) -> Iterator[tuple[int, Array]]:
        name = f"{type(prefilter).__name__}-{limit:.0f}-{prefilter.parts}"
        tasks = [Task(f"{name}-{number}", partial(arguments, number)) for number in numbers]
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
