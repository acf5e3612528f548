"""Pairs that share many short words, wherever those lie. Gaps do not hide such a pair.

A word is the letters that a shape marks. The shapes of one set share their words, so
a contiguous word also meets its letters with an insertion between them.

Words of abundant letters are half of all words, but most of those shared by chance. Two long
sequences have enough without them.

Each sequence looks up the holders of its words, and adds one to the count of each holder.
"""

from functools import reduce

import numpy as np

from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    broadcast,
    highest,
    kernel,
    load,
    prefetch,
    store,
    subroutine,
)
from grimm.similarity.kernels.seeds import UNKNOWN, offsets_of, padded, spell
from grimm.similarity.molecules import MoleculeKind
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

# What `_keys` needs to list a sequence's words.
Words = tuple[Array, Array, Array, Array, int, Array, int, Array, Array]

LANES = VECTOR_BYTES // 2
# To tune these four and LONG, which decide what is missed, run benchmarks/constants.py with
# --generated. It also tunes BAND, SMALL_BLOCK and AHEAD, which decide only speed.
# A pair needs this many words in common, beyond a multiple of what chance gives it.
FEWEST, PER_RESIDUE, PER_RESIDUE_IF_SHORT, TIMES_CHANCE = 3, 0.04, 1 / 6, 1.5
# A set with more possible words than this has rare ones, which are hashed to as many numbers.
RARE_BITS, GOLDEN_RATIO = 22, 2654435761
# A common word has a list of holders for each band of rows, whose counts fit the fastest cache.
BAND = 12288
SMALL_BLOCK = 2  # a block with this many times fewer rows than the other counts as small
LONG = 200  # residues, from which a pair counts only its informative words
AHEAD = 6  # how many lists of holders ahead memory is prefetched


