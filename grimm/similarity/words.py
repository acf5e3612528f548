"""Pairs that share many short words, wherever those lie. Gaps do not hide such a pair.

A word is the letters that a shape marks. The shapes of one set share their words, so
a contiguous word also meets its letters with an insertion between them.
"""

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
KINDS = 2**22 - 3  # words are numbered modulo this prime
# A pair needs this many words in common, beyond a multiple of what chance gives it.
FEWEST, PER_RESIDUE, PER_RESIDUE_IF_SHORT, TIMES_CHANCE = 3, 0.04, 1 / 6, 1.5


def mark_shared_words(
    sequences: Sequences, second: int, groups: Array, lenience: float, proposed: Array
) -> None:
    """Set the bit of each such pair in `proposed`, as `seeded` lays it out."""
    molecule, lengths = sequences.molecule, sequences.lengths
    sets = molecule.word_shapes
    # Each shape's set, and its marks as bits.
    shapes = np.array([(i, int(shape[::-1], 2)) for i, each in enumerate(sets) for shape in each])
    by_chance = sum(len(each) ** 2 * molecule.chance ** each[0].count("1") for each in sets)
    by_chance += len(shapes) ** 2 / KINDS
    needs = np.minimum(PER_RESIDUE_IF_SHORT * lengths, FEWEST + PER_RESIDUE * lengths)
    needs, per_cell = np.maximum(lenience * needs, 1.5), TIMES_CHANCE * by_chance

    text = sequences.residues, sequences.starts, shapes, len(molecule.alphabet) - 1
    scratch = np.empty(len(shapes) * lengths.max(), np.int64), np.zeros(KINDS, bool)
    first_end = second or len(sequences)
    spans = np.zeros((KINDS, 2), np.uint32)
    holders = np.empty(len(shapes) * sequences.starts[first_end], np.uint32)
    _list_holders(*text, *scratch, first_end, spans, holders)
    if not second:  # each row joins the holders once it has been counted
        spans[:, 1] = spans[:, 0]
    counts = np.zeros(first_end + LANES, np.int16)
    _count(
        *text, *scratch, second, spans, holders, groups, needs, lengths, per_cell, counts, proposed
    )


@subroutine
def _words(residues: Array, shapes: Array, letters: int, words: Array, seen: Array) -> int:
    """List the numbers of a sequence's distinct words, and return how many there are."""
    listed = 0
    for number in range(len(shapes)):
        shape, span = shapes[number, 1], 0
        while shape >> span:
            span += 1
        own = words[listed : listed + max(0, len(residues) - span + 1)]
        for i in range(len(own)):
            own[i] = 1 + shapes[number, 0]
        for offset in range(span):
            if shape >> offset & 1:
                digits = residues[offset:]
                for i in range(len(own)):  # an unknown letter makes the word negative
                    own[i] = own[i] * letters + digits[i] if digits[i] < letters else -1
        listed += len(own)
    count = 0
    for i in range(listed):
        if words[i] >= 0:
            word = np.uint32(words[i]) % np.uint32(KINDS)
            words[np.uint64(count)] = word
            count += not seen[word]
            seen[word] = True
    for i in range(count):
        seen[np.uint64(words[i])] = False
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
    spans: Array,
    holders: Array,
) -> None:
    """The rows that hold a word are holders[spans[word, 0] : spans[word, 1]], in order."""
    for filling in range(2):
        for row in range(rows):
            own = residues[starts[row] : starts[row + 1]]
            for i in range(_words(own, shapes, letters, words, seen)):
                word = np.uint64(words[i])
                if filling:
                    holders[spans[word, 1]] = row
                spans[word, 1] += 1
        if not filling:
            total = 0
            for kind in range(KINDS):
                spans[kind, 0], spans[kind, 1], total = total, total, total + spans[kind, 1]


@kernel
def _count(
    residues: Array,
    starts: Array,
    shapes: Array,
    letters: int,
    words: Array,
    seen: Array,
    second: int,
    spans: Array,
    holders: Array,
    groups: Array,
    needs: Array,
    lengths: Array,
    per_cell: float,
    counts: Array,
    proposed: Array,
) -> None:
    none = broadcast(counts, 0)
    for a in range(second, len(lengths)):
        count = _words(residues[starts[a] : starts[a + 1]], shapes, letters, words, seen)
        # Each word gives way to its span, so that the holders can be fetched ahead of their turn.
        for i in range(count):
            word = np.uint64(words[i])
            words[i] = np.int64(spans[word, 0]) << 32 | spans[word, 1]
            spans[word, 1] += not second
        for i in range(count):
            ahead = words[min(i + 5, count - 1)]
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
