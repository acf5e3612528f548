"""Pairs that share many short words, wherever those lie. Gaps do not hide such a pair.

A word is the letters that a shape marks. The shapes of one set share their words, so
a contiguous word also meets its letters with an insertion between them.

Words of abundant letters are most of those shared by chance. The longer a pair is, the more of them
it can do without.

Each sequence looks up the holders of its words, and adds one to the count of each holder.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.polynomial.polynomial import polypow

from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    at_least,
    broadcast,
    kernel,
    load,
    low_bits,
    lowest_bit,
    prefetch,
    store,
    subroutine,
)
from grimm.similarity.kernels.pair_set import PairSet, add, has_room
from grimm.similarity.kernels.spelling import (
    HIGH,
    LOW,
    LOW_BITS,
    UNKNOWN,
    offsets_of,
    padded,
    sides,
    spell,
)
from grimm.similarity.molecules import MoleculeKind
from grimm.similarity.pairs import Array
from grimm.similarity.patterns import Patterns, Words
from grimm.similarity.sequences import Sequences

# What `_keys` needs to list a sequence's words.
WordSpelling = tuple[Array, Array, Array, Array, int, Array, Array, Array]

LANES, HOLDER_LANES = VECTOR_BYTES // 2, VECTOR_BYTES // 4
# A pair with fewer residues needs only a part of its `fewest`. It decides what is missed.
SHORT = 18
MOST_COUNTED = 2**15 - 1  # two giants need more, and are left to the seeds
AHEAD = 12  # how many lists of holders ahead memory is prefetched
GATHERED = 2048  # holders whose counts are raised in one loop
STRETCH = 8 * LANES  # holders whose counts are first held against one lowest need


def mark_shared_words(
    sequences: Sequences, second: int, groups: Array, patterns: Patterns, proposed: PairSet
) -> Iterator[None]:
    """Add each such pair to `proposed`. Yield after each pass."""
    if not patterns.words:
        return
    molecule, lengths = sequences.molecule, sequences.lengths
    letters = len(molecule.alphabet) - 1
    codes = np.arange(letters) << LOW_BITS | molecule.rarity[:letters]
    text, starts = padded(sequences, np.append(codes, UNKNOWN))
    for words in patterns.words:
        shapes, count = _numbering(words, letters)
        needs = words.fewest + words.per_residue * lengths
        needs = np.minimum(words.fewest * lengths / SHORT, needs)
        needs = np.maximum(patterns.word_share * needs, 1.5)
        per_cell = words.times_chance * _by_chance(words, molecule)
        keys = np.empty(len(shapes) * lengths.max() + VECTOR_BYTES, np.int32)
        sums = np.empty(lengths.max() + VECTOR_BYTES, np.int8)
        seen = np.empty(count // 8 + 1, np.uint8)
        spelling = text, starts, lengths, shapes, letters, sums, seen, keys
        for side in sides(lengths, second, words.shortest, words.below, patterns.all_pairs_below):
            spans, seen[:] = np.zeros((count, 2), np.uint32), 0
            size = _make_room(spelling, side.rows[: side.holding], spans)
            holders = np.empty(size + HOLDER_LANES, np.uint32)
            proposed.fill(_count, spelling, *side, spans, holders, groups, needs, per_cell)
        yield


def _numbering(words: Words, letters: int) -> tuple[Array, int]:
    """For each shape: its first word's number, its least rarity, its weight and its offsets. And
    the number of all words."""
    rows, count = [], 0
    for shapes in words.sets:
        weight = next(iter(shapes)).count("1")
        rows += [[count, rarity, weight, *offsets_of(each)] for each, rarity in shapes.items()]
        count += letters**weight
    width = max(map(len, rows))
    return np.array([row + [0] * (width - len(row)) for row in rows]), count


def _by_chance(words: Words, molecule: MoleculeKind) -> float:
    """The words that two unrelated sequences share, for each pair of their positions."""
    total = 0.0
    for shapes in words.sets:
        by_rarity = polypow(molecule.chance_by_rarity, next(iter(shapes)).count("1"))
        total += sum(by_rarity[max(pair) :].sum() for pair in product(shapes.values(), repeat=2))
    return total


@subroutine
def _keys(spelling: WordSpelling, row: int) -> Array:
    """The numbers of a sequence's distinct words."""
    text, starts, lengths, shapes, letters, sums, seen, keys = spelling
    count = np.uint64(0)
    for shape in shapes:
        first, least, offsets = shape[0], broadcast(sums, shape[1]), shape[3 : 3 + shape[2]]
        size = max(0, lengths[row] - offsets[-1])
        own = keys[count:][:size]
        spell(text, starts[row], offsets, letters, HIGH, own)
        spell(text, starts[row], offsets, 1, LOW, sums[:size])
        for lane in range(0, size, VECTOR_BYTES):
            rare = at_least(load(sums, lane), least) & low_bits(size - lane)
            while rare:
                keys[count] = first + own[np.uint64(lane + lowest_bit(rare))]
                rare, count = rare & rare - np.uint64(1), count + np.uint64(1)
    distinct = np.uint64(0)
    for key in keys[:count]:
        keys[distinct] = key
        byte, bit = np.uint32(key >> 3), 1 << (key & 7)
        distinct += np.uint64(not seen[byte] & bit)
        seen[byte] |= bit
    for key in keys[:distinct]:
        seen[np.uint32(key >> 3)] ^= 1 << (key & 7)
    return keys[:distinct]


