"""The engine for large sets: it proposes pairs that share a seed and look alike around it.

A seed is a pattern of positions at which two sequences have residues of the same class. Each
shared seed must pass two cheap tests: identical residues in a window of 64, then a gapless score.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grimm.schemas.engine import Engine as EngineRecord
from grimm.similarity.align import ALPHABET, BLOSUM62
from grimm.similarity.engines import Engine, Shard
from grimm.similarity.goals import Components
from grimm.similarity.lanes import VECTOR_BYTES, aligned, count_bits, kernel, load, matches, store
from grimm.similarity.pairs import Array

SHORT_FROM, SHORT_BELOW = 8, 50
CLASSES = ("A", "ST", "KR", "EQZ", "DNB", "G", "P", "H", "C", "IV", "LM", "FWY")
RADIX = len(CLASSES)
CLASS_OF = np.array(
    [next((i for i, c in enumerate(CLASSES) if letter in c), -1) for letter in ALPHABET] + [-1],
    np.int8,
)
WINDOW = VECTOR_BYTES
BEFORE = 26  # a window's residues before the seed
PADDING = 48  # between sequences, so that no window reads a neighbour
DROP = 25  # a gapless extension stops this far below its best score
CHUNK = 4096  # positions whose seeds are worked out together
BATCH = 4_000_000  # pairs, roughly, that are handed on together
# An entry of the index is a position, its sequence, and the low part of its seed.
POSITION_BITS, SEQUENCE_BITS, LOW_SEEDS = 28, 20, RADIX**3

# Each first shape fits between changes at every third, fourth or fifth position.
LIGHT = ("1100101", "1111", "11011", "1010101")
MEDIUM = ("1100101001", "111011", "1101011", "11100101", "101010101", "1010001101")
HEAVY = (
    *("11001010011", "1110111", "111010011", "110100100011", "10101010101", "11011011"),
    *("11101000101", "101100010011", "1101000011001", "11001010000101", "1111000101", "1100110011"),
)


class Pass(NamedTuple):
    """A search of the pairs whose shorter sequence has `shortest` to `below` residues."""

    shortest: int
    below: int
    shapes: tuple[str, ...]
    identical: int  # in the window
    gapless: int  # the score to reach, or 2 for each residue of a shorter sequence


def passes(threshold: float) -> list[Pass]:
    """The lower the threshold, the more shapes and the laxer the window. Never the reverse."""
    level = sum(threshold < step for step in (0.7, 0.5, 0.4))
    # A short pair has few positions to share a seed at, so its seeds are lighter.
    return [
        Pass(SHORT_FROM, SHORT_BELOW, LIGHT[1:3], 5, 45),
        Pass(SHORT_BELOW, 120, LIGHT[: (2, 4, 4, 4)[level]], (18, 12, 12, 12)[level], 48),
        Pass(120, 200, MEDIUM[: (2, 5, 5, 6)[level]], (24, 17, 15, 12)[level], 50),
        Pass(200, 2**31, HEAVY[: (3, 4, 8, 12)[level]], (28, 23, 19, 16)[level], 55),
    ]


class Seeded(Engine):
    record = EngineRecord(name="seeded", version="2", exhaustive=False, rule=2)
    largest_block = 14_000_000
    bytes_per_residue = 70

    def candidates(self, shard: Shard) -> Iterator[tuple[Array, Array]]:
        everything = passes(shard.goal.threshold)
        if isinstance(shard.goal, Components):
            # A quick look joins most of each family, whose pairs the full search then skips.
            lengths = shard.sequences.lengths
            glance = [
                each._replace(shapes=each.shapes[:1])
                for each in everything
                if np.mean((lengths >= each.shortest) & (lengths < each.below)) > 0.2
            ]
            yield from _proposals(shard, glance, reach=2)
        yield from _proposals(shard, everything, reach=2**31)


def _proposals(shard: Shard, chosen: list[Pass], reach: int) -> Iterator[tuple[Array, Array]]:
    """Test each occurrence of a seed against the `reach` occurrences before it."""
    sequences, lengths, second = shard.sequences, shard.sequences.lengths, shard.second
    starts = sequences.starts + PADDING * np.arange(1, len(sequences) + 2)
    text = np.full(starts[-1] + PADDING, -1, np.int8)
    _spread(sequences.residues, sequences.starts, text)
    classes, entries = CLASS_OF[text], np.empty(len(text), np.int64)
    proposed = np.zeros((len(sequences) - second, -(-shard.first_end // 64)), np.uint64)
    block = (text, lengths, shard.goal.groups.astype(np.int32), second)
    for shortest, below, shapes, identical, gapless in chosen:
        rows = np.flatnonzero(lengths >= shortest)
        if (
            min(lengths[shard.first_end - 1], lengths[-1]) >= shortest
            and (lengths[rows] < below).any()
        ):
            for shape in shapes:
                offsets = np.flatnonzero(np.array(list(shape)) == "1")
                bounds = _index(classes, starts, rows, offsets, entries)
                _compare(*block, entries, bounds, below, identical, gapless, reach, proposed)
    del classes, entries
    counts = np.bitwise_count(proposed).sum(axis=1, dtype=np.int64)
    for rows in np.split(
        np.arange(len(counts)), np.flatnonzero(np.diff(counts.cumsum() // BATCH)) + 1
    ):
        a = np.repeat(rows + second, counts[rows])
        yield a, _set_bits(proposed[rows[0] : rows[-1] + 1], len(a))


@kernel
def _spread(residues: Array, starts: Array, text: Array) -> None:
    for row in range(len(starts) - 1):
        for i in range(starts[row], starts[row + 1]):
            text[i + PADDING * (row + 1)] = residues[i]


@kernel
def _index(classes: Array, starts: Array, rows: Array, offsets: Array, entries: Array) -> Array:
    """Fill `entries`, binned by the high part of the seed, and return the bins' bounds."""
    ends = np.zeros(RADIX ** (len(offsets) - 3) + 1, np.int64)
    high, low = np.empty(CHUNK, np.int16), np.empty(CHUNK, np.int16)
    for filling in (False, True):
        for row in rows:
            stop = starts[row + 1] - PADDING - offsets[-1]
            for start in range(starts[row], stop, CHUNK):
                count = min(CHUNK, stop - start)
                _digits(classes, start, count, offsets[:-3], high)
                _digits(classes, start, count, offsets[-3:], low)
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
def _digits(classes: Array, start: int, count: int, offsets: Array, numbers: Array) -> None:
    """The classes at these offsets from each position, as a number; negative if one is X."""
    for i in range(count):
        numbers[i] = 0
    for offset in offsets:
        digits = classes[start + offset :]
        for i in range(count):
            numbers[i] = (numbers[i] * RADIX + digits[i]) | (numbers[i] | digits[i]) >> 15


