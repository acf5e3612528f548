"""The kinds of sequence, each with its alphabet, scores and rule for what is related."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grimm.base.errors import GrimmError
from grimm.similarity.pairs import Array
from grimm.similarity.patterns import (
    CLOSE_PROTEIN_PATTERNS,
    NEVER,
    NUCLEOTIDE_PATTERNS,
    PROTEIN_PATTERNS,
    Patterns,
)


class Sketching(NamedTuple):
    """Which pairs get a likely ceiling from a rough alignment, and when that is not trusted."""

    shortest: int
    widest_ratio: float  # of the two lengths
    near_copy: float  # with this share in common, a pair needs no sketch
    misled_above: float  # see `ceilings._above_chance`
    aligned_per_gap: int  # positions, with fewer of which several gaps defeat it


class MoleculeKind(ABC):
    """Two sequences are related if they reach `least_score` or `least_identical`.

    Both take the lengths of the shorter and of the longer sequence, and nothing else, so no link
    depends on a threshold or on the rest of the data.
    """

    name: str
    rule: int = 3
    alphabet: str  # its last letter stands for every unknown one
    padding: str  # the letter whose runs at a sequence's ends are left out, if there is one
    gap_open: int  # the cost of a gap's first residue
    gap_extend: int
    # Karlin and Altschul's parameters for these scores.
    scale: float
    k: float
    related_if: str  # the rule in words
    complement: Array | None = None  # each letter's partner, if there are two strands

    # What `seeded` needs. To tune a kind's value, run benchmarks/constants.py with --generated.
    # Of up to four letters that a seed does not tell apart. From the ninth on they are hydrophobic.
    classes: tuple[str, ...]
    patterns: Patterns
    close_patterns: Patterns  # enough for links above CLOSE
    rarities: tuple[str, ...] = ()  # the letters of rarity 0, 1 and 2; the others come next
    chance_by_rarity: tuple[float, ...]  # that two residues are the same letter of each rarity
    gapless_per_residue: float  # the gapless score that is enough for a short sequence
    sketching: Sketching

    @property
    @abstractmethod
    def scores(self) -> Array:
        """The score of each pair of letters."""

    @abstractmethod
    def least_score(self, shorter: Array, longer: Array) -> Array: ...

    @abstractmethod
    def least_identical(self, shorter: Array, longer: Array) -> Array: ...

    @property
    def sketch_scores(self) -> Array:
        return self.scores

    @property
    def chance(self) -> float:
        """That two residues are identical."""
        return sum(self.chance_by_rarity)

    @property
    def strand_count(self) -> int:
        return 1 if self.complement is None else 2

    @cached_property
    def codes(self) -> Array:
        """Each byte's position in the alphabet."""
        codes = np.full(256, len(self.alphabet) - 1, np.uint8)
        codes[list(self.alphabet.encode())] = range(len(self.alphabet))
        return codes

    @cached_property
    def rarity(self) -> Array:
        rarity = np.full(len(self.alphabet), len(self.rarities), np.int8)
        for number, letters in enumerate(self.rarities):
            rarity[self.codes[list(letters.encode())]] = number
        return rarity

    def bits(self, score: Array) -> Array:
        return np.asarray((self.scale * score - math.log(self.k)) / math.log(2))

    def score_for(self, bits: Array) -> Array:
        """The lowest score that has these bits."""
        return np.asarray(np.ceil((bits * math.log(2) + math.log(self.k)) / self.scale), np.int64)

    def related(self, pairs: Array, lengths: Array) -> Array:
        """Which pairs are linked at every threshold below their identity."""
        a, b = lengths[pairs["a"]], lengths[pairs["b"]]
        shorter, longer = np.minimum(a, b), np.maximum(a, b)
        by_score = pairs["score"] >= self.least_score(shorter, longer)
        by_count = pairs["identical"] >= self.least_identical(shorter, longer)
        return np.asarray(by_score | by_count | (pairs["a"] == pairs["b"]))


