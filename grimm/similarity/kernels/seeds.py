"""Pairs that share a seed and look alike around it.

A seed is a pattern of positions at which two sequences have residues of the same class. A
shared seed needs enough identical residues in a window of 64, and then takes the tests of `hits`.
"""

import math
from collections.abc import Iterator

import numpy as np

from grimm.similarity.kernels.hits import (
    BEFORE,
    POSITION,
    ROW,
    ROW_AT,
    Tests,
    codes_of,
    mark,
)
from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    at_least,
    broadcast,
    count_bits,
    equal_lanes,
    kernel,
    load,
    low_bits,
    lowest_bit,
    prefetch,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.kernels.pair_set import PairSet
from grimm.similarity.kernels.spelling import (
    HIGH,
    PADDING,
    UNKNOWN,
    Side,
    offsets_of,
    padded,
    sides,
    spell,
)
from grimm.similarity.pairs import Array
from grimm.similarity.patterns import Patterns
from grimm.similarity.sequences import Sequences

# The codes of all residues, where each row starts, a shape's offsets, and the number of classes.
SeedSpelling = tuple[Array, Array, Array, int]

WINDOW, HALF, ENTRY_LANES = VECTOR_BYTES, VECTOR_BYTES // 2, VECTOR_BYTES // 8
# To tune AHEAD, CHUNK, HITS, FEW and PIECE, which change no cluster, run benchmarks/constants.py.
AHEAD = 24  # how many windows ahead memory is prefetched
CHUNK = 4096  # positions whose seeds are worked out together
# Above its row, an entry of a bin has that row's roles, and then the low part of its seed.
ROLES_AT, SEED_AT, MOST_LOW_SEEDS = 49, 52, 2000
MOST_ENTRIES = 40_000_000  # in memory at once
HOLDS, ASKS = 1, 2  # a row's roles; see `Side`
HITS = 512  # window hits that are extended in one batch
# Holders are few if all rows have this many times their residues, and if a seed has at most one of
# them on average.
FEW, MOST_SEEDS, LARGE_GROUP = 4, 2**22, 100
PIECE = 32  # windows that are tested before the next check for a group to skip


def mark_shared_seeds(
    sequences: Sequences, second: int, groups: Array, patterns: Patterns, proposed: PairSet
) -> Iterator[None]:
    """Add the pairs that pass to `proposed`, and yield after each shape."""
    if not patterns.seeds:
        return
    molecule, lengths, codes = sequences.molecule, sequences.lengths, codes_of(sequences.molecule)
    text, starts = padded(sequences, codes)
    scores = np.full((256, 256), -128, np.int8)  # so that padding ends an extension
    scores[np.ix_(codes, codes)] = molecule.scores
    for seeds in patterns.seeds:
        gapless = np.minimum(seeds.gapless, molecule.gapless_per_residue * lengths).astype(np.int8)
        stricter_by = np.searchsorted(seeds.stricter_from, lengths, "right")
        identical, apart = (seeds.identical + stricter_by).astype(np.int8), groups.astype(np.int32)
        if not second and len(np.unique(groups)) == len(groups):
            apart = _cliques(proposed, len(lengths))
        tests = apart, identical, gapless, scores.ravel()
        own = list(sides(lengths, second, seeds.shortest, seeds.below, patterns.all_pairs_below))
        for shape in seeds.shapes:
            spelling = text, starts, offsets_of(shape), len(molecule.classes)
            count = len(molecule.classes) ** shape.count("1")
            for side in own:
                is_few = _has_few_holders(side, lengths, apart, count)
                (_look_up if is_few else _sort)(spelling, side, patterns.reach, tests, proposed)
            yield


def _has_few_holders(side: Side, lengths: Array, groups: Array, seeds: int) -> bool:
    """And none in a large group, whose inner pairs only `_sort` skips."""
    holding = side.rows[: side.holding]
    held, squares = lengths[holding].sum(), np.sum(np.bincount(groups[holding]) ** 2)
    is_few = FEW * held < lengths[side.rows].sum() and held <= seeds <= MOST_SEEDS
    return bool(is_few and squares < LARGE_GROUP * len(holding))


