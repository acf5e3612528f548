"""Exact local alignment without a traceback, which gives every engine the same identity.

One integer holds an alignment's score, its identical positions and, on request, its length, in
that order of weight. The best alignment is then the one with the highest score, among those the
most identical positions, and among those the shortest: no tie is left, and the order of the two
sequences does not matter.
"""

import numpy as np

from grimm.similarity.lanes import (
    VECTOR_BYTES,
    aligned,
    broadcast,
    count_bits,
    kernel,
    load,
    maximum,
    shift,
    store,
)
from grimm.similarity.molecules.protein import Protein
from grimm.similarity.pairs import PAIR, Array
from grimm.similarity.sequences import Sequences

BLOSUM62, ALPHABET = Protein().scores, Protein.alphabet
GAP_OPEN, GAP_EXTEND = Protein.gap_open, Protein.gap_extend
LETTERS = len(ALPHABET)
FITS_32_BITS = 13_000  # residues: 11 points at most for each, times a weight of 13,001


def align(sequences: Sequences, a: Array, b: Array, columns: bool = False) -> Array:
    """Align each a with its b. Fastest where equal values of `a` follow each other."""
    pairs = np.zeros(len(a), PAIR)
    pairs["a"], pairs["b"] = a, b
    wide = columns | (sequences.lengths[a] > FITS_32_BITS)
    for chosen, dtype in ((~wide, np.int32), (wide, np.int64)):
        if not chosen.any():
            continue
        x, y = a[chosen].astype(np.int32), b[chosen].astype(np.int32)
        # A column costs 1, so an identical position must outweigh all columns.
        position = 2 * int(sequences.lengths.max()) + 1 if columns else 1
        cells = _align(sequences.residues, sequences.starts, x, y, position, np.empty(0, dtype))
        tally = -(-cells // position)
        pairs["score"][chosen], pairs["identical"][chosen] = divmod(tally, sequences.lengths[x] + 1)
        pairs["columns"][chosen] = tally * position - cells
    return pairs


def most_identical(sequences: Sequences, a: Array, b: Array) -> Array:
    """An upper bound on each pair's identical positions, at a tenth of an alignment's cost."""
    return _common(sequences.residues, sequences.starts, a.astype(np.int32), b.astype(np.int32))


@kernel
def _align(residues: Array, starts: Array, a: Array, b: Array, position: int, like: Array) -> Array:
    lanes = VECTOR_BYTES // like.itemsize
    column = 1 if position > 1 else 0
    longest = 0
    for x in a:
        longest = max(longest, starts[x + 1] - starts[x])
    memory = aligned((LETTERS + 2) * (longest + lanes), like)
    results = np.empty(len(a), np.int64)
    size = point = 0
    for i in range(len(a)):
        if i == 0 or a[i] != a[i - 1]:
            # The striped profile: each lane holds one stretch of the query.
            query = residues[starts[a[i]] : starts[a[i] + 1]]
            stretch = (len(query) + lanes - 1) // lanes
            size, point = stretch * lanes, (len(query) + 1) * position
            for row in range(size):
                place = 2 * size + row % stretch * lanes + row // stretch
                for letter in range(LETTERS):
                    gain = -point
                    if row < len(query):
                        gain = BLOSUM62[query[row], letter] * point - column
                        gain += position * (query[row] == letter)
                    memory[place + letter * size] = gain
        target = residues[starts[b[i]] : starts[b[i] + 1]]
        results[i] = _best_cell(
            memory, size, target, GAP_OPEN * point + column, GAP_EXTEND * point + column
        )
    return results


@kernel
def _best_cell(memory: Array, size: int, target: Array, gap_open: int, gap_extend: int) -> int:
    """Striped Smith-Waterman. `memory` holds a column of cells, one of gaps, and the profile.

    Gaps that run from one lane into the next are found by a prefix scan after each column,
    and applied as `carried` while the next column reads this one.
    """
    lanes = VECTOR_BYTES // memory.itemsize
    zero = broadcast(memory, 0)
    opening, extension = broadcast(memory, gap_open), broadcast(memory, gap_extend)
    one_lane = broadcast(memory, size // lanes * gap_extend)
    two_lanes = one_lane + one_lane
    four_lanes = two_lanes + two_lanes
    for row in range(0, 2 * size, lanes):
        store(memory, row, zero)
    best = carried = zero
    for letter in target:
        profile = (2 + np.int64(letter)) * size
        diagonal = shift(maximum(load(memory, size - lanes), carried - one_lane + extension), 1)
        down = zero
        for row in range(0, size, lanes):
            across = load(memory, size + row)
            cell = maximum(maximum(across, zero), diagonal + load(memory, profile + row))
            best = maximum(best, cell)
            diagonal = maximum(load(memory, row), carried)
            carried = carried - extension
            store(memory, row, maximum(cell, down))
            opened = cell - opening
            store(memory, size + row, maximum(across - extension, opened))
            down = maximum(down - extension, opened)
        carried = shift(down, 1)
        carried = maximum(carried, shift(carried, 1) - one_lane)
        carried = maximum(carried, shift(carried, 2) - two_lanes)
        carried = maximum(carried, shift(carried, 4) - four_lanes)
        carried = maximum(carried, shift(carried, 8) - (four_lanes + four_lanes))
    store(memory, 0, best)
    highest = 0
    for lane in range(lanes):
        highest = max(highest, memory[lane])
    return highest


@kernel
def _common(residues: Array, starts: Array, a: Array, b: Array) -> Array:
    """The length of each pair's longest common subsequence.

    Bit-parallel: a lane holds 63 residues of one b, and a carry. Up to 8 of them meet one a.
    """
    results = np.zeros(len(a), np.int64)
    longest = 0
    for x in a:
        longest = max(longest, starts[x + 1] - starts[x])
    places, carries = aligned(8 * LETTERS, results), aligned(8 * longest, results)
    zero, ones, top = broadcast(places, 0), broadcast(places, 2**63 - 1), broadcast(places, 63)
    first = 0
    while first < len(a):
        count = rows = 0
        while count < 8 and first + count < len(a) and a[first + count] == a[first]:
            rows = max(rows, starts[b[first + count] + 1] - starts[b[first + count]])
            count += 1
        query = residues[starts[a[first]] : starts[a[first] + 1]]
        for column in range(len(query)):
            store(carries, 8 * column, zero)
        for row in range(0, rows, 63):
            for letter in range(LETTERS):
                store(places, 8 * letter, zero)
            for lane in range(count):
                start = starts[b[first + lane]] + row
                for bit in range(min(63, starts[b[first + lane] + 1] - start)):
                    places[np.uint64(8 * residues[np.uint64(start + bit)] + lane)] |= 1 << bit
            word = ones
            for column in range(len(query)):
                hits = word & load(places, 8 * np.int64(query[column]))
                total = word + load(carries, 8 * column) + hits
                store(carries, 8 * column, total >> top)
                word = (total & ones) | (word ^ hits)
            store(places, 0, word ^ ones)
            for lane in range(count):
                results[first + lane] += count_bits(places[lane])
        first += count
    return results
