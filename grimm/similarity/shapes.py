"""The letters that a shape picks at each position of a sequence, as a number.

A shape such as 11011 marks the positions that count. Seeds and words are both made this way.
"""

import numpy as np

from grimm.similarity.lanes import kernel, subroutine
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

PADDING = 48  # between sequences, so that neither a shape nor a window reads a neighbour
UNKNOWN = -1


def offsets_of(shape: str) -> Array:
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
    """Fill `numbers` for the positions from `start` on. An unknown letter makes one negative."""
    for i in range(len(numbers)):
        numbers[i] = 0
    for offset in offsets:
        digits = text[start + offset :]
        for i in range(len(numbers)):
            numbers[i] = (numbers[i] * radix + digits[i]) | (numbers[i] | digits[i]) >> 31