def _look_up(
    spelling: SeedSpelling, side: Side, reach: int, tests: Tests, proposed: PairSet
) -> None:
    """For few holders: their seeds fit in the processor's cache, and the others pass by once."""
    _, starts, offsets, radix = spelling
    holding, asking = side.rows[: side.holding], side.rows[side.first_asking :]
    # The holders of a seed are holders[bounds[seed] : bounds[seed + 1]]. One more seed has none.
    bounds = np.zeros(radix ** len(offsets) + 2, np.uint32)
    holders = np.empty(np.diff(starts)[holding].sum() + ENTRY_LANES, np.int64)
    seeds = np.empty(np.diff(starts).max() + VECTOR_BYTES, np.int32)
    _list_holders(spelling, holding, seeds, bounds, holders)
    proposed.fill(_meet_holders, spelling, asking, seeds, bounds, holders, reach, tests)


@subroutine
def _seeds_of(spelling: SeedSpelling, row: int, seeds: Array) -> Array:
    text, starts, offsets, radix = spelling
    own = seeds[: max(0, starts[row + 1] - starts[row] - PADDING - offsets[-1])]
    spell(text, starts[row], offsets, radix, HIGH, own)
    return own


@kernel
def _list_holders(
    spelling: SeedSpelling, holding: Array, seeds: Array, bounds: Array, holders: Array
) -> None:
    """A counting sort, which puts a seed's latest holders first."""
    for row in holding:
        for seed in _seeds_of(spelling, row, seeds):
            bounds[np.uint32(max(seed, 0))] += seed >= 0
    total = 0
    for seed in range(len(bounds)):
        bounds[seed] = total = total + bounds[seed]
    for row in holding:
        for i, seed in enumerate(_seeds_of(spelling, row, seeds)):
            if seed >= 0:
                bounds[np.uint32(seed)] -= 1
                holders[bounds[np.uint32(seed)]] = row << ROW_AT | spelling[1][row] + i


@kernel
def _meet_holders(
    spelling: SeedSpelling,
    asking: Array,
    seeds: Array,
    bounds: Array,
    holders: Array,
    reach: int,
    tests: Tests,
    proposed: Array,
    first: int,
) -> int:
    """Test each asking window against those of its seed's holders.

    Each step has a loop of its own, so that the processor can wait for many places at once.
    """
    text, starts, _, _ = spelling
    waiting, count = np.zeros((CHUNK + len(seeds) + AHEAD, 3), np.int64), np.uint64(0)
    own, others = np.zeros((2, CHUNK + ENTRY_LANES + AHEAD), np.int64)
    hits, no_seed = np.empty((len(own), 2), np.int64), np.uint32(len(bounds) - 2)
    for place in range(first, len(asking)):
        entry = asking[place] << ROW_AT | starts[asking[place]]
        for seed in _seeds_of(spelling, asking[place], seeds):
            known = np.uint64(min(np.uint32(seed), no_seed))
            start, stop = bounds[known], bounds[known + np.uint64(1)]
            waiting[count, 0], waiting[count, 1], waiting[count, 2] = entry, start, stop
            count, entry = count + np.uint64(stop > start), entry + 1
        if count < CHUNK and place + 1 < len(asking):
            continue
        used = 0
        for i in range(np.int64(count)):
            prefetch(holders, waiting[i + AHEAD, 1])
            prefetch(holders, waiting[i + AHEAD, 1] + ENTRY_LANES - 1)
            start, stop = waiting[i, 1], min(waiting[i, 2], waiting[i, 1] + reach)
            while True:
                store(own, used, broadcast(own, waiting[i, 0]))
                store(others, used, load(holders, start))
                copied = np.minimum(ENTRY_LANES, stop - start)
                start, used = start + copied, used + copied
                if used >= CHUNK:
                    if not _mark_alike(text, own[:used], others, hits, tests, proposed):
                        return first
                    used = 0
                if start == stop:
                    break
        if not _mark_alike(text, own[:used], others, hits, tests, proposed):
            return first
        first, count = place + 1, np.uint64(0)
    return -1


@subroutine
def _mark_alike(
    text: Array, own: Array, others: Array, hits: Array, tests: Tests, proposed: Array
) -> bool:
    """`mark` those pairs of entries whose windows have enough identical residues."""
    identical, unknown, found = tests[1], broadcast(text, UNKNOWN), np.uint64(0)
    for i in range(len(own)):
        ahead = (others[i + AHEAD] & POSITION) - BEFORE
        prefetch(text, ahead)
        prefetch(text, ahead + WINDOW - 1)
        x, y = hits[found, 0], hits[found, 1] = own[i], others[i]
        window = load(text, (x & POSITION) - BEFORE)
        same = equal_lanes(window, load(text, (y & POSITION) - BEFORE))
        need = min(identical[np.uint64(x >> ROW_AT)], identical[np.uint64(y >> ROW_AT)])
        found += np.uint64(count_bits(same & ~equal_lanes(window, unknown)) >= need)
    return mark(hits[:found], text, tests, proposed)


