"""A search cut into shards, which run on threads or on Dask and survive a killed run."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from grimm.base.progress import progress
from grimm.similarity import cache
from grimm.similarity.engines import Engine, Shard, sizes
from grimm.similarity.goals import Goal
from grimm.similarity.pairs import NO_PAIRS, Array
from grimm.similarity.sequences import Sequences
from grimm.similarity.settings import Search
from grimm.similarity.workers import workers

CHECKPOINT_SECONDS = 2
SMALLEST_BLOCK = 20_000
SMALLEST_SIZE = 300  # so that a block of peptides has no more pairs than one of proteins


@dataclass(frozen=True)
class Scope:
    """The pairs to search: those whose kinds are wanted together, and that share a region."""

    kinds: Array  # a small number for each sequence
    wanted: Callable[[int, int], bool]
    regions: Array


def run(
    sequences: Sequences, scope: Scope, goal: Goal, engine: Engine, search: Search, name: str
) -> Array:
    """The pairs that the goal keeps. `name` stands for the goal and its state in checkpoints."""
    if not any(scope.wanted(*kinds) for kinds in _kind_pairs(scope)):
        return NO_PAIRS
    size = np.maximum(sizes(sequences), SMALLEST_SIZE)
    stamp = cache.key(sequences.digests, np.array(name), scope.kinds, scope.regions)
    checkpoint = cache.folder(engine.record, "unfinished") / f"{stamp}.npz"
    affordable = search.memory_budget() / 2 / engine.bytes_per_residue  # half is for the rest
    with workers(search) as pool:
        limit = min(engine.largest_block, max(affordable, SMALLEST_BLOCK))
        state = cache.read(checkpoint)
        if state is None or state["limit"] > limit:
            if not engine.has_threads:  # enough shards to keep every thread busy
                share = size.sum() / math.sqrt(4 * pool.threads)
                limit = min(limit, max(share, engine.largest_block / 16))
            state = {"limit": np.array(limit), "done": np.zeros(0, int), "pairs": NO_PAIRS}
        slots = pool.slots(affordable / float(state["limit"]))
        blocks, plan = _plan(size, scope, float(state["limit"]))
        totals = np.array([size[block].sum() for block in blocks], float)
        costs = np.array([totals[i] * totals[j] for i, j in plan])
        done, found = np.isin(np.arange(len(plan)), state["done"]), [goal.add(state["pairs"])]

        def rows_of(number: int) -> Array:
            return np.concatenate([blocks[i] for i in sorted(set(plan[number]))])

        def shard(number: int) -> Shard:
            # Made as late as possible, so that it skips what the shards before it settled.
            rows, (i, j) = rows_of(number), plan[number]
            threads = pool.threads_for_each(min(slots, len(plan)))
            return Shard(sequences.take(rows), len(blocks[i]) * (i != j), goal.take(rows), threads)

        saved = time.monotonic()
        tasks = ((number, (engine, shard(number))) for number in np.flatnonzero(~done).tolist())
        with progress(f"Comparing sequences ({engine.record.name})", costs @ ~done, "") as bar:
            bar.bar_format = "{l_bar}{bar}| {elapsed} so far, {remaining} left"
            for number, pairs in pool.run(search_shard, tasks, slots):
                found.append(goal.add(renumber(pairs, rows_of(number))))
                done[number] = True
                bar.update(costs[number])
                if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                    state |= {"done": np.flatnonzero(done), "pairs": np.concatenate(found)}
                    cache.write(checkpoint, state)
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
    regions = scope.regions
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
    batches = engine.candidates(shard)
    return np.concatenate([NO_PAIRS, *(p for a, b in batches for p in _decide(shard, a, b))])


def _decide(shard: Shard, a: Array, b: Array) -> Iterator[Array]:
    from grimm.similarity.align import align, most_identical

    sequences, goal, lengths = shard.sequences, shard.goal, shard.sequences.lengths

    def related(pairs: Array) -> Array:
        return pairs[sequences.molecule.related(pairs, lengths)]

    if type(goal) is Goal:
        yield related(align(sequences, a, b, columns=True))
        return
    matters = goal.floors(a, b) <= 1
    a, b = a[matters], b[matters]
    ceilings = most_identical(sequences, a, b) / np.minimum(lengths[a], lengths[b])
    # Each sequence's candidates take turns in growing rounds, the likeliest first, since what
    # one round finds spares the next its alignments.
    order = np.lexsort((-ceilings, a))
    b, ceilings = b[order], ceilings[order]
    rounds = np.log2(np.arange(len(a)) - np.searchsorted(a, a) + 1).astype(np.int8) // 2
    for number in range(rounds.max(initial=0) + 1):
        turn = np.flatnonzero(rounds == number)
        turn = turn[ceilings[turn] >= goal.floors(a[turn], b[turn])]
        yield goal.add(related(align(sequences, a[turn], b[turn])))
