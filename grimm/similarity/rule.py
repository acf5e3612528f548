"""What identity is, and which pairs count as related."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# BLOSUM62's letters. It has no J, O or U, which are read as X.
ALPHABET = "ARNDCQEGHILKMFPSTWYVBZX"
GAP_OPEN = 12  # for a gap's first residue: BLAST's 11 + 1
GAP_EXTEND = 1

LAMBDA, K = 0.267, 0.041
MIN_BITS = 50
MIN_SCORE = math.ceil((MIN_BITS * math.log(2) + math.log(K)) / LAMBDA)

# A sequence of such a length can be nearly identical to another and still miss MIN_BITS.
SHORT_FROM, SHORT_BELOW = 10, 50
SHORT_IDENTITY = 0.9

# An aligned pair of sequences. `columns`, the alignment's length, is 0 unless it was asked for.
PAIR = np.dtype([("a", "i4"), ("b", "i4"), ("score", "i4"), ("identical", "i4"), ("columns", "i4")])
NO_PAIRS = np.empty(0, PAIR)


def bits(score: Array) -> Array:
    return (LAMBDA * score - math.log(K)) / math.log(2)


def identity(pairs: Array, lengths: Array) -> Array:
    return pairs["identical"] / np.minimum(lengths[pairs["a"]], lengths[pairs["b"]])


def is_short(length: Array) -> Array:
    return (length >= SHORT_FROM) & (length < SHORT_BELOW)


def related(pairs: Array, lengths: Array) -> Array:
    """The pairs that are linked at every threshold below their identity."""
    short = is_short(np.minimum(lengths[pairs["a"]], lengths[pairs["b"]]))
    near_copies = short & (identity(pairs, lengths) >= SHORT_IDENTITY)
    return pairs[(pairs["score"] >= MIN_SCORE) | near_copies | (pairs["a"] == pairs["b"])]
