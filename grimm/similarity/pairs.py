"""Pairs of sequences: candidates, which may be related, and alignments, which tell.

A candidate is one integer that holds rows a and b and the pair's ceiling, the highest identity
that it may have. A release has tens of millions, and as integers they sort and filter quickly.
A proposal has no ceiling yet. In its place, bit 0 says that the two sequences look alike as given,
and bit 1 that they do with one of them reversed.
"""

from bisect import bisect_left
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

CEILING_BITS, ROW_BITS = 16, 24
FULL = 2**CEILING_BITS - 1  # a ceiling counts in steps of 1 / FULL
MOST_ROWS = 2 ** (ROW_BITS - 1)
NO_CANDIDATES = np.empty(0, np.int64)
CHUNK = 250_000
LEVEL_BITS = 7  # candidates are settled in 128 levels of their ceilings
# How far a ceiling of `seeded` may fall short without a link being missed. A short pair gets up to
# MOST_SLACKS times that, and one of SLACK_RESIDUES twice that. To tune them, run
# benchmarks/constants.py with --generated.
SLACK, MOST_SLACKS, SLACK_RESIDUES = 0.025, 2.8, 140

# `columns`, the alignment's length, is 0 unless it was asked for.
ALIGNMENT = np.dtype(
    [(name, "i4") for name in ("a", "b", "ceiling", "score", "identical", "columns")]
)
NO_ALIGNMENTS = np.empty(0, ALIGNMENT)


def alignments_from(table: pa.Table) -> Array:
    alignments = np.zeros(len(table), ALIGNMENT)
    for name in table.column_names:
        alignments[name] = table[name].to_numpy()
    return alignments


def pack(a: Array, b: Array, ceilings: Array | int = FULL) -> Array:
    return np.asarray((a.astype(np.int64) << ROW_BITS | b) << CEILING_BITS | ceilings)


def ends(candidates: Array) -> tuple[Array, Array]:
    rows = candidates >> CEILING_BITS
    return rows >> ROW_BITS, rows & (2**ROW_BITS - 1)


def ceiling_of(candidates: Array) -> Array:
    return candidates & FULL


def level_of(candidates: Array) -> Array:
    return ceiling_of(candidates) >> (CEILING_BITS - LEVEL_BITS)


def as_ceiling(identical: Array, shorter: Array) -> Array:
    """A count of identical positions as a ceiling, rounded up."""
    return np.asarray((identical.astype(np.int64) * FULL + shorter - 1) // shorter)


def chunks(candidates: Array) -> list[Array]:
    """Views that are small enough for NumPy's temporary arrays."""
    return np.split(candidates, range(CHUNK, len(candidates), CHUNK))


def renumbered_candidates(candidates: Array, rows: Array) -> Array:
    """The candidates with `rows` for their numbers, and a > b. A negative row drops its pairs."""
    kept, count = np.empty_like(candidates), 0
    for chunk in chunks(candidates):
        a, b = (rows[end] for end in ends(chunk))
        new = pack(np.maximum(a, b), np.minimum(a, b), ceiling_of(chunk))[(a >= 0) & (b >= 0)]
        kept[count : count + len(new)] = new
        count += len(new)
    return kept[:count]


def each_pair_once(proposals: Array) -> Array:
    """Sorted, with all the strands that proposed each. The array itself is sorted too."""
    proposals.sort(kind="stable")  # quick on parts that are sorted already
    is_first = np.ones(len(proposals), bool)
    is_first[1:] = proposals[1:] ^ proposals[:-1] > FULL
    return np.asarray(np.bitwise_or.reduceat(proposals, np.flatnonzero(is_first)))


def sort_by_level(candidates: Array) -> Array:
    """Sort in place by level and then by rows, and return the same array."""
    below = CEILING_BITS - LEVEL_BITS
    top, rest = 63 - LEVEL_BITS, 2**below - 1
    # The level moves to the top bits for the sort, and then back.
    for chunk in chunks(candidates):
        chunk[:] = (level_of(chunk) << top) | ((chunk >> CEILING_BITS) << below) | (chunk & rest)
    candidates.sort(kind="stable")  # quick where most are in order, as for a next release
    for chunk in chunks(candidates):
        rows = (chunk & (2**top - 1)) >> below
        chunk[:] = (rows << CEILING_BITS) | ((chunk >> top) << below) | (chunk & rest)
    return candidates


def from_level(candidates: Array, level: int) -> int:
    """Where this level starts among candidates that are sorted by level."""
    return bisect_left(candidates, level, key=lambda each: int(level_of(each)))


def renumbered(alignments: Array, rows: Array) -> Array:
    """The alignments with `rows` for their numbers, and a > b. A negative row drops its pairs."""
    a, b = rows[alignments["a"]], rows[alignments["b"]]
    alignments = alignments.copy()
    alignments["a"], alignments["b"] = np.maximum(a, b), np.minimum(a, b)
    return np.asarray(alignments[alignments["b"] >= 0])


def both_ways(alignments: Array) -> Array:
    others = alignments[alignments["a"] != alignments["b"]]
    mirrored = others.copy()
    mirrored["a"], mirrored["b"] = others["b"], others["a"]
    return np.concatenate([alignments, mirrored])


def identity(alignments: Array, lengths: Array) -> Array:
    shorter = np.minimum(lengths[alignments["a"]], lengths[alignments["b"]])
    return np.asarray(alignments["identical"] / shorter)


def slack_factor(shorter: Array) -> Array:
    """How many times SLACK a pair gets. A few positions weigh more in a short one."""
    return np.asarray(np.minimum(1 + SLACK_RESIDUES / shorter, MOST_SLACKS))


def credited_identity(related: Array, lengths: Array) -> Array:
    """The identity by which neighbours are ranked: the true one, but at most the pair's ceiling.

    A likely ceiling can fall a little short, and the pair may then go unaligned. Capping it gives
    the same ranks whether or not another fold had it aligned.
    """
    return np.asarray(np.minimum(identity(related, lengths), related["ceiling"] / FULL))
