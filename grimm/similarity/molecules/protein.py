"""Proteins: BLOSUM62 with BLAST's gap costs, and the rule for which of them are related."""

from functools import cached_property

import numpy as np

from grimm.similarity.molecules.molecule import NEVER, Molecule, Seeds
from grimm.similarity.pairs import Array

BITS = 50
# A short protein needs fewer. Longer ones that share just a motif, such as the P-loop, would then
# chain their families into one cluster.
SHORT_BELOW, SHORT_BITS_ABOVE_CHANCE = 150, 24
# A peptide can be nearly identical to another sequence and still miss the bits that it needs.
PEPTIDE_BELOW = 50
PEPTIDE_BITS_ABOVE_CHANCE = 20
FRAGMENT_FROM = 12  # residues, from which chance hardly gives a peptide an identity above 0.8

MEDIUM = ("1100101001", "111011", "1101011", "11100101", "101010101", "1010001101")
HEAVY = (
    *("11001010011", "1110111", "111010011", "110100100011", "10101010101", "11011011"),
    *("11101000101", "101100010011", "1101000011001", "11001010000101", "1111000101", "1100110011"),
)


def _nine_tenths(shorter: Array, shortest: int) -> Array:
    is_peptide = (shorter >= shortest) & (shorter < PEPTIDE_BELOW)
    return np.where(is_peptide, (9 * shorter + 9) // 10, NEVER)


class Protein(Molecule):
    name = "protein"
    alphabet = "ARNDCQEGHILKMFPSTWYVBZX"  # BLOSUM62 has no J, O or U
    padding = "X"
    gap_open, gap_extend = 12, 1  # BLAST's 11 + 1
    scale, k = 0.267, 0.041
    related_if = (
        "their alignment has 50 bits, or its identical positions are more than half of the longer "
        "sequence; under 150 residues, log2(m x n) + 24 bits are enough; under 50, so are "
        "log2(m x n) + 20 bits, or an identity of 0.9 from 8 residues on and above 0.8 from 12 on; "
        "runs of X at the ends do not count"
    )
    short_below = SHORT_BELOW

    classes = ("A", "ST", "KR", "EQZ", "DNB", "G", "P", "H", "C", "IV", "LM", "FWY")
    # A short pair has few positions to share a seed at, so its seeds are lighter. Each first
    # shape fits between changes at every third, fourth or fifth position.
    seeds = (
        Seeds(8, 50, ("1111", "11011"), ("101011",), 5, 45),
        Seeds(50, 120, ("1100101", "1111", "11011", "1010101"), ("1001011",), 12, 48),
        Seeds(120, 200, MEDIUM, ("110100011", "1011000101"), 12, 50),
        Seeds(
            200,
            NEVER,
            HEAVY,
            ("1111111", "11010110001", "1001101000111"),
            12,
            55,
            (250, 300, 350, 400),
        ),
    )
    # Above an identity of 0.7, changes cannot be placed so as to avoid both of the first two. The
    # others reach across gaps that are only three residues apart.
    word_shapes = (("1111",), ("11011",), ("111111", "1110111", "11100111", "111000111"))
    chance = 0.06
    rarities = ("LAGVE", "ISDKRT", "PNFQ")
    informative_rarity, informative_share, informative_chance = 4, 0.53, 0.3
    gapless_per_residue = 2
    all_pairs_below = 100
    has_sketch = True

    @cached_property
    def scores(self) -> Array:
        from scoring_matrices.lib import ScoringMatrix

        return np.array(ScoringMatrix.from_name("BLOSUM62").shuffle(self.alphabet), np.int8)

    def least_score(self, shorter: Array, longer: Array) -> Array:
        above = np.where(
            shorter < PEPTIDE_BELOW, PEPTIDE_BITS_ABOVE_CHANCE, SHORT_BITS_ABOVE_CHANCE
        )
        short_bits = np.minimum(np.log2(shorter.astype(float) * longer) + above, BITS)
        return self.score_for(np.where(shorter < self.short_below, short_bits, BITS))

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        is_fragment = (shorter >= FRAGMENT_FROM) & (shorter < PEPTIDE_BELOW)
        own = np.where(is_fragment, 8 * shorter // 10 + 1, _nine_tenths(shorter, shortest=8))
        return np.asarray(np.minimum(longer // 2 + 1, own))


class ProteinByRule2(Protein):
    """Snapshots that were split by an earlier rule are verified against it."""

    rule, padding = 2, ""
    short_below = PEPTIDE_BELOW

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        return np.asarray(np.minimum(longer // 2 + 1, _nine_tenths(shorter, shortest=8)))


class ProteinByRule1(ProteinByRule2):
    rule = 1

    def least_score(self, shorter: Array, longer: Array) -> Array:
        return self.score_for(np.full(np.shape(shorter), BITS))

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        return _nine_tenths(shorter, shortest=10)