def mark_shared_words(
    sequences: Sequences, second: int, groups: Array, share_needed: float, proposed: Array
) -> None:
    """Set the bit of each such pair in `proposed`, as `seeded` lays it out."""
    # Listing a word costs more than looking it up, so a much smaller block is the one listed.
    swapped = SMALL_BLOCK * (len(sequences) - second) < second
    if swapped:
        rows = np.roll(np.arange(len(sequences)), -second)
        sequences, groups, second = sequences.take(rows), groups[rows], len(rows) - second
    molecule, lengths = sequences.molecule, sequences.lengths
    letters, first_end = len(molecule.alphabet) - 1, second or len(sequences)
    shapes, is_informative, by_chance = _numbering(molecule, letters)
    common, shorts = len(is_informative), int(np.searchsorted(lengths[:first_end], LONG))
    edges = np.r_[0:shorts:BAND, shorts:first_end:BAND, first_end]
    bands = len(edges) - 1
    # A row for pairs with a short sequence, and one for long pairs.
    per_residue = PER_RESIDUE * np.array([[1], [molecule.informative_share]])
    needs = np.minimum(PER_RESIDUE_IF_SHORT * lengths, FEWEST + per_residue * lengths)
    needs, per_cell = np.maximum(share_needed * needs, 1.5), TIMES_CHANCE * by_chance

    text, starts = padded(sequences, np.append(np.arange(letters), UNKNOWN))
    keys = np.empty(len(shapes) * lengths.max(), np.int32)
    seen = np.zeros((common + 2**RARE_BITS) // 8 + 1, np.uint8)
    words = text, starts, lengths, shapes, letters, is_informative, bands, keys, seen
    spans = np.zeros((common * bands + 2**RARE_BITS, 2), np.uint32)
    row_type = np.uint16 if first_end <= 2**16 else np.uint32
    holders = np.empty(len(shapes) * sequences.starts[first_end], row_type)
    band_of = np.repeat(np.arange(bands), np.diff(edges))
    _make_room(words, band_of, spans)
    counts, lists = np.zeros(first_end + LANES, np.int16), np.empty((len(keys), 2), np.uint32)
    _count(
        words,
        second,
        edges,
        band_of,
        spans,
        holders,
        lists,
        groups,
        needs,
        per_cell,
        counts,
        swapped,
        proposed,
    )


def _numbering(molecule: MoleculeKind, letters: int) -> tuple[Array, Array, Array]:
    """The shapes, which common words long pairs count, and the words that a cell shares by chance.

    A shape's row has its first number (-1 if its words are rare), its weight and its offsets.
    Common words come first.
    """
    rows, is_informative, by_chance = [], np.empty(0, bool), np.zeros(2)
    for shapes in molecule.word_shapes:
        weight = shapes[0].count("1")
        is_rare = letters**weight > 2**RARE_BITS
        rows += [
            [-1 if is_rare else len(is_informative), weight, *offsets_of(each)] for each in shapes
        ]
        chance = len(shapes) ** 2 * molecule.chance**weight
        if is_rare:
            by_chance += chance + len(shapes) ** 2 / 2**RARE_BITS
        else:
            by_chance += chance, chance * molecule.informative_chance
            rarity = reduce(np.add.outer, [molecule.rarity[:letters]] * weight).ravel()
            is_informative = np.append(is_informative, rarity >= molecule.informative_rarity)
    width = max(map(len, rows))
    return np.array([row + [0] * (width - len(row)) for row in rows]), is_informative, by_chance


@subroutine
def _keys(words: Words, row: int) -> tuple[int, int, int]:
    """List the rows of `spans` for a sequence's distinct words: those of the first band for
    common words, informative ones first, then the rare ones. Return where the three runs end."""
    text, starts, lengths, shapes, letters, is_informative, bands, keys, seen = words
    common, informative, commons, count = len(is_informative), 0, 0, 0
    for number in range(len(shapes)):
        first, offsets = shapes[number, 0], shapes[number, 2 : 2 + shapes[number, 1]]
        own = keys[count : count + max(0, lengths[row] - offsets[-1])]
        spell(text, starts[row], offsets, letters, own)
        for word in own:
            if word >= 0:
                hashed = common + ((word * GOLDEN_RATIO & 2**32 - 1) >> 32 - RARE_BITS)
                key = np.uint64(hashed if first < 0 else first + word)
                keys[np.uint64(count)] = key
                byte, bit = key >> np.uint64(3), np.uint8(1) << np.uint8(key & np.uint64(7))
                count += not seen[byte] & bit
                seen[byte] |= bit
        commons = commons if first < 0 else count
    for i in range(commons):
        word = keys[i]
        keys[i], keys[np.uint64(informative)] = keys[np.uint64(informative)], word
        informative += is_informative[np.uint64(word)]
    for i in range(count):
        seen[np.uint64(keys[i] >> 3)] = 0
        keys[i] = keys[i] * bands if i < commons else keys[i] + common * (bands - 1)
    return informative, commons, count


@kernel
def _make_room(words: Words, band_of: Array, spans: Array) -> None:
    """Start an empty list for each key. It will be holders[spans[key, 0] : spans[key, 1]]."""
    keys = words[-2]
    for row in range(len(band_of)):
        _, commons, count = _keys(words, row)
        for i in range(count):
            spans[np.uint64(keys[i] + band_of[row] * (i < commons)), 1] += 1
    total = 0
    for key in range(len(spans)):
        spans[key, 0], spans[key, 1], total = total, total, total + spans[key, 1]


@kernel
def _count(
    words: Words,
    second: int,
    edges: Array,
    band_of: Array,
    spans: Array,
    holders: Array,
    lists: Array,
    groups: Array,
    needs: Array,
    per_cell: Array,
    counts: Array,
    swapped: bool,
    proposed: Array,
) -> None:
    """Count each row's words among the holders so far. A row of the first block then joins them."""
    lengths, keys, none = words[2], words[-2], broadcast(counts, 0)
    for a in range(len(lengths)):
        informative, commons, count = _keys(words, a)
        rows = 0 if a < second else second or a
        if rows:
            _add_holders(keys[commons:count], 0, spans, holders, lists, counts)
            for band in range(band_of[rows - 1] + 1):
                stop = informative if min(lengths[a], lengths[edges[band]]) >= LONG else commons
                _add_holders(keys[:stop], band, spans, holders, lists, counts)
        for first in range(0, rows, LANES):
            # The rows are in order of length, so none of these needs fewer words than this.
            cells = lengths[a] * lengths[first]
            fewest = min(needs[1, a], needs[1, first]) + per_cell[1] * cells
            if highest(load(counts, first)) >= fewest:
                for b in range(first, min(first + LANES, rows)):
                    kind = np.uint64(min(lengths[a], lengths[b]) >= LONG)
                    need = min(needs[kind, a], needs[kind, b])
                    need += per_cell[kind] * (lengths[a] * lengths[b])
                    if counts[b] >= need and groups[a] != groups[b]:
                        row, column = (b, a - second) if swapped else (a - second, b)
                        proposed[row, column >> 6] |= np.uint64(1) << np.uint64(column & 63)
            store(counts, first, none)
        if a < second or not second:
            # In two loops, since the processor can then wait for many places at once.
            for i in range(count):
                key = np.uint64(keys[i] + band_of[a] * (i < commons))
                lists[i, 1] = spans[key, 1]
                spans[key, 1] += 1
            for i in range(count):
                prefetch(holders, lists[min(i + 2 * AHEAD, count - 1), 1])
                holders[lists[i, 1]] = a


@subroutine
def _add_holders(
    keys: Array, band: int, spans: Array, holders: Array, lists: Array, counts: Array
) -> None:
    for i in range(len(keys)):
        key = np.uint64(keys[i] + band)
        lists[i, 0], lists[i, 1] = spans[key, 0], spans[key, 1]
    for i in range(len(keys)):
        ahead = np.uint64(min(i + AHEAD, len(keys) - 1))
        start, stop = np.int64(lists[ahead, 0]), np.int64(lists[ahead, 1])
        # Fetching the same place twice costs less than a loop whose length cannot be foreseen.
        prefetch(holders, start)
        prefetch(holders, min(start + 32, stop))
        prefetch(holders, min(start + 64, stop))
        prefetch(holders, min(start + 96, stop))
        for place in range(np.uint64(lists[i, 0]), np.uint64(lists[i, 1])):
            counts[holders[place]] += 1