@kernel
def _compare(
    text: Array,
    lengths: Array,
    groups: Array,
    second: int,
    entries: Array,
    bounds: Array,
    below: int,
    identical: int,
    gapless: int,
    reach: int,
    proposed: Array,
) -> None:
    """Sort each bin by seed, and test the pairs of entries that share one."""
    largest = bounds[0]
    for i in range(1, len(bounds)):
        largest = max(largest, bounds[i] - bounds[i - 1])
    places, rows = np.empty(largest, np.uint32), np.empty(largest, np.uint32)
    group, hits = np.empty(largest, np.int32), np.empty(largest, np.uint32)
    group_end = np.empty(largest, np.int64)
    windows = aligned(largest * WINDOW, text)
    ends = np.empty(LOW_SEEDS, np.int64)
    for number in range(len(bounds)):
        chosen = entries[bounds[number - 1] if number else 0 : bounds[number]]
        for seed in range(LOW_SEEDS):
            ends[seed] = 0
        for entry in chosen:
            ends[np.uint64(entry >> SEQUENCE_BITS + POSITION_BITS)] += 1
        total = 0
        for seed in range(LOW_SEEDS):
            ends[seed], total = total, total + ends[seed]
        for entry in chosen:
            low = np.uint64(entry >> SEQUENCE_BITS + POSITION_BITS)
            slot = np.uint64(ends[low])
            places[slot] = entry & (1 << POSITION_BITS) - 1
            rows[slot] = entry >> POSITION_BITS & (1 << SEQUENCE_BITS) - 1
            ends[low] += 1

        for seed in range(LOW_SEEDS):
            # A seed's entries are in the order of their rows: by block, then by length.
            start, end = ends[seed - 1] if seed else 0, ends[seed]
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
                j = max(0, stop - reach)
                while j < stop:
                    if matches(window, load(windows, j * WINDOW)) >= identical:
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
                        needed = min(gapless, 2 * min(lengths[a], lengths[b]))
                        if _extends(text, places[i], places[hits[hit]], needed):
                            proposed[a - second, b >> 6] |= bit


@kernel
def _extends(text: Array, x: int, y: int, needed: int) -> bool:
    """Whether the gapless alignment through these two positions reaches the needed score."""
    best = 0
    for step in (1, -1):
        score, i, j = best, x + min(step, 0), y + min(step, 0)
        while score > best - DROP and text[np.uint64(i)] | text[np.uint64(j)] >= 0:
            score += BLOSUM62[np.uint8(text[np.uint64(i)]), np.uint8(text[np.uint64(j)])]
            best = max(best, score)
            if best >= needed:
                return True
            i, j = i + step, j + step
    return False


@kernel
def _set_bits(matrix: Array, total: int) -> Array:
    """The columns of the set bits, row by row."""
    columns, count = np.empty(total, np.int32), 0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            word = matrix[row, column]
            while word:
                rest = word - np.uint64(1)
                columns[count] = 64 * column + count_bits(~word & rest)
                word, count = word & rest, count + 1
    return columns
