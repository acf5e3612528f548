"""The set of pairs that seeds and words have proposed, as a hash table that kernels fill.

A slot holds a row, and a bit for each of 16 neighbouring rows below it. So memory grows with the
pairs where they are sparse, and stays near that of a bit matrix where nearly all are proposed.
The table's last element counts its used slots.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from grimm.similarity.kernels.lanes import kernel, lowest_bit, subroutine
from grimm.similarity.pairs import Array

ROW_BITS, NEIGHBOUR_BITS = 20, 4
NEIGHBOURS = 2**NEIGHBOUR_BITS
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
TOGETHER = 8  # neighbouring slots of a row lie side by side, since relatives have similar lengths
FULL_AT = 0.6
BATCH = 500_000


class PairSet:
    def __init__(self) -> None:
        self._table = np.zeros(2**16 + 1, np.int64)

    def fill(self, run: Callable[..., int], *arguments: object) -> None:
        """Call a kernel that returns -1 when done, or the step at which it ran out of room."""
        step = 0
        while (step := run(*arguments, self._table, step)) >= 0:
            larger = np.zeros(2 * len(self._table) - 1, np.int64)
            _copy(self._table, larger)
            self._table = larger

    def batches(self, rows_together: int = 1) -> Iterator[tuple[Array, Array]]:
        """Rows a > b in order, about BATCH pairs at a time. No a is in two batches."""
        slots = self._table[:-1]
        slots = slots[slots > 0]
        slots.sort()
        counts = np.bitwise_count(slots.astype(np.uint16))
        shift = NEIGHBOURS + ROW_BITS - NEIGHBOUR_BITS
        cuts = np.searchsorted(
            counts.cumsum(dtype=np.int64), range(BATCH, int(counts.sum()), BATCH)
        )
        first_rows = (slots[cuts] >> shift) // rows_together * rows_together
        edges = np.unique(np.r_[0, np.searchsorted(slots, first_rows << shift), len(slots)])
        for start, stop in pairwise(edges):
            a = np.repeat(slots[start:stop] >> shift, counts[start:stop])
            b = np.empty_like(a)
            _list_lower_rows(slots[start:stop], b)
            yield a, b


@subroutine
def has_room(table: Array, more: int) -> bool:
    return bool(table[-1] + more < FULL_AT * len(table))


@subroutine
def is_surely_in(table: Array, a: int, b: int) -> bool:
    """Looks at one slot only, and so has no branch. It can overlook a pair."""
    key, bit = _key_and_bit(a, b)
    slot = table[_home(table, key)]
    return bool((slot >> NEIGHBOURS == key) & (slot & bit > 0))


@subroutine
def is_in(table: Array, a: int, b: int) -> bool:
    key, bit = _key_and_bit(a, b)
    return bool(table[_place(table, key)] & bit)


@subroutine
def add(table: Array, a: int, b: int) -> None:
    key, bit = _key_and_bit(a, b)
    place = _place(table, key)
    table[-1] += table[place] == 0
    table[place] |= key << NEIGHBOURS | bit


@subroutine
def _key_and_bit(a: int, b: int) -> tuple[int, int]:
    lower = np.int64(min(a, b))
    key = np.int64(max(a, b)) << ROW_BITS - NEIGHBOUR_BITS | lower >> NEIGHBOUR_BITS
    return key, 1 << (lower & NEIGHBOURS - 1)  # type: ignore[return-value]


@subroutine
def _home(table: Array, key: int) -> np.uint64:
    own = np.uint64(key)
    hashed = own // np.uint64(TOGETHER) * GOLDEN_RATIO >> np.uint64(32)
    return (hashed + own % np.uint64(TOGETHER)) & np.uint64(len(table) - 2)


@subroutine
def _place(table: Array, key: int) -> np.uint64:
    """The key's slot, or the empty one that it would take."""
    place = _home(table, key)
    while table[place] and table[place] >> NEIGHBOURS != key:
        place = (place + np.uint64(TOGETHER + 1)) & np.uint64(len(table) - 2)
    return place


@kernel
def _copy(table: Array, larger: Array) -> None:
    for slot in table[:-1]:
        if slot:
            larger[_place(larger, slot >> NEIGHBOURS)] = slot
    larger[-1] = table[-1]


@kernel
def _list_lower_rows(slots: Array, rows: Array) -> None:
    count = 0
    for slot in slots:
        first = slot >> NEIGHBOURS << NEIGHBOUR_BITS & 2**ROW_BITS - 1
        bits = np.uint64(slot & 2**NEIGHBOURS - 1)
        while bits:
            rows[count] = first + lowest_bit(bits)
            bits, count = bits & bits - np.uint64(1), count + 1
