"""DNA and RNA: BLASTN's scores on both strands, with U read as T."""

from functools import cached_property

import numpy as np

from grimm.similarity.molecules.molecule import NEVER, Molecule, Seeds
from grimm.similarity.pairs import Array

MATCH, MISMATCH, UNKNOWN = 2, -3, -1
BITS = 50
BITS_ABOVE_CHANCE = 24
# A sequence of such a length can be over 80% identical to another and still miss those bits.
SHORT_FROM, SHORT_BELOW = 30, 60
# Coding sequences change most at every third position.
MEDIUM = ("11111111", "11011011011", "111010010111", "1110111011")
HEAVY = ("1111111111", "11011011011011", "111010010100111", "111101101111")


class Nucleotide(Molecule):
    name = "nucleotide"
    alphabet = "ACGTN"
    padding = "N"
    gap_open, gap_extend = 7, 2  # BLASTN's 5 + 2
    scale, k = 0.625, 0.41
    related_if = (
        "their alignment on either strand has 50 bits or log2(m x n) + 24 bits, "
        "or its identical positions are at least 85% of the longer sequence; "
        "from 30 to 59 bases, an identity above 0.8 is enough; runs of N at the ends do not count"
    )
    complement = np.array([3, 2, 1, 0, 4], np.uint8)

    classes = ("A", "C", "G", "T")
    seeds = (
        Seeds(8, 60, ("1111111", "110110111"), ("111010111",), 12, 20),
        Seeds(60, 200, MEDIUM, ("11011100111",), 25, 25),
        Seeds(200, NEVER, HEAVY, ("1110110110111",), 30, 26),
    )
    # The second set reaches across insertions that are only four to nine bases apart.
    word_shapes = (
        ("11111111",),
        ("1111111111", "11110111111", "11111011111", "11111101111", "111011110111"),
    )
    chance = 0.26
    gapless_per_residue = 0.7
    all_pairs_below = 60
    has_sketch = False

    @cached_property
    def scores(self) -> Array:
        scores = np.full((5, 5), UNKNOWN, np.int8)
        scores[:4, :4] = np.where(np.eye(4), MATCH, MISMATCH)
        return scores

    def least_score(self, shorter: Array, longer: Array) -> Array:
        chance = np.log2(shorter.astype(float) * longer)
        return self.score_for(np.minimum(chance + BITS_ABOVE_CHANCE, BITS))

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        is_short = (shorter >= SHORT_FROM) & (shorter < SHORT_BELOW)
        return np.where(is_short, 8 * shorter // 10 + 1, (85 * longer + 99) // 100)


class NucleotideByRule2(Nucleotide):
    """Snapshots that were split by an earlier rule are verified against it."""

    rule, padding = 2, ""


class NucleotideByRule1(NucleotideByRule2):
    rule = 1
