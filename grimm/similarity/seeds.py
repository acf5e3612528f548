"""Pairs that share a seed and look alike around it.

A seed is a pattern of positions at which two sequences have residues of the same class. Each
shared seed must pass two cheap tests: identical residues in a window of 64, then a gapless score.
"""

import math
from collections.abc import Iterator

import numpy as np

from grimm.similarity.lanes import (
    VECTOR_BYTES,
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
from grimm.similarity.molecules.molecule import NEVER, Seeds
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences
from grimm.similarity.shapes import PADDING, UNKNOWN, offsets_of, padded, spell

# What `_mark` needs to check a hit.
Check = tuple[Array, Array, int, Array, Array, Array, Array, Array]

WINDOW = VECTOR_BYTES
BEFORE = 26  # a window's residues before the seed
DROP, STRIDE = 25, 4  # a gapless extension stops this far below its best, after a whole stride
AHEAD = 12  # windows that are on their way from memory
CHUNK = 4096  # positions whose seeds are worked out together
# An entry of the index is a position, its sequence, and the low part of its seed.
POSITION_BITS, SEQUENCE_BITS, MOST_LOW_SEEDS = 28, 20, 2000
REGROUP_AT = (0, 2)  # the shapes before which `_cliques` runs
HITS = 512  # that wait to be checked together
PIECE = 32  # windows that are tested between two looks at their group


def mark_shared_seeds(
    sequences: Sequences,
    second: int,
    groups: Array,
    passes: list[Seeds],
    reach: int,
    proposed: Array,
) -> Iterator[float]:
    """Test each occurrence of a seed against the `reach` before it, and mark those that pass.

    After each shape, yield the share of the shapes that is done.
    """
    molecule, lengths = sequences.molecule, sequences.lengths
    class_of = np.full(len(molecule.alphabet), UNKNOWN)
    for number, letters in enumerate(molecule.classes):
        class_of[molecule.codes[list(letters.encode())]] = number
    radix = len(molecule.classes)
    low_digits = int(math.log(MOST_LOW_SEEDS, radix))
    text, starts = padded(sequences, np.arange(len(class_of)))
    classes, entries = padded(sequences, class_of)[0], np.empty(len(text), np.int64)
    scores = np.full(
        (256, 256), -128, np.int8
    )  # of any two bytes, so that padding ends an extension
    scores[: len(class_of), : len(class_of)] = molecule.scores
    block = text, scores.ravel(), lengths, second
    longest_of_both = min(lengths[(second or len(lengths)) - 1], lengths[-1])
    shapes_before = np.cumsum([0] + [len(seeds.shapes) for seeds in passes])
    for seeds, before in zip(passes, shapes_before, strict=False):
        rows = np.flatnonzero(lengths >= seeds.shortest)
        if longest_of_both < seeds.shortest or lengths[rows].min() >= seeds.below:
            continue
        gapless = np.minimum(seeds.gapless, molecule.gapless_per_residue * lengths).astype(np.int32)
        identical = seeds.identical + np.searchsorted(seeds.stricter_from, lengths, "right")
        # This pass does not need its rows in order of length, so it can put relatives side by side.
        regroups = seeds.below == NEVER and not second and len(np.unique(groups)) == len(groups)
        apart = groups.astype(np.int32)
        for number, shape in enumerate(seeds.shapes):
            if regroups and number in REGROUP_AT:
                apart = _cliques(proposed)
                rows = rows[np.argsort(apart[rows], kind="stable")]
            bounds = _index(classes, starts, rows, offsets_of(shape), radix, low_digits, entries)
            windows = vector_memory(np.diff(bounds, prepend=0).max() * WINDOW, np.int8)
            tests = seeds.below, identical.astype(np.int8), gapless, reach
            _compare(*block, apart, entries, bounds, *tests, radix**low_digits, windows, proposed)
            yield (before + number + 1) / shapes_before[-1]


@kernel
def _cliques(proposed: Array) -> Array:
    """Groups of rows in which every pair is marked. Each row joins the largest that it can."""
    count = len(proposed)
    clique, sizes, met = (
        np.empty(count, np.int32),
        np.zeros(count, np.int32),
        np.zeros(count, np.int32),
    )
    touched = np.empty(count, np.int32)
    for a in range(count):
        number = 0
        for column in range(a // 64 + 1):
            word = proposed[a, column]
            while word:
                other = clique[64 * column + lowest_bit(word)]
                touched[number] = other
                number += met[other] == 0
                met[other] += 1
                word &= word - np.uint64(1)
        best = a
        for other in touched[:number]:
            if met[other] == sizes[other] and sizes[other] > sizes[best]:
                best = other
            met[other] = 0
        clique[a] = best
        sizes[best] += 1
    return clique


@kernel
def _index(
    classes: Array,
    starts: Array,
    rows: Array,
    offsets: Array,
    radix: int,
    low_digits: int,
    entries: Array,
) -> Array:
    """Fill `entries`, binned by the high part of the seed, and return the bins' bounds."""
    ends = np.zeros(radix ** (len(offsets) - low_digits) + 1, np.int64)
    # 16 bits hold the high part of a seed of up to 7 protein classes, or 12 bases.
    high, low = np.empty(CHUNK, np.int16), np.empty(CHUNK, np.int16)
    for filling in (False, True):
        for row in rows:
            stop = starts[row + 1] - PADDING - offsets[-1]
            for start in range(starts[row], stop, CHUNK):
                count = min(CHUNK, stop - start)
                spell(classes, start, offsets[:-low_digits], radix, high[:count])
                spell(classes, start, offsets[-low_digits:], radix, low[:count])
                for i in range(count):
                    if high[i] | low[i] >= 0:
                        place = np.uint64(high[i])
                        if filling:
                            entry = (np.int64(low[i]) << SEQUENCE_BITS | row) << POSITION_BITS
                            entries[np.uint64(ends[place])] = entry | start + i
                        ends[place] += 1
        if not filling:
            total = 0
            for i in range(len(ends)):
                ends[i], total = total, total + ends[i]
    return ends[:-1]


@kernel
def _compare(
    text: Array,
    scores: Array,
    lengths: Array,
    second: int,
    groups: Array,
    entries: Array,
    bounds: Array,
    below: int,
    identical: Array,
    gapless: Array,
    reach: int,
    low_seeds: int,
    windows: Array,
    proposed: Array,
) -> None:
    """Sort each bin by seed, and test the pairs of entries that share one."""
    largest = len(windows) // WINDOW
    places, rows = np.empty(largest, np.uint32), np.empty(largest, np.uint32)
    group, group_end = np.empty(largest, np.int32), np.empty(largest, np.int64)
    needs, hits = np.empty(largest, np.int8), np.empty(HITS + largest, np.int64)
    check = text, scores, second, groups, gapless, places, rows, proposed
    ends = np.empty(low_seeds, np.int64)
    for number in range(len(bounds)):
        chosen = entries[bounds[number - 1] if number else 0 : bounds[number]]
        if len(chosen) < 2:
            continue
        for seed in range(low_seeds):
            ends[seed] = 0
        for entry in chosen:
            ends[np.uint64(entry >> SEQUENCE_BITS + POSITION_BITS)] += 1
        total = 0
        for seed in range(low_seeds):
            ends[seed], total = total, total + ends[seed]
        for entry in chosen:
            low = np.uint64(entry >> SEQUENCE_BITS + POSITION_BITS)
            slot = np.uint64(ends[low])
            places[slot] = entry & ((1 << POSITION_BITS) - 1)
            rows[slot] = (entry >> POSITION_BITS) & ((1 << SEQUENCE_BITS) - 1)
            ends[low] += 1

        fetched, count = 0, np.uint64(0)
        for seed in range(low_seeds):
            # A seed's entries are in the order of their rows: by block, then by length.
            start, end = ends[seed - 1] if seed else 0, ends[seed]
            while fetched < min(end + AHEAD, len(chosen)):
                prefetch(text, places[np.uint64(fetched)] - BEFORE)
                prefetch(text, places[np.uint64(fetched)] - BEFORE + WINDOW - 1)
                fetched += 1
            middle = start
            while middle < end and rows[middle] < second:
                middle += 1
            if end - start < 2 or middle == end or (second and middle == start):
                continue
            first_end, short_end = middle if second else end, start
            while short_end < first_end and lengths[rows[short_end]] < below:
                short_end += 1
            if short_end == start and lengths[rows[middle]] >= below:
                continue
            for i in range(end - start):
                store(windows, i * WINDOW, load(text, places[np.uint64(start + i)] - BEFORE))
                row = rows[np.uint64(start + i)]
                group[i], needs[i] = groups[row], identical[row]
            last = group_end[end - start - 1] = end - start
            for i in range(end - start - 1, 0, -1):
                last = group_end[np.uint64(i - 1)] = last if group[i] == group[i - 1] else i
            for i in range(middle, end):
                a = rows[i]
                stop = min(i, first_end if lengths[a] < below else short_end) - start
                window, own = load(windows, (i - start) * WINDOW), group[i - start]
                need = needs[i - start]
                inside = ~equal_lanes(window, broadcast(text, -1))
                j = max(0, stop - reach)
                while j < stop:
                    if group[np.uint64(j)] == own:
                        j = group_end[np.uint64(j)]
                        continue
                    piece_end = min(j + PIECE, stop)
                    for other in range(j, piece_end):
                        same = equal_lanes(window, load(windows, other * WINDOW)) & inside
                        hits[count] = (i << 32) + start + other
                        count += np.uint64(count_bits(same) >= min(need, needs[np.uint64(other)]))
                    j = piece_end
                if count >= HITS:
                    _mark(check, hits[:count])
                    count = np.uint64(0)
        _mark(check, hits[:count])


@subroutine
def _mark(check: Check, hits: Array) -> None:
    """Mark the pairs of entries that extend. Among relatives, most are marked already."""
    text, scores, second, groups, gapless, places, rows, proposed = check
    # A loop without branches lets the processor wait for many places in memory at once.
    count = np.uint64(0)
    for hit in hits:
        a, b = rows[np.uint64(hit >> 32)], rows[np.uint32(hit)]
        row, column = np.uint64(max(a, b) - second), np.uint64(min(a, b))
        hits[count] = hit
        count += ~proposed[row, column >> np.uint64(6)] >> (column & np.uint64(63)) & np.uint64(1)
    for hit in hits[:count]:
        i, j = np.uint64(hit >> 32), np.uint32(hit)
        a, b = rows[i], rows[j]
        needed = min(gapless[a], gapless[b])
        if groups[a] != groups[b] and _extends(text, scores, places[i], places[j], needed):
            row, column = np.uint64(max(a, b) - second), np.uint64(min(a, b))
            proposed[row, column >> np.uint64(6)] |= np.uint64(1) << (column & np.uint64(63))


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
