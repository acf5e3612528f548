"""The seeds and words by which `seeded` proposes pairs, for each kind of sequence.

To tune them, run benchmarks/constants.py with --generated. A change can change results, so raise
`store.INDEX_METHOD` and the version of `seeded` with it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

NEVER = 2**30  # a length, a score or a count that no pair reaches
CLOSE = 0.5  # the identity from which fewer and heavier seeds find the links
QUICK_MORE = 9  # identical positions in a window, with which a pair is likely to be linked


class Seeds(NamedTuple):
    """The seeds of the pairs whose shorter sequence has `shortest` to `below` residues."""

    shortest: int
    below: int
    shapes: tuple[str, ...]  # the positions, marked 1, at which two sequences share a class
    spare_shapes: tuple[str, ...]  # for `verify`
    identical: int  # among the 64 positions around a seed
    gapless: int  # the score to reach, or less for a short sequence
    # A longer pair has more seeds. From each of these lengths, a window needs one more position.
    stricter_from: tuple[int, ...] = ()


class Words(NamedTuple):
    """The words that count for such pairs."""

    shortest: int
    below: int
    # The shapes of a set share their words. Each has the sum that its letters' rarities must reach.
    sets: tuple[dict[str, int], ...]
    # A pair needs this many in common, more for each residue, and a multiple of what chance gives.
    fewest: float
    per_residue: float
    times_chance: float


@dataclass(frozen=True)
class Patterns:
    seeds: tuple[Seeds, ...]
    words: tuple[Words, ...]
    all_pairs_below: int  # pairs of sequences this short are all scored instead
    word_share: float = 1  # of the words that a pair would otherwise need
    reach: int = NEVER  # how many earlier occurrences of a seed each one meets

    def thorough(self) -> Self:
        """The second opinion of `verify`, which has more shapes and asks less of a pair."""
        seeds = tuple(
            each._replace(shapes=each.shapes + each.spare_shapes, identical=each.identical - 1)
            for each in self.seeds
        )
        return replace(self, seeds=seeds, word_share=0.8)

    def for_filtering(self) -> Self:
        """More sensitive patterns. In a split, a pair's relatives make up for most misses, but a
        filter has only the pair. Lighter seeds for short pairs would cost too much."""
        longer = tuple(
            each._replace(
                below=each.below * 6 // 5,
                gapless=each.gapless * 7 // 8,
                stricter_from=each.stricter_from[1::2],
            )
            for each in self.seeds[-2:]
        )
        return replace(self, seeds=self.seeds[:-2] + longer, word_share=0.7)

    def quick_look(self) -> Self:
        """A few likely links for each sequence. They join most of each family, whose inner pairs
        a full search then skips, and they spare most rows of a filtered corpus that search."""
        last = self.seeds[-1]
        seeds = last._replace(shapes=last.shapes[:1], identical=last.identical + QUICK_MORE)
        return replace(self, seeds=(seeds,), words=(), reach=1)

    def in_two_steps(self) -> tuple[Self, Self]:
        """The first shapes, which find most links, and all the rest."""
        first = tuple(each._replace(shapes=each.shapes[:1]) for each in self.seeds)
        rest = tuple(each._replace(shapes=each.shapes[1:]) for each in self.seeds)
        return replace(self, seeds=first, words=()), replace(self, seeds=rest)

    def one_by_one(self) -> list[Self]:
        """Each count of words and each shape alone."""
        shapes = [each._replace(shapes=(shape,)) for each in self.seeds for shape in each.shapes]
        return [replace(self, seeds=(), words=(each,)) for each in self.words] + [
            replace(self, seeds=(each,), words=()) for each in shapes
        ]


def _fours(rarity: int) -> tuple[dict[str, int], ...]:
    """Above an identity of 0.7, changes cannot be placed so as to avoid both."""
    return {"1111": rarity}, {"11011": rarity}


def _fives(rarity: int, across_two: int) -> dict[str, int]:
    """They reach across gaps that are only three residues apart. An alignment survives such gaps
    of two residues only if it has many rare letters."""
    return {"11111": rarity, "110111": rarity, "111011": rarity, "1110011": across_two}


MEDIUM = ("1100101001", "111011", "1101011", "11100101", "101010101", "1010001101")
HEAVY = (
    *("11001010011", "1110111", "111010011", "110100100011", "10101010101", "11011011"),
    *("11101000101", "101100010011", "1101000011001", "11001010000101", "1111000101", "1100110011"),
)
SPARE_HEAVY = ("1111111", "11010110001", "1001101000111")
# A short pair has few positions to share a seed at, so its seeds are lighter. Each first shape fits
# between changes at every third, fourth or fifth position. From 200 to 250 residues, the heavy
# shapes alone would miss distant pairs with many gaps.
PROTEIN_PATTERNS = Patterns(
    (
        Seeds(8, 50, ("1111", "11011"), ("101011",), 5, 45),
        Seeds(50, 120, ("1100101", "1111", "11011", "1010101"), ("1001011",), 11, 48),
        Seeds(120, 250, MEDIUM, ("110100011", "1011000101"), 11, 47),
        Seeds(200, NEVER, HEAVY, SPARE_HEAVY, 11, 55, (250, 300, 350, 400)),
    ),
    (
        Words(1, 30, (*_fours(0), _fives(3, 5)), 3, 0.04, 1.25),
        Words(30, 200, (*_fours(3), _fives(2, 5)), 3, 0.02, 3),
        Words(200, NEVER, (*_fours(6), _fives(3, 5)), 3, 0.006, 3.3),
    ),
    all_pairs_below=100,
)

# A seed with one more position is shared by chance a tenth as often. The windows ask for 14
# positions at 50 residues and 26 at 400, which 999 of 1,000 real links just above CLOSE have. The
# last shape fits between changes at every third position.
HEAVIEST = ("11100100110001", "11011011001")
STRICTER_FROM = (*range(22, 50, 4), 60, 70, 80, 100, 120, 150, 175, 200, 250, 300, 350, 400)
CLOSE_PROTEIN_PATTERNS = Patterns(
    (
        Seeds(8, 40, ("1111", "11011"), (), 7, 50, STRICTER_FROM),
        Seeds(20, 100, ("111011", "1100101001"), (), 7, 50, STRICTER_FROM),
        Seeds(40, 200, ("11001010011",), (), 7, 50, STRICTER_FROM),
        Seeds(8, NEVER, HEAVIEST, (), 7, 50, STRICTER_FROM),
    ),
    (
        Words(1, 30, (*_fours(0), _fives(3, 5)), 3, 0.04, 1.25),
        Words(30, 200, (*_fours(3), _fives(2, 5)), 3.5, 0.02, 4),
        Words(200, 300, (*_fours(7), _fives(3, 5)), 2.5, 0.015, 4),
        Words(300, 500, (*_fours(7), _fives(4, 6)), 2, 0.018, 4),
        Words(500, NEVER, ({"11011": 7}, _fives(4, 6)), 2, 0.008, 6),
    ),
    all_pairs_below=80,
)

# Coding sequences change most at every third position.
MEDIUM_FOR_BASES = ("11111111", "11011011011", "111010010111", "1110111011")
HEAVY_FOR_BASES = ("1111111111", "11011011011011", "111010010100111", "111101101111")
# They reach across insertions that are only four to nine bases apart.
TENS = dict.fromkeys(("1111111111", "11110111111", "11111011111", "11111101111", "111011110111"), 0)
NUCLEOTIDE_PATTERNS = Patterns(
    (
        Seeds(8, 60, ("1111111", "110110111"), ("111010111",), 12, 20),
        Seeds(60, 200, MEDIUM_FOR_BASES, ("11011100111",), 25, 25),
        Seeds(200, NEVER, HEAVY_FOR_BASES, ("1110110110111",), 30, 26),
    ),
    (Words(1, NEVER, ({"11111111": 0}, TENS), 3, 0.04, 1.5),),
    all_pairs_below=60,
)
