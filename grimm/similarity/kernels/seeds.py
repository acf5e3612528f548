"""Pairs that share a seed and look alike around it.

A seed is a pattern of positions at which two sequences have residues of the same class. Each
shared seed must pass two cheap tests: identical residues in a window of 64, then a gapless score.
"""

import math
from collections.abc import Iterator

import numpy as np

from grimm.similarity.kernels.lanes import (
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
from grimm.similarity.molecules import NEVER, Seeds
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

WINDOW = VECTOR_BYTES
# To tune BEFORE, DROP and STRIDE, which decide what is missed, run benchmarks/constants.py
# with --generated. It also tunes AHEAD, CHUNK, REGROUP_AT, HITS and PIECE, which decide only speed.
BEFORE = 26  # a window's residues before the seed
DROP, STRIDE = 25, 4  # a gapless extension stops this far below its best, after a whole stride
AHEAD = 16  # how many windows ahead memory is prefetched
CHUNK = 4096  # positions whose seeds are worked out together
# An entry of the index has, from its top: the low part of its seed, its row's roles, its row and
# its position.
ROW_AT, ROLES_AT, SEED_AT, MOST_LOW_SEEDS = 28, 48, 51, 2000
POSITION, ROW = 2**ROW_AT - 1, 2 ** (ROLES_AT - ROW_AT) - 1
# A row's roles. A pair needs all three: one end in each block, and one short enough for the pass.
FIRST, SECOND, SHORT, ALL_ROLES = 1, 2, 4, 7
REGROUP_AT = (0, 2)  # the shapes before which `_cliques` runs
HITS = 512  # window hits that are extended in one batch
PIECE = 32  # windows that are tested before the next check for a group to skip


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
    # Of any two bytes, so that padding ends an extension.
    scores = np.full((256, 256), -128, np.int8)
    scores[: len(class_of), : len(class_of)] = molecule.scores
    numbers = np.arange(len(lengths))
    in_blocks = FIRST * (numbers < (second or len(lengths))) | SECOND * (numbers >= second)
    longest_of_both = min(lengths[(second or len(lengths)) - 1], lengths[-1])
    shapes_before = np.cumsum([0] + [len(seeds.shapes) for seeds in passes])
    for seeds, before in zip(passes, shapes_before, strict=False):
        rows = np.flatnonzero(lengths >= seeds.shortest)
        if longest_of_both < seeds.shortest or lengths[rows].min() >= seeds.below:
            continue
        gapless = np.minimum(seeds.gapless, molecule.gapless_per_residue * lengths).astype(np.int32)
        stricter_by = np.searchsorted(seeds.stricter_from, lengths, "right")
        identical = (seeds.identical + stricter_by).astype(np.int8)
        tags = (in_blocks | SHORT * (lengths < seeds.below)) << ROLES_AT | numbers << ROW_AT
        # This pass does not need its rows in order of length, so it can put relatives side by side.
        regroups = seeds.below == NEVER and not second and len(np.unique(groups)) == len(groups)
        apart = groups.astype(np.int32)
        for number, shape in enumerate(seeds.shapes):
            if regroups and number in REGROUP_AT:
                apart = _cliques(proposed)
                rows = rows[np.argsort(apart[rows], kind="stable")]
            offsets = offsets_of(shape)
            bounds = _index(classes, starts, rows, tags, offsets, radix, low_digits, entries)
            windows = vector_memory(np.diff(bounds, prepend=0).max() * WINDOW, np.int8)
            _compare(
                text,
                apart,
                entries,
                bounds,
                radix**low_digits,
                windows,
                identical,
                reach,
                scores.ravel(),
                gapless,
                second,
                proposed,
            )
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
    tags: Array,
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
            stop, tag = starts[row + 1] - PADDING - offsets[-1], tags[row]
            for start in range(starts[row], stop, CHUNK):
                count = min(CHUNK, stop - start)
                spell(classes, start, offsets[:-low_digits], radix, high[:count])
                spell(classes, start, offsets[-low_digits:], radix, low[:count])
                for i in range(count):
                    if high[i] | low[i] >= 0:
                        place = np.uint64(high[i])
                        if filling:
                            entry = np.int64(low[i]) << SEED_AT | tag | start + i
                            entries[np.uint64(ends[place])] = entry
                        ends[place] += 1
        if not filling:
            total = 0
            for i in range(len(ends)):
                ends[i], total = total, total + ends[i]
    return ends[:-1]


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
    second: int,
    proposed: Array,
) -> None:
    """Test each entry's window against those of the earlier entries that share its seed.

    Most seeds have few entries, so one loop runs through them all, and avoids branches.
    """
    largest = len(windows) // WINDOW
    ordered, hits = np.zeros(largest + AHEAD, np.int64), np.empty(HITS + largest, np.int64)
    ends, roles = np.empty(low_seeds, np.int64), np.empty(low_seeds, np.int64)
    # Beside each window: its group, where that group's run of windows starts, and its need.
    group, run_start = np.zeros(largest, np.int32), np.empty(largest, np.int64)
    needs, unknown = np.empty(largest, np.int8), broadcast(text, UNKNOWN)
    for number in range(len(bounds)):
        chosen = entries[bounds[number - 1] if number else 0 : bounds[number]]
        if len(chosen) < 2:
            continue
        seed, before, count = -1, -1, np.uint64(0)
        start = firsts = shorts = run = 0
        for i in range(_sort_by_seed(chosen, ends, roles, ordered)):
            ahead, entry = max(ordered[i + AHEAD] & POSITION, BEFORE) - BEFORE, ordered[i]
            prefetch(text, ahead)
            prefetch(text, ahead + WINDOW - 1)
            # A seed's entries are in the order of their rows: by block, then by length.
            same_seed, seed = entry >> SEED_AT == seed, entry >> SEED_AT
            start += (i - start) * (not same_seed)
            firsts, shorts = firsts * same_seed, shorts * same_seed
            role, row = entry >> ROLES_AT, np.uint64(entry >> ROW_AT & ROW)
            stop = (firsts if role & SHORT else shorts) * (role & SECOND > 0)

            window, own, need = load(text, (entry & POSITION) - BEFORE), groups[row], identical[row]
            run, before = run if same_seed & (own == before) else firsts, own
            store(windows, firsts * WINDOW, window)
            slot = np.uint64(firsts)
            group[slot], run_start[slot], needs[slot] = own, run, need
            firsts += role & FIRST > 0
            shorts += (role & FIRST > 0) & (role & SHORT > 0)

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
                _mark(hits[:count], ordered, text, groups, scores, gapless, second, proposed)
                count = np.uint64(0)
        _mark(hits[:count], ordered, text, groups, scores, gapless, second, proposed)


