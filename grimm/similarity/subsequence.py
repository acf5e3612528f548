"""A certain ceiling on identity: no alignment has more identical positions than the longest
common subsequence, which costs a thirtieth of an alignment."""

import numpy as np

from grimm.similarity.lanes import broadcast, count_bits, kernel, load, store, vector_memory
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences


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
    places = vector_memory(8 * letters, np.int64)
    carries = vector_memory(8 * sequences.lengths.max(initial=0), np.int64)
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
    """Bit-parallel: a lane holds 63 residues of one b, and a carry. Up to 8 of them meet one a."""
    zero, ones, top = broadcast(places, 0), broadcast(places, 2**63 - 1), broadcast(places, 63)
    first = 0
    while first < len(a):
        count = rows = 0
        while count < 8 and first + count < len(a) and a[first + count] == a[first]:
            rows = max(rows, b_lengths[first + count])
            count += 1
        query = residues[starts[a[first]] : starts[a[first] + 1]]
        for column in range(len(query)):
            store(carries, 8 * column, zero)
        for row in range(0, rows, 63):
            for letter in range(letters):
                store(places, 8 * letter, zero)
            for lane in range(count):
                start = b_starts[first + lane] + row
                for bit in range(min(63, b_lengths[first + lane] - row)):
                    places[np.uint64(8 * strand[np.uint64(start + bit)] + lane)] |= 1 << bit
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
