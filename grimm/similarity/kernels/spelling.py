"""What seeds and words share: the letters that a shape marks, and which rows look them up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    broadcast,
    kernel,
    store,
    subroutine,
    widened,
)
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

PADDING = 48  # letters between sequences, so that neither a shape nor a window reads a neighbour
UNKNOWN = -1
# A letter's code has two digits, each given as a shift and a mask.
LOW_BITS = 2
HIGH, LOW = (LOW_BITS, 0x7F), (0, 2**LOW_BITS - 1)


class Side(NamedTuple):
    """Rows that hold their seeds or words, and rows that ask for those of the rows before them."""

    rows: Array
    holding: int  # how many, from the first
    first_asking: int


def sides(
    lengths: Array, second: int, shortest: int, below: int, all_pairs_below: int
) -> Iterator[Side]:
    """The pairs whose shorter sequence has `shortest` to `below` residues, and whose longer one
    has `all_pairs_below` or more."""
    rows = np.flatnonzero(lengths >= shortest)
    fits, is_long, in_first = lengths[rows] < below, lengths[rows] >= all_pairs_below, rows < second
    if not second:
        if fits.any() and is_long.any():
            yield Side(rows[fits | is_long], int(fits.sum()), int((fits & ~is_long).sum()))
        return
    for one, other in (
        (fits & in_first, is_long & ~in_first),
        (fits & ~in_first, is_long & ~fits & in_first),
        (fits & ~in_first & ~is_long, is_long & fits & in_first),
    ):
        if one.any() and other.any():
            # Holding costs more than asking.
            fewer, more = sorted((rows[one], rows[other]), key=lambda side: lengths[side].sum())
            yield Side(np.r_[fewer, more], len(fewer), len(fewer))


def offsets_of(shape: str) -> Array:
    """The positions that a shape such as 11011 marks."""
    return np.flatnonzero(np.array(list(shape)) == "1")


def padded(sequences: Sequences, codes: Array) -> tuple[Array, Array]:
    """Each residue's code with UNKNOWN between the sequences, and where each sequence starts."""
    starts = sequences.starts + PADDING * np.arange(1, len(sequences) + 2)
    text = np.full(starts[-1] + VECTOR_BYTES, UNKNOWN, np.int8)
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
def spell(
    text: Array, start: int, offsets: Array, radix: int, digit: tuple[int, int], numbers: Array
) -> None:
    """Fill `numbers` with the codes that a shape marks at each position from `start` on, as one
    number. Of each code it takes the digit HIGH or LOW. An unknown letter makes it negative.

    It writes whole vectors, so `numbers` must be the start of an array with 64 more places.
    """
    lanes, base = VECTOR_BYTES // numbers.itemsize, broadcast(numbers, radix)
    zero, shift, mask = (
        broadcast(numbers, 0),
        broadcast(numbers, digit[0]),
        broadcast(numbers, digit[1]),
    )
    sign = broadcast(numbers, np.iinfo(numbers.dtype).min)
    i = 0
    while i < len(numbers):
        number = codes = zero
        for offset in offsets:
            code = widened(text, start + i + offset, numbers)
            number, codes = number * base + (code >> shift & mask), codes | code
        store(numbers, i, number | (codes & sign))
        i += lanes
