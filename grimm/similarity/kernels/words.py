"""Pairs that share many short words, wherever those lie. Gaps do not hide such a pair.

A word is the letters that a shape marks. The shapes of one set share their words, so
a contiguous word also meets its letters with an insertion between them.

Words of abundant letters are half of all words, but most of those shared by chance. The longer a
pair is, the more of them it can do without.

Each sequence looks up the holders of its words, and adds one to the count of each holder.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial.polynomial import polypow

from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    at_least,
    broadcast,
    kernel,
    load,
    lowest_bit,
    prefetch,
    store,
    subroutine,
)
from grimm.similarity.kernels.pair_set import PairSet, add, has_room
from grimm.similarity.kernels.seeds import UNKNOWN, offsets_of, padded, sides, spell
from grimm.similarity.molecules import MoleculeKind
from grimm.similarity.pairs import Array
from grimm.similarity.patterns import Words
from grimm.similarity.sequences import Sequences

# What `_keys` needs to list a sequence's words.
Spelling = tuple[Array, Array, Array, Array, Array, int, tuple[int, int], Array, Array, Array]

LANES = VECTOR_BYTES // 2
# To tune these two, which decide what is missed, run benchmarks/constants.py with --generated.
PER_RESIDUE = 0.04  # the words that a pair needs beyond its `fewest`
SHORT = 18  # residues, below which a pair needs only a part of its `fewest`
GOLDEN_RATIO = 2654435761  # for hashing
MOST_COUNTED = 2**15 - 1  # two giants need more, and are left to the seeds
AHEAD = 6  # how many lists of holders ahead memory is prefetched
STRETCH = 8 * LANES  # holders whose counts are first held against one lowest need


def mark_shared_words(
    sequences: Sequences,
    second: int,
    groups: Array,
    passes: tuple[Words, ...],
    share_needed: float,
    proposed: PairSet,
) -> Iterator[None]:
    """Add each such pair to `proposed`. Yield after each pass."""
    if not passes:
        return
    molecule, lengths = sequences.molecule, sequences.lengths
    letters = len(molecule.alphabet) - 1
    text, starts = padded(sequences, np.append(np.arange(letters), UNKNOWN))
    rarities = padded(sequences, np.append(molecule.rarity[:letters], UNKNOWN))[0]
    for words in passes:
        shapes, hashed_from, share, by_chance = _numbering(molecule, words)
        needs = np.minimum(
            words.fewest * lengths / SHORT, words.fewest + PER_RESIDUE * share * lengths
        )
        needs, per_cell = np.maximum(share_needed * needs, 1.5), words.times_chance * by_chance
        keys = np.empty(len(shapes) * lengths.max(), np.int32)
        sums = np.empty(lengths.max(), np.int8)
        seen = np.empty((hashed_from + 2**words.hash_bits + 7) // 8, np.uint8)
        hashing = hashed_from, words.hash_bits
        spelling = text, rarities, starts, lengths, shapes, letters, hashing, sums, seen, keys
        for holding, asking in sides(lengths, second, words.shortest, words.below):
            spans = np.zeros((hashed_from + 2**words.hash_bits, 2), np.uint32)
            seen[:] = 0
            holders = np.empty(_make_room(spelling, holding, spans), np.uint32)
            rows, first_asking = np.r_[holding, asking], len(holding) if second else 0
            roles = rows, len(holding), first_asking
            proposed.fill(_count, spelling, *roles, spans, holders, groups, needs, per_cell)
        yield


def _numbering(molecule: MoleculeKind, words: Words) -> tuple[Array, int, float, float]:
    """The shapes, the first hashed word's number, the share of the first set's words that count,
    and the words that a cell shares by chance.

    A shape's row has its first number (-1 if it is hashed), its least rarity, its weight and its
    offsets. Hashed words come last.
    """
    letters = len(molecule.alphabet) - 1
    rows, numbered, shares, by_chance = [], 0, [], 0.0
    for shapes, rarity in zip(molecule.word_shapes, words.rarities, strict=True):
        if rarity is None:
            continue
        weight = shapes[0].count("1")
        is_hashed = letters**weight > 2**words.hash_bits
        first = -1 if is_hashed else numbered
        rows += [[first, rarity, weight, *offsets_of(each)] for each in shapes]
        share, of_chance = (polypow(each, weight)[rarity:].sum() for each in molecule.rarity_shares)
        collisions = is_hashed * share**2 / 2**words.hash_bits
        by_chance += len(shapes) ** 2 * (of_chance * molecule.chance**weight + collisions)
        numbered += 0 if is_hashed else letters**weight
        shares.append(share)
    width = max(map(len, rows))
    table = np.array([row + [0] * (width - len(row)) for row in rows])
    return table, numbered, shares[0], by_chance


@subroutine
def _keys(spelling: Spelling, row: int) -> Array:
    """The numbers of a sequence's distinct words."""
    text, rarities, starts, lengths, shapes, letters, (hashed_from, bits), sums, seen, keys = (
        spelling
    )
    count = np.uint64(0)
    for shape in shapes:
        first, rarity, offsets = shape[0], shape[1], shape[3 : 3 + shape[2]]
        size = max(0, lengths[row] - offsets[-1])
        own = keys[count:][:size]
        spell(text, starts[row], offsets, letters, own)
        spell(rarities, starts[row], offsets, 1, sums[:size])
        if first < 0:
            for i in range(size):
                own[i] = hashed_from + ((own[i] * GOLDEN_RATIO & 2**32 - 1) >> 32 - bits)
        for i in range(size):
            keys[count] = own[i] + max(first, 0)
            count += np.uint64(sums[i] >= rarity)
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
def _make_room(spelling: Spelling, holding: Array, spans: Array) -> int:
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
    spelling: Spelling,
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
    lengths, lists = spelling[3], np.empty((len(spelling[-1]), 2), np.uint32)
    counts = np.zeros(holding + STRETCH, np.int16)
    none = broadcast(counts, 0)
    for place in range(start, len(rows)):
        a, held = rows[place], min(place, holding) * (place >= first_asking)
        if not has_room(proposed, held):
            return place
        keys = _keys(spelling, a)
        # In a loop of its own, since the processor can then wait for many places at once.
        for i, key in enumerate(keys):
            lists[i, 0], lists[i, 1] = spans[np.uint32(key), 0], spans[np.uint32(key), 1]
        if held:
            _add_holders(lists[: len(keys)], holders, counts)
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
                prefetch(holders, lists[min(i + 2 * AHEAD, len(keys) - 1), 1])
                holders[lists[i, 1]] = place
                spans[np.uint32(key), 1] += 1
    return -1


@subroutine
def _needed(a: int, b: int, lengths: Array, needs: Array, per_cell: float) -> float:
    return float(min(needs[a], needs[b]) + per_cell * (lengths[a] * lengths[b]))


@subroutine
def _add_holders(lists: Array, holders: Array, counts: Array) -> None:
    for i in range(len(lists)):
        ahead = np.uint64(min(i + AHEAD, len(lists) - 1))
        start, stop = np.int64(lists[ahead, 0]), np.int64(lists[ahead, 1])
        # Fetching the same place twice costs less than a loop whose length cannot be foreseen.
        prefetch(holders, start)
        prefetch(holders, min(start + 16, stop))
        prefetch(holders, min(start + 32, stop))
        prefetch(holders, min(start + 48, stop))
        for place in range(np.uint64(lists[i, 0]), np.uint64(lists[i, 1])):
            counts[holders[place]] += 1