def _sort(spelling: SeedSpelling, side: Side, reach: int, tests: Tests, proposed: PairSet) -> None:
    """For many holders: all entries are binned by the high part of the seed, in portions."""
    (text, _, offsets, radix), groups = spelling, tests[0]
    low_digits, tags = int(math.log(MOST_LOW_SEEDS, radix)), np.arange(len(groups)) << ROW_AT
    tags[side.rows[: side.holding]] |= HOLDS << ROLES_AT
    tags[side.rows[side.first_asking :]] |= ASKS << ROLES_AT
    # With each group side by side, where it can be skipped.
    roles = np.split(side.rows, [side.first_asking, side.holding])
    rows = np.concatenate([each[np.argsort(groups[each], kind="stable")] for each in roles])
    sizes = np.zeros(radix ** (len(offsets) - low_digits), np.int64)
    _bin(spelling, low_digits, rows, tags, 0, sizes, sizes[:0])
    portions = sizes.cumsum() * (sizes.sum() // MOST_ENTRIES + 1) // (sizes.sum() + 1)
    firsts = np.flatnonzero(np.diff(portions, prepend=-1))
    entries = np.empty(np.add.reduceat(sizes, firsts).max() + 1, np.int64)
    windows = vector_memory(sizes.max() * WINDOW, np.int8)
    for first, own in zip(firsts.tolist(), np.split(sizes, firsts[1:]), strict=True):
        bounds = own.cumsum() - own
        _bin(spelling, low_digits, rows, tags, first, bounds, entries)
        proposed.fill(_compare, text, entries, bounds, radix**low_digits, windows, reach, tests)


def _cliques(proposed: PairSet, count: int) -> Array:
    """Groups of rows in which every pair is proposed. Each row joins the largest that it can."""
    clique, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    for a, b in proposed.batches():
        _join_cliques(a, b, clique, sizes)
    return clique


@kernel
def _join_cliques(a: Array, b: Array, clique: Array, sizes: Array) -> None:
    met, start = np.zeros(len(sizes), np.int32), 0
    for stop in range(1, len(a) + 1):
        if stop == len(a) or a[stop] != a[start]:
            best = own = a[start]
            sizes[own] = 0
            for row in b[start:stop]:
                other = clique[row]
                met[other] += 1
                if met[other] == sizes[other] > sizes[best]:
                    best = other
            for row in b[start:stop]:
                met[clique[row]] = 0
            clique[own], start = best, stop
            sizes[best] += 1


@kernel
def _bin(
    spelling: SeedSpelling,
    low_digits: int,
    rows: Array,
    tags: Array,
    first_bin: int,
    ends: Array,
    entries: Array,
) -> None:
    """Add each seed of these rows to the end of its bin, if `ends` has that. Without `entries`,
    they are only counted."""
    text, starts, offsets, radix = spelling
    # 16 bits hold the high part of a seed of up to 7 protein classes, or 12 bases.
    high, low = np.empty(CHUNK + VECTOR_BYTES, np.int16), np.empty(CHUNK + VECTOR_BYTES, np.int16)
    zero, first = broadcast(high, 0), broadcast(high, first_bin)
    last = broadcast(high, first_bin + len(ends) - 1)
    for row in rows:
        stop, tag = starts[row + 1] - PADDING - offsets[-1], tags[row]
        for start in range(starts[row], stop, CHUNK):
            size = min(CHUNK, stop - start)
            spell(text, start, offsets[:-low_digits], radix, HIGH, high[:size])
            spell(text, start, offsets[-low_digits:], radix, HIGH, low[:size])
            for lane in range(0, size, HALF):
                bins, known = load(high, lane), at_least(load(low, lane), zero)
                chosen = at_least(bins, first) & at_least(last, bins) & known
                chosen &= low_bits(size - lane)
                while chosen:
                    at = np.uint64(lane + lowest_bit(chosen))
                    chosen &= chosen - np.uint64(1)
                    place = np.uint64(high[at] - first_bin)
                    end = ends[place]
                    ends[place] = end + 1
                    if len(entries):
                        position = start + np.int64(at)
                        entries[np.uint64(end)] = np.int64(low[at]) << SEED_AT | tag | position
                        prefetch(entries, end + 16)


@kernel
def _compare(
    text: Array,
    entries: Array,
    bounds: Array,
    low_seeds: int,
    windows: Array,
    reach: int,
    tests: Tests,
    proposed: Array,
    first_bin: int,
) -> int:
    """Test each entry's window against those of the `reach` before it that share its seed.

    Most seeds have few entries, so one loop runs through them all, and avoids branches.
    """
    largest, (groups, identical, _, _) = len(windows) // WINDOW, tests
    pairs = np.empty((HITS + largest, 2), np.int64)
    ordered, hits = np.zeros(largest + AHEAD, np.int64), np.empty(HITS + largest, np.int64)
    ends, roles = np.empty(low_seeds, np.int64), np.empty(low_seeds, np.int64)
    # Beside each window: its group, where that group's run of windows starts, and its need.
    group, run_start = np.zeros(largest, np.int32), np.empty(largest, np.int64)
    needs, unknown = np.empty(largest, np.int8), broadcast(text, UNKNOWN)
    for number in range(first_bin, len(bounds)):
        chosen = entries[bounds[number - 1] if number else 0 : bounds[number]]
        if len(chosen) < 2:
            continue
        seed, before, count = -1, -1, np.uint64(0)
        start = held = run = 0
        for i in range(_sort_by_seed(chosen, ends, roles, ordered)):
            ahead, entry = max(ordered[i + AHEAD] & POSITION, BEFORE) - BEFORE, ordered[i]
            prefetch(text, ahead)
            prefetch(text, ahead + WINDOW - 1)
            # A seed's entries are in the order of their rows, so the holding ones come first.
            same_seed, seed = entry >> SEED_AT == seed, entry >> SEED_AT
            start, held = start + (i - start) * (not same_seed), held * same_seed
            role, row = entry >> ROLES_AT, np.uint64(entry >> ROW_AT & ROW)
            stop = held * (role & ASKS > 0)

            window, own, need = load(text, (entry & POSITION) - BEFORE), groups[row], identical[row]
            run, before = run if same_seed & (own == before) else held, own
            store(windows, held * WINDOW, window)
            slot = np.uint64(held)
            group[slot], run_start[slot], needs[slot] = own, run, need
            held += role & HOLDS

            inside, lowest = ~equal_lanes(window, unknown), max(0, stop - reach)
            while stop > lowest:
                if group[np.uint64(stop - 1)] == own:
                    stop = run_start[np.uint64(stop - 1)]
                    continue
                piece = max(stop - PIECE, lowest)
                for other in range(piece, stop):
                    same = equal_lanes(window, load(windows, other * WINDOW)) & inside
                    hits[count] = (i << 32) + start + other
                    count += np.uint64(count_bits(same) >= min(need, needs[np.uint64(other)]))
                stop = piece
            if count >= HITS:
                if not mark(_entries_of(hits[:count], ordered, pairs), text, tests, proposed):
                    return number
                count = np.uint64(0)
        if not mark(_entries_of(hits[:count], ordered, pairs), text, tests, proposed):
            return number
    return -1


@subroutine
def _sort_by_seed(entries: Array, ends: Array, roles: Array, ordered: Array) -> int:
    """Fill `ordered` with the entries of those seeds that make a pair, and count them."""
    ends[:], roles[:] = 0, 0
    for entry in entries:
        ends[np.uint64(entry >> SEED_AT)] += 1
        roles[np.uint64(entry >> SEED_AT)] |= entry >> ROLES_AT
    total = 0
    for seed in range(len(ends)):
        makes_a_pair = (roles[seed] & (HOLDS | ASKS) == HOLDS | ASKS) & (ends[seed] > 1)
        size, roles[seed] = ends[seed] * makes_a_pair, makes_a_pair
        # The other entries all go to the last place, which nothing reads.
        ends[seed], total = total if makes_a_pair else len(ordered) - 1, total + size
    for entry in entries:
        own = np.uint64(entry >> SEED_AT)
        ordered[np.uint64(ends[own])] = entry
        ends[own] += roles[own]
    return total


@subroutine
def _entries_of(hits: Array, entries: Array, pairs: Array) -> Array:
    for i, hit in enumerate(hits):
        pairs[i, 0], pairs[i, 1] = entries[np.uint64(hit >> 32)], entries[np.uint32(hit)]
    return pairs[: len(hits)]
