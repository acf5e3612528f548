"""Aligned pairs of sequences, and their identity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# `columns`, the alignment's length, is 0 unless it was asked for.
PAIR = np.dtype([("a", "i4"), ("b", "i4"), ("score", "i4"), ("identical", "i4"), ("columns", "i4")])
NO_PAIRS = np.empty(0, PAIR)


def identity(pairs: Array, lengths: Array) -> Array:
    return pairs["identical"] / np.minimum(lengths[pairs["a"]], lengths[pairs["b"]])
