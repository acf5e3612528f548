"""Pairs that share a seed and look alike around it.

A seed is a pattern of positions at which two sequences have residues of the same class. Each
shared seed must pass two cheap tests: identical residues in a window of 64, then a gapless score.
"""

import math
from collections.abc import Iterator

import numpy as np

from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    at_least,
    broadcast,
    count_bits,
    equal_lanes,
    kernel,
    load,
    lowest_bit,
    prefetch,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.kernels.pair_set import PairSet, add, has_room, is_in, is_surely_in
from grimm.similarity.pairs import Array
from grimm.similarity.patterns import NEVER, Seeds
from grimm.similarity.sequences import Sequences

# The classes of all residues, where each row starts, a shape's offsets, the number of classes, and
# how many of a seed's digits are its low part.
Spelling = tuple[Array, Array, Array, int, int]

WINDOW, HALF = VECTOR_BYTES, VECTOR_BYTES // 2
# To tune BEFORE, DROP and STRIDE, which decide what is missed, run benchmarks/constants.py
# with --generated. It also tunes AHEAD, CHUNK, REGROUP_AT, HITS and PIECE, which decide only speed.
BEFORE = 26  # a window's residues before the seed
DROP, STRIDE = 25, 4  # a gapless extension stops this far below its best, after a whole stride
AHEAD = 16  # how many windows ahead memory is prefetched
CHUNK = 4096  # positions whose seeds are worked out together
# An entry of the index has, from its top: the low part of its seed, its row's roles, its row and
# its position.
ROW_AT, ROLES_AT, SEED_AT, MOST_LOW_SEEDS = 29, 49, 52, 2000
LOW_BYTES = MOST_LOW_SEEDS // 8  # with a bit for each
NOTING, COUNTING, FILLING = range(3)  # the steps of `_indexes`
MOST_ENTRIES = 60_000_000  # in memory at once
POSITION, ROW = 2**ROW_AT - 1, 2 ** (ROLES_AT - ROW_AT) - 1
HOLDS, ASKS = 1, 2  # a row's roles; see `sides`
REGROUP_AT = (0, 2)  # the shapes before which `_cliques` runs
HITS = 512  # window hits that are extended in one batch
FEW = 3  # with this many times fewer residues, the holding rows decide which seeds are indexed
PIECE = 32  # windows that are tested before the next check for a group to skip


def mark_shared_seeds(
    sequences: Sequences,
    second: int,
    groups: Array,
    passes: tuple[Seeds, ...],
    reach: int,
    proposed: PairSet,
) -> Iterator[None]:
    """Add the pairs that pass to `proposed`, and yield after each shape."""
    if not passes:
        return
    molecule, lengths = sequences.molecule, sequences.lengths
    class_of = np.full(len(molecule.alphabet), UNKNOWN)
    for number, letters in enumerate(molecule.classes):
        class_of[molecule.codes[list(letters.encode())]] = number
    radix = len(molecule.classes)
    low_digits = int(math.log(MOST_LOW_SEEDS, radix))
    text, starts = padded(sequences, np.arange(len(class_of)))
    classes = padded(sequences, class_of)[0]
    # Of any two bytes, so that padding ends an extension.
    scores = np.full((256, 256), -128, np.int8)
    scores[: len(class_of), : len(class_of)] = molecule.scores
    numbers = np.arange(len(lengths))
    for seeds in passes:
        gapless = np.minimum(seeds.gapless, molecule.gapless_per_residue * lengths).astype(np.int32)
        stricter_by = np.searchsorted(seeds.stricter_from, lengths, "right")
        tests = (seeds.identical + stricter_by).astype(np.int8), reach, scores.ravel(), gapless
        apart = groups.astype(np.int32)
        regroups = seeds.below == NEVER and not second and len(np.unique(groups)) == len(groups)
        for number, shape in enumerate(seeds.shapes):
            if regroups and number in REGROUP_AT:
                apart = _cliques(proposed, len(lengths))
            spelling = classes, starts, offsets_of(shape), radix, low_digits
            for holding, asking in sides(lengths, second, seeds.shortest, seeds.below):
                roles = np.full(len(lengths), ASKS)
                roles[holding] = HOLDS if second else HOLDS | ASKS
                tags = roles << ROLES_AT | numbers << ROW_AT
                is_few = FEW * lengths[holding].sum() < lengths[asking].sum()
                # With each group side by side, where it can be skipped.
                rows = np.concatenate(
                    [side[np.argsort(apart[side], kind="stable")] for side in (holding, asking)]
                )
                for entries, bounds in _indexes(spelling, rows, len(holding) * is_few, tags):
                    windows = vector_memory(np.diff(bounds, prepend=0).max() * WINDOW, np.int8)
                    index = entries, bounds, radix**low_digits
                    proposed.fill(_compare, text, apart, *index, windows, *tests)
            yield


