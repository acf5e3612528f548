"""A search cut into shards, which run on threads or on Dask and survive a killed run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from grimm.progress import progress
from grimm.similarity import cache
from grimm.similarity.engines import Engine, Shard, sizes
from grimm.similarity.goals import Goal
from grimm.similarity.rule import NO_PAIRS, Array, related
from grimm.similarity.sequences import Sequences
from grimm.similarity.settings import Search
from grimm.similarity.workers import workers

CHECKPOINT_SECONDS = 2
SMALLEST_BLOCK = 20_000


@dataclass(frozen=True)
class Scope:
    """The pairs to search: those whose kinds are wanted together, and that share a region."""

    kinds: Array  # a small number for each sequence
    wanted: Callable[[int, int], bool]
    regions: Array | None = None


def run(
    sequences: Sequences, scope: Scope, goal: Goal, engine: Engine, search: Search, name: str
) -> Array:
    """The pairs that the goal keeps. `name` stands for the goal and its state in checkpoints."""
    if not any(scope.wanted(*kinds) for kinds in _kind_pairs(scope)):
        return NO_PAIRS
    size = sizes(sequences)
    with workers(search) as pool:
        limit = min(engine.largest_block, search.memory_budget() / 2 / engine.bytes_per_residue)
        if not engine.has_threads:  # enough shards to keep every thread busy
            limit = min(limit, max(size.sum() / math.sqrt(4 * pool.threads), SMALLEST_BLOCK))
        slots = pool.slots(search.memory_budget() / 2 / (limit * engine.bytes_per_residue))
        blocks, plan = _plan(size, scope, limit)
        costs = [float(size[blocks[i]].sum()) * size[blocks[j]].sum() for i, j in plan]

        stamp = cache.key(sequences.digests, np.array(name), np.array(plan), *blocks)
        checkpoint = cache.folder(engine.record, "unfinished") / f"{stamp}.npz"
        state = cache.read(checkpoint) or {"done": np.zeros(len(plan), bool), "pairs": NO_PAIRS}
        done, found = state["done"].copy(), [goal.add(state["pairs"])]

        def rows_of(number: int) -> Array:
            return np.concatenate([blocks[i] for i in sorted(set(plan[number]))])

        def shard(number: int) -> Shard:
            # Made as late as possible, so that it skips what the shards before it settled.
            rows, (i, j) = rows_of(number), plan[number]
            threads = pool.threads_for_each(min(slots, len(plan)))
            return Shard(sequences.take(rows), len(blocks[i]) * (i != j), goal.take(rows), threads)

        saved = time.monotonic()
        tasks = ((number, (engine, shard(number))) for number in np.flatnonzero(~done).tolist())
        with progress(f"Comparing sequences ({engine.record.name})", 100, "%") as bar:
            bar.total = np.dot(costs, ~done)
            bar.bar_format = "{l_bar}{bar}| {elapsed} so far, {remaining} left"
            for number, pairs in pool.run(search_shard, tasks, slots):
                found.append(goal.add(renumber(pairs, rows_of(number))))
                done[number] = True
                bar.update(costs[number])
                if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                    cache.write(checkpoint, {"done": done, "pairs": np.concatenate(found)})
                    saved = time.monotonic()
    checkpoint.unlink(missing_ok=True)
    return np.concatenate(found)


def renumber(pairs: Array, rows: Array) -> Array:
    """The pairs with `rows` for their numbers; those that get a negative one are dropped."""
    pairs = pairs.copy()
    pairs["a"], pairs["b"] = rows[pairs["a"]], rows[pairs["b"]]
    return pairs[(pairs["a"] >= 0) & (pairs["b"] >= 0)]


def _kind_pairs(scope: Scope) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(np.unique(scope.kinds).tolist(), 2))


def _plan(size: Array, scope: Scope, limit: float) -> tuple[list[Array], list[tuple[int, int]]]:
    """Blocks of one kind each, and the pairs of blocks to search."""
    regions = np.zeros(len(size), int) if scope.regions is None else scope.regions
    order = np.argsort(regions, kind="stable")
    blocks: list[Array] = []
    for kind in np.unique(scope.kinds):
        rows = order[scope.kinds[order] == kind]
        ends = np.cumsum(size[rows])
        number = (ends - 1) * math.ceil(ends[-1] / limit) // ends[-1]
        blocks += np.split(rows, np.flatnonzero(np.diff(number)) + 1)
    plan = [
        (i, j)
        for (i, x), (j, y) in combinations_with_replacement(enumerate(blocks), 2)
        if scope.wanted(scope.kinds[x[0]], scope.kinds[y[0]])
        and regions[x[0]] <= regions[y[-1]]
        and regions[y[0]] <= regions[x[-1]]
    ]
    # Relatives have similar lengths, so neighbouring blocks settle the most.
    return [np.sort(block) for block in blocks], sorted(plan, key=lambda ij: ij[1] - ij[0])


def search_shard(engine: Engine, shard: Shard) -> Array:
    from grimm.similarity.align import align, most_identical

    sequences, goal, lengths = shard.sequences, shard.goal, shard.sequences.lengths
    a, b = engine.candidates(shard)
    if type(goal) is Goal:
        return related(align(sequences, a, b, columns=True), lengths)

    # Each sequence's candidates take turns in growing rounds: early links spare later alignments.
    rounds = np.log2(np.arange(len(a)) - np.searchsorted(a, a) + 1).astype(np.int8) // 2
    found = [NO_PAIRS]
    for number in range(rounds.max(initial=0) + 1):
        x, y = a[rounds == number], b[rounds == number]
        floors = goal.floors(x, y)
        x, y, floors = (values[floors <= 1] for values in (x, y, floors))
        hopeful = most_identical(sequences, x, y) / np.minimum(lengths[x], lengths[y]) >= floors
        found.append(goal.add(related(align(sequences, x[hopeful], y[hopeful]), lengths)))
    return np.concatenate(found)
