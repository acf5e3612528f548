"""A certain ceiling on identity: no alignment has more identical positions than the longest
common subsequence, which costs a thirtieth of an alignment."""

import numpy as np

from grimm.similarity.lanes import (
    VECTOR_BYTES,
    broadcast,
    count_bits,
    equal_lanes,
    kernel,
    load,
    store,
    vector_memory,
)
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

LANES, BITS = VECTOR_BYTES // 8, 63
EVERY_BIT = 2**BITS - 1


def most_identical(sequences: Sequences, a: Array, b: Array) -> Array:
    """Fastest where equal values of `a` follow each other."""
    return _longest(sequences, a, sequences.starts[b], sequences.lengths[b])


def most_identical_in_a_part(sequences: Sequences, a: Array, b: Array, parts: int) -> Array:
    """The most that `b` has in common with any stretch of `a` that is `parts` times as long."""
    size, stride = parts * sequences.lengths[b], sequences.lengths[b] // 2
    last = sequences.lengths[a] - size
    counts = (last + stride - 1) // stride + 1
    firsts, pair = counts.cumsum() - counts, np.repeat(np.arange(len(a)), counts)
    offsets = np.minimum((np.arange(len(pair)) - firsts[pair]) * stride[pair], last[pair])
    common = _longest(sequences, b[pair], sequences.starts[a[pair]] + offsets, size[pair])
    return np.asarray(np.maximum.reduceat(common, firsts))


def _longest(sequences: Sequences, rows: Array, starts: Array, lengths: Array) -> Array:
    """Of each row's sequence with a stretch of the residues, on either strand."""
    letters = len(sequences.molecule.alphabet)
    places = vector_memory(2 * LANES * letters, np.int64)
    carries = vector_memory(LANES * sequences.lengths.max(initial=0), np.int64)
    common = np.zeros((len(sequences.strands), len(rows)), np.int64)
    for strand, results in zip(sequences.strands, common, strict=True):
        stretches = strand, starts, lengths
        _common(
            sequences.residues,
            sequences.starts,
            rows,
            *stretches,
            letters,
            places,
            carries,
            results,
        )
    return np.asarray(common.max(axis=0))


@kernel
def _common(
    residues: Array,
    starts: Array,
    a: Array,
    strand: Array,
    b_starts: Array,
    b_lengths: Array,
    letters: int,
    places: Array,
    carries: Array,
    results: Array,
) -> None:
    """Bit-parallel: a lane holds 63 residues of one b, and a carry. Up to 8 of them meet one a.

    Two such words go along `a` together, since each step of one must wait for the step before.
    """
    zero, ones, top = broadcast(places, 0), broadcast(places, EVERY_BIT), broadcast(places, BITS)
    piece, first = np.empty(2 * VECTOR_BYTES, np.uint8), 0
    while first < len(a):
        count = rows = 0
        while count < LANES and first + count < len(a) and a[first + count] == a[first]:
            rows = max(rows, b_lengths[first + count])
            count += 1
        query = residues[starts[a[first]] : starts[a[first] + 1]]
        for column in range(len(query)):
            store(carries, LANES * column, zero)
        for row in range(0, rows, 2 * BITS):
            for lane in range(count):
                own = strand[b_starts[first + lane] + row :]
                piece[:] = letters
                for i in range(min(2 * BITS, b_lengths[first + lane] - row)):
                    piece[i] = own[i]
                near, far = load(piece, 0), load(piece, BITS)
                for letter in range(letters):
                    place, each = np.uint64(2 * LANES * letter + lane), broadcast(piece, letter)
                    places[place] = equal_lanes(near, each)
                    places[place + np.uint64(LANES)] = equal_lanes(far, each)
            low = high = ones
            for column in range(len(query)):
                own_places = 2 * LANES * np.int64(query[column])
                hits = low & load(places, own_places)
                total = low + load(carries, LANES * column) + hits
                low = (total & ones) | (low ^ hits)
                hits = high & load(places, own_places + LANES)
                total = high + hits + (total >> top)
                high = (total & ones) | (high ^ hits)
                store(carries, LANES * column, total >> top)
            store(places, 0, low ^ ones)
            store(places, LANES, high ^ ones)
            for lane in range(count):
                results[first + lane] += count_bits(places[lane]) + count_bits(places[LANES + lane])
        first += count
