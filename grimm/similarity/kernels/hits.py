"""The tests of two windows that share a seed and have enough identical residues.

A rough score turns away most of them for far less than the gapless score, which decides.
"""

import numpy as np

from grimm.similarity.kernels.lanes import broadcast, count_bits, equal_lanes, load, subroutine
from grimm.similarity.kernels.pair_set import add, has_room, is_in, is_surely_in
from grimm.similarity.kernels.spelling import LOW_BITS, UNKNOWN
from grimm.similarity.molecules import MoleculeKind
from grimm.similarity.pairs import Array

# Each row's group, identical positions and gapless score, and the score of any two codes.
Tests = tuple[Array, Array, Array, Array]

# An entry has a row, and below it a position in the text of all rows.
ROW_AT = 29
POSITION, ROW = 2**ROW_AT - 1, 2**20 - 1
# A letter's code has its class as the high digit. So eight classes fill five bits, and the next
# tells the hydrophobic half of the alphabet from the other.
HALF_BITS = 5
# To tune these, which decide what is missed, run benchmarks/constants.py with --generated.
BEFORE = 26  # a window's residues before the seed
NEAR_BEFORE, NEAR_AFTER = 8, 18  # the residues that always count in the rough score
SAME_LETTER, SAME_CLASS, SAME_HALF, ANY = 28, 26, 17, -23  # tenths, which a position adds up
ROUGH_SHARE = 0.5  # of the gapless score that a pair needs
DROP, STRIDE = 25, 4  # a gapless extension stops this far below its best, after a whole stride
# A window's positions as bits.
LEFT = np.uint64(2 ** (BEFORE - NEAR_BEFORE) - 1)
RIGHT = np.uint64(2**64 - 2 ** (BEFORE + NEAR_AFTER))
NEAR = ~(LEFT | RIGHT)


def codes_of(molecule: MoleculeKind) -> Array:
    codes = np.full(len(molecule.alphabet), UNKNOWN - 1)  # an unknown letter is not padding
    for number, letters in enumerate(molecule.classes):
        places = np.arange(len(letters))
        codes[molecule.codes[list(letters.encode())]] = number << LOW_BITS | places
    return codes


@subroutine
def mark(hits: Array, text: Array, tests: Tests, proposed: Array) -> bool:
    """Add the pairs of entries that extend, if there is room. Among relatives, most are in."""
    groups, _, gapless, scores = tests
    if not has_room(proposed, len(hits)):
        return False
    # Loops without branches let the processor wait for many places in memory at once.
    alike = new = np.uint64(0)
    for i in range(len(hits)):
        x, y = hits[alike, 0], hits[alike, 1] = hits[i, 0], hits[i, 1]
        needed = min(gapless[x >> ROW_AT & ROW], gapless[y >> ROW_AT & ROW])
        alike += np.uint64(_rough_score(text, x & POSITION, y & POSITION) >= ROUGH_SHARE * needed)
    for i in range(alike):
        x, y = hits[new, 0], hits[new, 1] = hits[i, 0], hits[i, 1]
        new += np.uint64(not is_surely_in(proposed, x >> ROW_AT & ROW, y >> ROW_AT & ROW))
    for i in range(new):
        x, y = hits[i, 0], hits[i, 1]
        a, b = x >> ROW_AT & ROW, y >> ROW_AT & ROW
        if (
            groups[a] != groups[b]
            and not is_in(proposed, a, b)
            and _extends(text, scores, x & POSITION, y & POSITION, min(gapless[a], gapless[b]))
        ):
            add(proposed, a, b)
    return True


@subroutine
def _rough_score(text: Array, x: int, y: int) -> float:
    """The score near the seed, and on each side if it gains there.

    A position scores as BLOSUM62 does on average for letters that agree so far. For bases that is
    more than their true score.
    """
    one, other, unknown = load(text, x - BEFORE), load(text, y - BEFORE), broadcast(text, UNKNOWN)
    inside = ~(equal_lanes(one, unknown) | equal_lanes(other, unknown))
    differences, zero = one ^ other, broadcast(text, 0)
    letters = equal_lanes(differences, zero)
    classes = equal_lanes(differences & broadcast(text, -1 << LOW_BITS), zero)
    halves = equal_lanes(differences & broadcast(text, -1 << HALF_BITS), zero)
    agreeing = letters, classes, halves
    further = max(0, _tenths(inside & LEFT, *agreeing)) + max(0, _tenths(inside & RIGHT, *agreeing))
    return 0.1 * (_tenths(inside & NEAR, *agreeing) + further)


@subroutine
def _tenths(part: int, letters: int, classes: int, halves: int) -> int:
    gains = SAME_LETTER * count_bits(part & letters) + SAME_CLASS * count_bits(part & classes)
    return int(gains + SAME_HALF * count_bits(part & halves) + ANY * count_bits(part))


@subroutine
def _extends(text: Array, scores: Array, x: int, y: int, needed: int) -> bool:
    """Whether the gapless alignment through these two positions reaches the needed score."""
    best = 0
    for step in (1, -1):
        score, i, j = best, x + min(step, 0), y + min(step, 0)
        while best - DROP < score and best < needed:
            for _ in range(STRIDE):
                own, other = np.uint8(text[np.uint64(i)]), np.uint8(text[np.uint64(j)])
                score += scores[np.uint64(256 * np.int64(own) + other)]
                best, i, j = max(best, score), i + step, j + step
    return best >= needed
