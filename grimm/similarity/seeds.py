"""Pairs that share a seed and look alike around it.

A seed is a pattern of positions at which two sequences have residues of the same class. Each
shared seed must pass two cheap tests: identical residues in a window of 64, then a gapless score.
"""

import math

import numpy as np

from grimm.similarity.lanes import (
    VECTOR_BYTES,
    broadcast,
    count_bits,
    equal_lanes,
    kernel,
    load,
    prefetch,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.molecules.molecule import Seeds
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

WINDOW = VECTOR_BYTES
BEFORE = 26  # a window's residues before the seed
PADDING = 48  # between sequences, so that no window reads a neighbour
DROP = 25  # a gapless extension stops this far below its best score
AHEAD = 12  # windows that are on their way from memory
CHUNK = 4096  # positions whose seeds are worked out together
# An entry of the index is a position, its sequence, and the low part of its seed.
POSITION_BITS, SEQUENCE_BITS, MOST_LOW_SEEDS = 28, 20, 2000


def mark_shared_seeds(
    sequences: Sequences,
    second: int,
    groups: Array,
    passes: list[Seeds],
    reach: int,
    proposed: Array,
) -> None:
    """Test each occurrence of a seed against the `reach` before it, and mark those that pass."""
    molecule, lengths = sequences.molecule, sequences.lengths
    class_of = np.full(len(molecule.alphabet) + 1, -1, np.int8)  # the last is the padding's
    for number, letters in enumerate(molecule.classes):
        class_of[molecule.codes[list(letters.encode())]] = number
    radix = len(molecule.classes)
    low_digits = int(math.log(MOST_LOW_SEEDS, radix))
    starts = sequences.starts + PADDING * np.arange(1, len(sequences) + 2)
    text = np.full(starts[-1] + PADDING, -1, np.int8)
    _spread(sequences.residues, sequences.starts, text)
    classes, entries = class_of[text], np.empty(len(text), np.int64)
    block = text, molecule.scores, lengths, groups.astype(np.int32), second
    longest_of_both = min(lengths[(second or len(lengths)) - 1], lengths[-1])
    for seeds in passes:
        rows = np.flatnonzero(lengths >= seeds.shortest)
        if longest_of_both < seeds.shortest or lengths[rows].min() >= seeds.below:
            continue
        gapless = np.minimum(seeds.gapless, molecule.gapless_per_residue * lengths).astype(np.int32)
        for shape in seeds.shapes:
            offsets = np.flatnonzero(np.array(list(shape)) == "1")
            bounds = _index(classes, starts, rows, offsets, radix, low_digits, entries)
            windows = vector_memory(np.diff(bounds, prepend=0).max() * WINDOW, np.int8)
            tests = seeds.below, seeds.identical, gapless, reach
            _compare(*block, entries, bounds, *tests, radix**low_digits, windows, proposed)


@kernel
def _spread(residues: Array, starts: Array, text: Array) -> None:
    for row in range(len(starts) - 1):
        for i in range(starts[row], starts[row + 1]):
            text[i + PADDING * (row + 1)] = residues[i]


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
    high, low = np.empty(CHUNK, np.int16), np.empty(CHUNK, np.int16)
    for filling in (False, True):
        for row in rows:
            stop = starts[row + 1] - PADDING - offsets[-1]
            for start in range(starts[row], stop, CHUNK):
                count = min(CHUNK, stop - start)
                _digits(classes, start, count, offsets[:-low_digits], radix, high)
                _digits(classes, start, count, offsets[-low_digits:], radix, low)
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


@subroutine
def _digits(
    classes: Array, start: int, count: int, offsets: Array, radix: int, numbers: Array
) -> None:
    """The classes at these offsets from each position, as a number; negative if one is unknown."""
    for i in range(count):
        numbers[i] = 0
    for offset in offsets:
        digits = classes[start + offset :]
        for i in range(count):
            numbers[i] = (numbers[i] * np.int16(radix) + digits[i]) | (numbers[i] | digits[i]) >> 15


@kernel
def _compare(
    text: Array,
    scores: Array,
    lengths: Array,
    groups: Array,
    second: int,
    entries: Array,
    bounds: Array,
    below: int,
    identical: int,
    gapless: Array,
    reach: int,
    low_seeds: int,
    windows: Array,
    proposed: Array,
) -> None:
    """Sort each bin by seed, and test the pairs of entries that share one."""
    largest = len(windows) // WINDOW
    places, rows = np.empty(largest, np.uint32), np.empty(largest, np.uint32)
    group, hits = np.empty(largest, np.int32), np.empty(largest, np.uint32)
    group_end = np.empty(largest, np.int64)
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
            places[slot] = entry & (1 << POSITION_BITS) - 1
            rows[slot] = entry >> POSITION_BITS & (1 << SEQUENCE_BITS) - 1
            ends[low] += 1

        fetched = 0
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
                group[i] = groups[rows[np.uint64(start + i)]]
            last = group_end[end - start - 1] = end - start
            for i in range(end - start - 1, 0, -1):
                last = group_end[np.uint64(i - 1)] = last if group[i] == group[i - 1] else i
            for i in range(middle, end):
                a = rows[i]
                stop = min(i, first_end if lengths[a] < below else short_end) - start
                window, own, count = load(windows, (i - start) * WINDOW), groups[a], np.uint64(0)
                inside = ~equal_lanes(window, broadcast(text, -1))
                j = max(0, stop - reach)
                while j < stop:
                    if (
                        count_bits(equal_lanes(window, load(windows, j * WINDOW)) & inside)
                        >= identical
                    ):
                        if group[np.uint64(j)] == own:
                            j = group_end[np.uint64(j)] - 1
                        else:
                            hits[count] = start + j
                            count += np.uint64(1)
                    j += 1
                for hit in range(np.int64(count)):
                    b = rows[hits[hit]]
                    bit = np.uint64(1) << np.uint64(b & 63)
                    if not proposed[a - second, b >> 6] & bit:
                        needed = min(gapless[a], gapless[b])
                        if _extends(text, scores, places[i], places[hits[hit]], needed):
                            proposed[a - second, b >> 6] |= bit


@subroutine
def _extends(text: Array, scores: Array, x: int, y: int, needed: int) -> bool:
    """Whether the gapless alignment through these two positions reaches the needed score."""
    best = 0
    for step in (1, -1):
        score, i, j = best, x + min(step, 0), y + min(step, 0)
        while score > best - DROP and text[np.uint64(i)] | text[np.uint64(j)] >= 0:
            score += scores[np.uint8(text[np.uint64(i)]), np.uint8(text[np.uint64(j)])]
            best = max(best, score)
            if best >= needed:
                return True
            i, j = i + step, j + step
    return False