# Henikoff and Henikoff, PNAS 89:10915 (1992), as NCBI distributes it, in the alphabet's order.
BLOSUM62 = """\
    A  R  N  D  C  Q  E  G  H  I  L  K  M  F  P  S  T  W  Y  V  B  Z  X
A   4 -1 -2 -2  0 -1 -1  0 -2 -1 -1 -1 -1 -2 -1  1  0 -3 -2  0 -2 -1  0
R  -1  5  0 -2 -3  1  0 -2  0 -3 -2  2 -1 -3 -2 -1 -1 -3 -2 -3 -1  0 -1
N  -2  0  6  1 -3  0  0  0  1 -3 -3  0 -2 -3 -2  1  0 -4 -2 -3  3  0 -1
D  -2 -2  1  6 -3  0  2 -1 -1 -3 -4 -1 -3 -3 -1  0 -1 -4 -3 -3  4  1 -1
C   0 -3 -3 -3  9 -3 -4 -3 -3 -1 -1 -3 -1 -2 -3 -1 -1 -2 -2 -1 -3 -3 -2
Q  -1  1  0  0 -3  5  2 -2  0 -3 -2  1  0 -3 -1  0 -1 -2 -1 -2  0  3 -1
E  -1  0  0  2 -4  2  5 -2  0 -3 -3  1 -2 -3 -1  0 -1 -3 -2 -2  1  4 -1
G   0 -2  0 -1 -3 -2 -2  6 -2 -4 -4 -2 -3 -3 -2  0 -2 -2 -3 -3 -1 -2 -1
H  -2  0  1 -1 -3  0  0 -2  8 -3 -3 -1 -2 -1 -2 -1 -2 -2  2 -3  0  0 -1
I  -1 -3 -3 -3 -1 -3 -3 -4 -3  4  2 -3  1  0 -3 -2 -1 -3 -1  3 -3 -3 -1
L  -1 -2 -3 -4 -1 -2 -3 -4 -3  2  4 -2  2  0 -3 -2 -1 -2 -1  1 -4 -3 -1
K  -1  2  0 -1 -3  1  1 -2 -1 -3 -2  5 -1 -3 -1  0 -1 -3 -2 -2  0  1 -1
M  -1 -1 -2 -3 -1  0 -2 -3 -2  1  2 -1  5  0 -2 -1 -1 -1 -1  1 -3 -1 -1
F  -2 -3 -3 -3 -2 -3 -3 -3 -1  0  0 -3  0  6 -4 -2 -2  1  3 -1 -3 -3 -1
P  -1 -2 -2 -1 -3 -1 -1 -2 -2 -3 -3 -1 -2 -4  7 -1 -1 -4 -3 -2 -2 -1 -2
S   1 -1  1  0 -1  0  0  0 -1 -2 -2  0 -1 -2 -1  4  1 -3 -2 -2  0  0  0
T   0 -1  0 -1 -1 -1 -1 -2 -2 -1 -1 -1 -1 -2 -1  1  5 -2 -2  0 -1 -1  0
W  -3 -3 -4 -4 -2 -2 -3 -2 -2 -3 -2 -3 -1  1 -4 -3 -2 11  2 -3 -4 -3 -2
Y  -2 -2 -2 -3 -2 -1 -2 -3  2 -1 -1 -2 -1  3 -3 -2 -2  2  7 -1 -3 -2 -1
V   0 -3 -3 -3 -1 -2 -2 -3 -3  3  1 -2  1 -1 -2 -2  0 -3 -1  4 -3 -2 -1
B  -2 -1  3  4 -3  0  1 -1  0 -3 -4  0 -3 -3 -2  0 -1 -4 -3 -3  4  1 -1
Z  -1  0  0  1 -3  3  4 -2  0 -3 -3  1 -1 -3 -1  0 -1 -3 -2 -2  1  4 -1
X   0 -1 -1 -1 -2 -1 -1 -1 -1 -1 -1 -1 -1 -1 -2  0  0 -2 -1 -1 -1 -1 -1
"""

