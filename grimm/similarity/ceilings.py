"""A likely ceiling on a pair's identity.

It is the identical positions of a rough alignment, plus an allowance for its gaps and for the
residues that it left out. Where the pair's longest common subsequence shows that the rough
alignment has failed, that subsequence is the ceiling.
"""

import numpy as np

from grimm.similarity.pairs import Array, as_ceiling, pack
from grimm.similarity.sequences import Sequences
from grimm.similarity.sketch import sketch
from grimm.similarity.subsequence import most_identical, most_identical_in_a_part

SHORTEST, LONGEST = 80, 8000  # of the sequences that are aligned roughly
# A sequence this many times as long holds most of any other by chance, so its parts are compared.
MUCH_LONGER, PART = 6, 2

# The allowance, in identical positions.
PER_PAIR, PER_GAP, PER_LEFT_OUT = 1.5, 0.5, 0.25
# Below this identity a pair is only ever a distant neighbour, and gets a small allowance.
DISTANT, PER_LEFT_OUT_IF_DISTANT = 0.28, 0.02
# Shares of the score that relates a pair: for any pair, and for one that looks like chance.
UNRELATED_BELOW, UNRELATED_BELOW_IF_ORDINARY = 0.55, 0.64


def with_ceilings(sequences: Sequences, a: Array, b: Array) -> Array:
    """These pairs as candidates, less those that are plainly unrelated."""
    swap = sequences.ranks[a] < sequences.ranks[b]
    a, b = np.where(swap, b, a), np.where(swap, a, b)
    if swap.any():
        order = np.argsort(a, kind="stable")
        a, b = a[order], b[order]
    shorter, longer = sequences.lengths[b], sequences.lengths[a]
    most, kept = most_identical(sequences, a, b), np.ones(len(a), bool)
    rough = (shorter >= SHORTEST) & (longer <= LONGEST)
    rough &= (most < 0.95 * shorter) | (longer >= MUCH_LONGER * shorter)
    if sequences.molecule.has_sketch and rough.any():
        most[rough], kept[rough] = _likely(sequences, a[rough], b[rough], most[rough])
    return np.asarray(pack(a, b, as_ceiling(most, shorter))[kept])


def _likely(sequences: Sequences, a: Array, b: Array, common: Array) -> tuple[Array, Array]:
    """The most identical positions that each pair is likely to have, and if it may be related."""
    m, n = sequences.lengths[b], sequences.lengths[a]
    score, identical, aligned, gaps = sketch(sequences, a, b)
    above_chance = _above_chance(sequences, a, b, common)
    found = identical + PER_PAIR + PER_GAP * gaps
    # A repeated domain can lead the path past a part that is as alike as the part it found.
    misled = (above_chance > 0.15) & (aligned < 0.8 * m)
    rate = np.maximum(PER_LEFT_OUT, misled * identical / np.maximum(aligned, 1))
    likely = found + rate * (m - aligned)
    distant = found + PER_LEFT_OUT_IF_DISTANT * (m - aligned)
    likely = np.where(likely < DISTANT * m, distant, likely)
    # Gaps every few residues defeat the path, but leave a long common subsequence.
    defeated = (above_chance > 0.2) & ((identical < above_chance * m) | (20 * gaps > m))
    # So do many long insertions, after which one sequence is much the longer.
    defeated |= (above_chance > 0.1) & (n > 1.4 * m) & (gaps >= 3)
    share = np.where(above_chance > 0.1, UNRELATED_BELOW, UNRELATED_BELOW_IF_ORDINARY)
    may_be_related = defeated | (score >= share * sequences.molecule.least_score(m, n))
    # A much longer sequence often has several copies of a domain, of which the path sees one.
    unsure = defeated | (n >= MUCH_LONGER * m)
    return np.where(unsure, common, np.minimum(np.ceil(likely), common)), may_be_related


def _above_chance(sequences: Sequences, a: Array, b: Array, common: Array) -> Array:
    """The common subsequence on a scale from that of unrelated sequences, 0, to all of b, 1."""
    m, ratio = sequences.lengths[b], sequences.lengths[a] / sequences.lengths[b]
    share, in_parts = common / m, ratio >= MUCH_LONGER
    if in_parts.any():
        share[in_parts] = (
            most_identical_in_a_part(sequences, a[in_parts], b[in_parts], PART) / m[in_parts]
        )
        ratio[in_parts] = PART
    p = sequences.molecule.chance
    by_chance = (2 * np.sqrt(p * ratio) - p * (1 + ratio)) / (1 - p)  # Seppalainen's formula
    return np.asarray((share - by_chance) / (1 - by_chance))
