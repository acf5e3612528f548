"""What a search must know of a kind of sequence."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grimm.similarity.pairs import Array

NEVER = 2**30  # a score or a count that no pair reaches


class Seeds(NamedTuple):
    """How `seeded` searches the pairs whose shorter sequence has `shortest` to `below` residues."""

    shortest: int
    below: int
    shapes: tuple[str, ...]  # the positions, marked 1, at which two sequences share a class
    spare_shapes: tuple[str, ...]  # for `verify`, which also asks less of the window
    identical: int  # among the 64 positions around a seed
    gapless: int  # the score to reach, or less for a short sequence
    # A longer pair has more seeds. From each of these lengths, a window needs one more position.
    stricter_from: tuple[int, ...] = ()


class Molecule(ABC):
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

    # What `seeded` needs.
    classes: tuple[str, ...]  # of letters that a seed does not tell apart
    seeds: tuple[Seeds, ...]
    word_shapes: tuple[tuple[str, ...], ...]  # in sets; see `words`
    chance: float  # that two residues are identical
    # A word is informative if its letters' rarities reach a sum. Such words are this share of all
    # words, and this share of those that two sequences have in common by chance.
    rarities: tuple[str, ...] = ()  # the letters of rarity 0, 1 and so on; the others come next
    informative_rarity, informative_share, informative_chance = 0, 1.0, 1.0
    gapless_per_residue: float  # the gapless score that is enough for a short sequence
    all_pairs_below: int  # pairs of sequences this short are all scored
    has_sketch: bool  # whether `sketch` was calibrated for it

    @property
    @abstractmethod
    def scores(self) -> Array:
        """The score of each pair of letters."""

    @abstractmethod
    def least_score(self, shorter: Array, longer: Array) -> Array: ...

    @abstractmethod
    def least_identical(self, shorter: Array, longer: Array) -> Array: ...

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