@subroutine
def _sort_by_seed(entries: Array, ends: Array, roles: Array, ordered: Array) -> int:
    """Fill `ordered` with the entries of those seeds that make a pair, and count them."""
    ends[:], roles[:] = 0, 0
    for entry in entries:
        ends[np.uint64(entry >> SEED_AT)] += 1
        roles[np.uint64(entry >> SEED_AT)] |= entry >> ROLES_AT
    total = 0
    for seed in range(len(ends)):
        makes_a_pair = (roles[seed] & ALL_ROLES == ALL_ROLES) & (ends[seed] > 1)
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
    second: int,
    proposed: Array,
) -> None:
    """Mark the pairs of entries that extend. Among relatives, most are marked already."""
    # A loop without branches lets the processor wait for many places in memory at once.
    count = np.uint64(0)
    for hit in hits:
        x, y = entries[np.uint64(hit >> 32)], entries[np.uint32(hit)]
        row, word, bit = _place(x >> ROW_AT & ROW, y >> ROW_AT & ROW, second)
        hits[count] = hit
        count += np.uint64(not proposed[row, word] & bit)
    for hit in hits[:count]:
        x, y = entries[np.uint64(hit >> 32)], entries[np.uint32(hit)]
        a, b = x >> ROW_AT & ROW, y >> ROW_AT & ROW
        needed = min(gapless[a], gapless[b])
        if groups[a] != groups[b] and _extends(text, scores, x & POSITION, y & POSITION, needed):
            row, word, bit = _place(a, b, second)
            proposed[row, word] |= bit


@subroutine
def _place(a: int, b: int, second: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """The row, word and bit of a pair in `proposed`."""
    column = min(a, b)
    return np.uint64(max(a, b) - second), np.uint64(column >> 6), np.uint64(1 << (column & 63))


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
