"""Pairs that share many short words, wherever those lie. Gaps do not hide such a pair."""

import numpy as np

from grimm.similarity.lanes import (
    VECTOR_BYTES,
    broadcast,
    highest,
    kernel,
    load,
    prefetch,
    store,
    subroutine,
)
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

LANES = VECTOR_BYTES // 2
# A pair needs this many words in common, beyond a multiple of what chance gives it.
FEWEST, PER_RESIDUE, PER_RESIDUE_IF_SHORT, TIMES_CHANCE = 3, 0.04, 1 / 6, 1.5


def mark_shared_words(
    sequences: Sequences, second: int, groups: Array, lenience: float, proposed: Array
) -> None:
    """Set the bit of each such pair in `proposed`, as `seeded` lays it out."""
    molecule, lengths = sequences.molecule, sequences.lengths
    shapes = np.array(
        [[i for i, mark in enumerate(shape) if mark == "1"] for shape in molecule.word_shapes]
    )
    letters, weight = len(molecule.alphabet) - 1, shapes.shape[1]
    own_need = lenience * np.minimum(PER_RESIDUE_IF_SHORT * lengths, FEWEST + PER_RESIDUE * lengths)
    per_cell = TIMES_CHANCE * len(shapes) * molecule.chance**weight
    text = sequences.residues, sequences.starts, shapes, letters
    first_end, kinds = second or len(sequences), len(shapes) * letters**weight
    scratch = np.empty(len(shapes) * lengths.max(), np.int64), np.full(kinds, -1, np.int32)
    bounds = np.zeros(kinds + 1, np.uint32)
    holders = np.empty(len(shapes) * sequences.starts[first_end], np.uint32)
    _list_holders(*text, *scratch, first_end, bounds, holders)
    scratch[1][:] = -1
    counts = np.zeros(first_end + LANES, np.int16)
    needs = np.maximum(own_need, 1.5)
    _count(*text, *scratch, second, bounds, holders, groups, needs, lengths, per_cell, counts, proposed)


@subroutine
def _words(
    residues: Array, shapes: Array, letters: int, stamp: int, seen: Array, words: Array
) -> int:
    """List a sequence's distinct words, numbered; return how many there are."""
    count = 0
    for shape in range(len(shapes)):
        for start in range(len(residues) - shapes[shape, -1]):
            word, known = shape, True
            for place in range(shapes.shape[1]):
                letter = residues[np.uint64(start + shapes[shape, place])]
                word, known = word * letters + letter, known & (letter < letters)
            if known and seen[np.uint64(word)] != stamp:
                seen[np.uint64(word)], words[np.uint64(count)] = stamp, word
                count += 1
    return count


@kernel
def _list_holders(
    residues: Array,
    starts: Array,
    shapes: Array,
    letters: int,
    words: Array,
    seen: Array,
    rows: int,
    bounds: Array,
    holders: Array,
) -> None:
    """The rows that hold a word are holders[bounds[word] : bounds[word + 1]], in order."""
    for filling in range(2):
        for row in range(rows - 1, -1, -1):
            own = residues[starts[row] : starts[row + 1]]
            for i in range(_words(own, shapes, letters, 2 * row + filling, seen, words)):
                bounds[words[i]] += 1 - 2 * filling
                if filling:
                    holders[bounds[words[i]]] = row
        if not filling:
            for word in range(1, len(bounds)):
                bounds[word] += bounds[word - 1]


@kernel
def _count(
    residues: Array,
    starts: Array,
    shapes: Array,
    letters: int,
    words: Array,
    seen: Array,
    second: int,
    bounds: Array,
    holders: Array,
    groups: Array,
    needs: Array,
    lengths: Array,
    per_cell: float,
    counts: Array,
    proposed: Array,
) -> None:
    stops, none = np.empty(len(seen), np.uint32), broadcast(counts, 0)
    for word in range(len(seen)):
        stops[word] = bounds[word + 1] if second else bounds[word]
    for a in range(second, len(lengths)):
        count = _words(residues[starts[a] : starts[a + 1]], shapes, letters, a, seen, words)
        for i in range(count):
            word = words[i]
            words[i] = np.int64(bounds[word]) << 32 | stops[word]
            stops[word] += not second  # within one block, a is the next holder
        for i in range(count):
            ahead = words[min(i + 3, count - 1)]
            for place in range(ahead >> 32, min(ahead & 2**32 - 1, (ahead >> 32) + 96), 16):
                prefetch(holders, place)
            for place in range(np.uint64(words[i] >> 32), np.uint64(words[i] & 2**32 - 1)):
                counts[holders[place]] += 1
        rows = second if second else a
        for first in range(0, rows, LANES):
            # The rows are in order of length, so the first of these needs the fewest words.
            fewest = min(needs[a], needs[first]) + per_cell * (lengths[a] * lengths[first])
            if highest(load(counts, first)) >= fewest:
                for b in range(first, min(first + LANES, rows)):
                    need = min(needs[a], needs[b]) + per_cell * (lengths[a] * lengths[b])
                    if counts[b] >= need and groups[a] != groups[b]:
                        proposed[a - second, b >> 6] |= np.uint64(1) << np.uint64(b & 63)
            store(counts, first, none)