def sides(lengths: Array, second: int, shortest: int, below: int) -> Iterator[tuple[Array, Array]]:
    """The pairs whose shorter sequence has such a length, as rows that hold patterns and rows that
    ask for them. Within one block, the holding rows also ask each other."""
    rows = np.flatnonzero(lengths >= shortest)
    is_short, in_first = lengths[rows] < below, rows < second
    if not second:
        if is_short.any():
            yield rows[is_short], rows[~is_short]
        return
    for one, other in (
        (is_short & in_first, ~in_first),
        (is_short & ~in_first, ~is_short & in_first),
    ):
        if one.any() and other.any():
            # Holding costs more than asking.
            fewer, more = sorted((rows[one], rows[other]), key=lambda side: lengths[side].sum())
            yield fewer, more


def _indexes(
    spelling: Spelling, rows: Array, few: int, tags: Array
) -> Iterator[tuple[Array, Array]]:
    """The rows' entries, binned by the high part of the seed, and the bins' bounds, in portions.

    Unless `few` is 0, only the seeds of the first so many rows are entered.
    """
    _, _, offsets, radix, low_digits = spelling
    sizes = np.zeros(radix ** (len(offsets) - low_digits), np.int64)
    is_wanted = np.zeros(len(sizes) * LOW_BYTES * (few > 0), np.uint8)
    _visit(NOTING, spelling, rows[:few], tags, is_wanted, 0, sizes, sizes)
    _visit(COUNTING, spelling, rows, tags, is_wanted, 0, sizes, sizes)
    portions = sizes.cumsum() * (sizes.sum() // MOST_ENTRIES + 1) // (sizes.sum() + 1)
    firsts = np.flatnonzero(np.diff(portions, prepend=-1))
    entries = np.empty(np.add.reduceat(sizes, firsts).max(), np.int64)
    for first, own in zip(firsts.tolist(), np.split(sizes, firsts[1:]), strict=True):
        bounds = own.cumsum() - own
        _visit(FILLING, spelling, rows, tags, is_wanted, first, bounds, entries)
        yield entries, bounds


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
def _visit(
    step: int,
    spelling: Spelling,
    rows: Array,
    tags: Array,
    is_wanted: Array,
    first_bin: int,
    ends: Array,
    entries: Array,
) -> None:
    """Take one step of `_indexes` for each seed of these rows that lies in the bins of `ends`."""
    classes, starts, offsets, radix, low_digits = spelling
    # 16 bits hold the high part of a seed of up to 7 protein classes, or 12 bases.
    high, low = np.empty(CHUNK, np.int16), np.empty(CHUNK, np.int16)
    zero, first = broadcast(high, 0), broadcast(high, first_bin)
    last, is_filtered = (
        broadcast(high, first_bin + len(ends) - 1),
        len(is_wanted) > 0 and step != NOTING,
    )
    for row in rows:
        stop, tag = starts[row + 1] - PADDING - offsets[-1], tags[row]
        for start in range(starts[row], stop, CHUNK):
            size = min(CHUNK, stop - start)
            spell(classes, start, offsets[:-low_digits], radix, high[:size])
            spell(classes, start, offsets[-low_digits:], radix, low[:size])
            for lane in range(0, size, HALF):
                bins, known = load(high, lane), at_least(load(low, lane), zero)
                chosen = at_least(bins, first) & at_least(last, bins) & known
                chosen &= (np.uint64(1) << np.uint64(min(size - lane, HALF))) - np.uint64(1)
                if is_filtered:
                    wanted = np.uint64(0)
                    for i in range(lane, lane + HALF):
                        bit = _bit(is_wanted, high[np.uint64(i)], low[np.uint64(i)])
                        wanted |= np.uint64(is_wanted[bit >> 3] >> (bit & 7) & 1) << np.uint64(
                            i - lane
                        )
                    chosen &= wanted
                while chosen:
                    at = np.uint64(lane + lowest_bit(chosen))
                    chosen &= chosen - np.uint64(1)
                    if step == NOTING:
                        bit = _bit(is_wanted, high[at], low[at])
                        is_wanted[bit >> 3] |= 1 << (bit & 7)
                        continue
                    place = np.uint64(high[at] - first_bin)
                    end = ends[place]
                    ends[place] = end + 1
                    if step == FILLING:
                        position = start + np.int64(at)
                        entries[np.uint64(end)] = np.int64(low[at]) << SEED_AT | tag | position
                        prefetch(entries, end + 16)


@subroutine
def _bit(is_wanted: Array, high: int, low: int) -> np.uint32:
    """A seed's place among the bits of `is_wanted`. One with an unknown letter gets any place."""
    return np.uint32(np.minimum(np.uint32(high * 8 * LOW_BYTES + low), 8 * len(is_wanted) - 1))


@kernel
def _compare(
    text: Array,
    groups: Array,
    entries: Array,
    bounds: Array,
    low_seeds: int,
    windows: Array,
    identical: Array,
    reach: int,
    scores: Array,
    gapless: Array,
    proposed: Array,
    first_bin: int,
) -> int:
    """Test each entry's window against those of the `reach` before it that share its seed.

    Most seeds have few entries, so one loop runs through them all, and avoids branches.
    """
    largest = len(windows) // WINDOW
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
                if not _mark(hits[:count], ordered, text, groups, scores, gapless, proposed):
                    return number
                count = np.uint64(0)
        if not _mark(hits[:count], ordered, text, groups, scores, gapless, proposed):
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
def _mark(
    hits: Array,
    entries: Array,
    text: Array,
    groups: Array,
    scores: Array,
    gapless: Array,
    proposed: Array,
) -> bool:
    """Add the pairs of entries that extend, if there is room. Among relatives, most are in."""
    if not has_room(proposed, len(hits)):
        return False
    # A loop without branches lets the processor wait for many places in memory at once.
    count = np.uint64(0)
    for hit in hits:
        x, y = entries[np.uint64(hit >> 32)], entries[np.uint32(hit)]
        hits[count] = hit
        count += np.uint64(not is_surely_in(proposed, x >> ROW_AT & ROW, y >> ROW_AT & ROW))
    for hit in hits[:count]:
        x, y = entries[np.uint64(hit >> 32)], entries[np.uint32(hit)]
        a, b = x >> ROW_AT & ROW, y >> ROW_AT & ROW
        if (
            groups[a] != groups[b]
            and not is_in(proposed, a, b)
            and _extends(text, scores, x & POSITION, y & POSITION, min(gapless[a], gapless[b]))
        ):
            add(proposed, a, b)
    return True


@subroutine
def _extends(text: Array, scores: Array, x: int, y: int, needed: int) -> bool:
    """Whether the gapless alignment through these two positions reaches the needed score."""
    best = 0
    for step in (1, -1):
        score, i, j = best, x + min(step, 0), y + min(step, 0)
        while best - DROP < score and best < needed:
            for _ in range(STRIDE):
                own, other = np.uint8(text[np.uint64(i)]), np.uint8(text[np.uint64(j)])
                score += scores[np.uint64(256 * np.int64(own) + other)]
                best, i, j = max(best, score), i + step, j + step
    return best >= needed


PADDING = 48  # letters between sequences, so that neither a shape nor a window reads a neighbour
UNKNOWN = -1


def offsets_of(shape: str) -> Array:
    """The positions that a shape such as 11011 marks. Seeds and words are both made this way."""
    return np.flatnonzero(np.array(list(shape)) == "1")


def padded(sequences: Sequences, codes: Array) -> tuple[Array, Array]:
    """Each residue's code with UNKNOWN between the sequences, and where each sequence starts."""
    starts = sequences.starts + PADDING * np.arange(1, len(sequences) + 2)
    text = np.full(starts[-1] + PADDING, UNKNOWN, np.int8)
    _spread(sequences.residues, sequences.starts, codes.astype(np.int8), text)
    return text, starts


@kernel
def _spread(residues: Array, starts: Array, codes: Array, text: Array) -> None:
    for row in range(len(starts) - 1):
        own = residues[starts[row] : starts[row + 1]]
        place = text[starts[row] + PADDING * (row + 1) :]
        for i in range(len(own)):
            place[i] = codes[own[i]]


@subroutine
def spell(text: Array, start: int, offsets: Array, radix: int, numbers: Array) -> None:
    """Fill `numbers` with the letters that a shape marks at each position from `start` on, as one
    number. An unknown letter makes it negative."""
    for i in range(len(numbers)):
        numbers[i] = 0
    for offset in offsets:
        digits = text[start + offset :]
        for i in range(len(numbers)):
            numbers[i] = (numbers[i] * radix + digits[i]) | (numbers[i] | digits[i]) >> 31
