"""Proteins: BLOSUM62 with BLAST's gap costs, and the rule for which of them are related."""

from functools import cached_property

import numpy as np

from grimm.similarity.molecules.molecule import NEVER, Molecule
from grimm.similarity.pairs import Array

BITS = 50
# A peptide can be nearly identical to another sequence and still miss BITS.
PEPTIDE_BELOW = 50
PEPTIDE_BITS_ABOVE_CHANCE = 20


def _nine_tenths(shorter: Array, shortest: int) -> Array:
    is_peptide = (shorter >= shortest) & (shorter < PEPTIDE_BELOW)
    return np.where(is_peptide, (9 * shorter + 9) // 10, NEVER)


class Protein(Molecule):
    name = "protein"
    alphabet = "ARNDCQEGHILKMFPSTWYVBZX"  # BLOSUM62 has no J, O or U
    gap_open, gap_extend = 12, 1  # BLAST's 11 + 1
    scale, k = 0.267, 0.041

    @cached_property
    def scores(self) -> Array:
        from scoring_matrices.lib import ScoringMatrix

        return np.array(ScoringMatrix.from_name("BLOSUM62").shuffle(self.alphabet), np.int64)

    def least_score(self, shorter: Array, longer: Array) -> Array:
        chance = np.log2(shorter.astype(float) * longer)
        peptide_bits = np.minimum(chance + PEPTIDE_BITS_ABOVE_CHANCE, BITS)
        return self.score_for(np.where(shorter < PEPTIDE_BELOW, peptide_bits, BITS))

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        return np.minimum(longer // 2 + 1, _nine_tenths(shorter, shortest=8))


class ProteinByRule1(Protein):
    """The rule that snapshots of format 1 were split by, and are verified against."""

    rule = 1

    def least_score(self, shorter: Array, longer: Array) -> Array:
        return self.score_for(np.full(np.shape(shorter), BITS))

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        return _nine_tenths(shorter, shortest=10)