BITS = 50
# A short protein needs fewer. Longer ones that share just a motif, such as the P-loop, would then
# chain their families into one cluster.
SHORT_BELOW, SHORT_BITS_ABOVE_CHANCE = 150, 24
# A peptide can be nearly identical to another sequence and still miss the bits that it needs.
PEPTIDE_BELOW = 50
PEPTIDE_BITS_ABOVE_CHANCE = 20
FRAGMENT_FROM = 12  # residues, from which chance hardly gives a peptide an identity above 0.8


def _nine_tenths(shorter: Array, shortest: int) -> Array:
    is_peptide = (shorter >= shortest) & (shorter < PEPTIDE_BELOW)
    return np.where(is_peptide, (9 * shorter + 9) // 10, NEVER)


class ProteinKind(MoleculeKind):
    """BLOSUM62 with BLAST's gap costs."""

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
    patterns, close_patterns = PROTEIN_PATTERNS, CLOSE_PROTEIN_PATTERNS
    rarities = ("LAGVE", "ISDKRT", "PNFQ")
    chance_by_rarity = 0.0307, 0.0201, 0.0069, 0.0023  # in Swiss-Prot
    gapless_per_residue = 2
    sketching = Sketching(80, NEVER, near_copy=0.95, misled_above=0.15, aligned_per_gap=0)

    @cached_property
    def scores(self) -> Array:
        return np.array([row.split()[1:] for row in BLOSUM62.splitlines()[1:]], np.int8)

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


class ProteinByRule2(ProteinKind):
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


MATCH, MISMATCH, UNKNOWN = 2, -3, -1
BASES_BITS_ABOVE_CHANCE = 24
# A sequence of such a length can be over 80% identical to another and still miss those bits.
FEW_BASES_FROM, FEW_BASES_BELOW = 30, 60


class NucleotideKind(MoleculeKind):
    """DNA and RNA: BLASTN's scores on both strands, with U read as T."""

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
    patterns = close_patterns = NUCLEOTIDE_PATTERNS
    chance_by_rarity = (0.26,)
    gapless_per_residue = 0.7
    # On four letters, the common subsequence tells a failed sketch only if lengths are alike.
    sketching = Sketching(250, 1.4, near_copy=0.8, misled_above=0.1, aligned_per_gap=30)

    @cached_property
    def scores(self) -> Array:
        scores = np.full((5, 5), UNKNOWN, np.int8)
        scores[:4, :4] = np.where(np.eye(4), MATCH, MISMATCH)
        return scores

    @property
    def sketch_scores(self) -> Array:
        """Lenient, since a rough alignment loses points where the best one barely holds on."""
        return np.asarray(self.scores + np.sign(self.scores), np.int8)

    def least_score(self, shorter: Array, longer: Array) -> Array:
        chance = np.log2(shorter.astype(float) * longer)
        return self.score_for(np.minimum(chance + BASES_BITS_ABOVE_CHANCE, BITS))

    def least_identical(self, shorter: Array, longer: Array) -> Array:
        is_short = (shorter >= FEW_BASES_FROM) & (shorter < FEW_BASES_BELOW)
        return np.where(is_short, 8 * shorter // 10 + 1, (85 * longer + 99) // 100)


class NucleotideByRule2(NucleotideKind):
    """Snapshots that were split by an earlier rule are verified against it."""

    rule, padding = 2, ""


class NucleotideByRule1(NucleotideByRule2):
    rule = 1


RULE = MoleculeKind.rule
_KINDS = (
    *(ProteinKind(), ProteinByRule2(), ProteinByRule1()),
    *(NucleotideKind(), NucleotideByRule2(), NucleotideByRule1()),
)


def molecule_named(name: str, rule: int = RULE) -> MoleculeKind:
    for molecule in _KINDS:
        if (molecule.name, molecule.rule) == (name, rule):
            return molecule
    raise GrimmError(f"this version of GRIMM cannot compare {name} sequences by rule {rule}")