@kernel
def _make_room(spelling: WordSpelling, holding: Array, spans: Array) -> int:
    """Start an empty list for each key. It will be holders[spans[key, 0] : spans[key, 1]]."""
    for row in holding:
        for key in _keys(spelling, row):
            spans[np.uint32(key), 1] += 1
    total, seen = 0, spelling[-2]
    for key in range(len(spans)):
        # A word that nothing holds counts as seen already, and so is never looked up.
        seen[key >> 3] |= (spans[key, 1] == 0) << (key & 7)
        spans[key, 0], spans[key, 1], total = total, total, total + spans[key, 1]
    return total


@kernel
def _count(
    spelling: WordSpelling,
    rows: Array,
    holding: int,
    first_asking: int,
    spans: Array,
    holders: Array,
    groups: Array,
    needs: Array,
    per_cell: float,
    proposed: Array,
    start: int,
) -> int:
    """Count each row's words among the holders so far. The first `holding` rows then join them."""
    lengths, lists = spelling[2], np.empty((len(spelling[-1]), 2), np.uint32)
    counts = np.zeros(holding + STRETCH, np.int16)
    none, gathered = broadcast(counts, 0), np.empty(GATHERED + holding + LANES, np.uint32)
    for place in range(start, len(rows)):
        a, held = rows[place], min(place, holding) * (place >= first_asking)
        if not has_room(proposed, held):
            return place
        keys = _keys(spelling, a)
        # In a loop of its own, since the processor can then wait for many places at once.
        for i, key in enumerate(keys):
            lists[i, 0], lists[i, 1] = spans[np.uint32(key), 0], spans[np.uint32(key), 1]
        if held:
            _add_holders(lists[: len(keys)], holders, gathered, counts)
        for first in range(0, held, STRETCH):
            # The holders are in order of length, so none of these needs fewer words than this.
            need = math.ceil(_needed(a, rows[first], lengths, needs, per_cell))
            fewest = broadcast(counts, min(need, MOST_COUNTED))
            for lane in range(first, first + STRETCH, LANES):
                enough = at_least(load(counts, lane), fewest)
                while enough:
                    other = lane + lowest_bit(enough)
                    b, enough = rows[other], enough & enough - np.uint64(1)
                    if groups[a] != groups[b] and counts[other] >= _needed(
                        a, b, lengths, needs, per_cell
                    ):
                        add(proposed, a, b)
                store(counts, lane, none)
        if place < holding:
            for i, key in enumerate(keys):
                prefetch(holders, lists[min(i + AHEAD, len(keys) - 1), 1])
                holders[lists[i, 1]] = place
                spans[np.uint32(key), 1] += 1
    return -1


@subroutine
def _needed(a: int, b: int, lengths: Array, needs: Array, per_cell: float) -> float:
    return float(min(needs[a], needs[b]) + per_cell * (lengths[a] * lengths[b]))


@subroutine
def _add_holders(lists: Array, holders: Array, gathered: Array, counts: Array) -> None:
    """The lists are first copied end to end, since a loop over each would often be mispredicted."""
    used = 0
    for i in range(len(lists)):
        ahead = np.uint64(min(i + AHEAD, len(lists) - 1))
        start, stop = np.int64(lists[ahead, 0]), np.int64(lists[ahead, 1])
        # Fetching the same place twice costs less than a loop whose length cannot be foreseen.
        for line in range(4):
            prefetch(holders, min(start + line * HOLDER_LANES, stop))
        start, stop = np.int64(lists[i, 0]), np.int64(lists[i, 1])
        while True:
            store(gathered, used, load(holders, start))
            store(gathered, used + HOLDER_LANES, load(holders, min(start + HOLDER_LANES, stop)))
            copied = np.minimum(2 * HOLDER_LANES, stop - start)
            start, used = start + copied, used + copied
            if start == stop:
                break
        if used >= GATHERED or i == len(lists) - 1:
            for holder in gathered[:used]:
                counts[holder] += 1
            used = 0
