"""Whether a coding sequence encodes its protein, under any one of NCBI's genetic codes.

FASTA tells neither the code nor the reading frame, so every frame and every place in the protein
starts as a candidate with all codes possible, and each codon rules some out.
"""

from functools import cache
from itertools import product

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, Mask, concatenated, lines, numpy

# A letter's place is the set of bases that it stands for: A 1, C 2, G 4, T 8.
BASES = "-ACMGRSVTWYHKDBN"
# Fewer codons than this would be found in some protein by chance.
MIN_PARTIAL_CODONS = 6

_STANDARD = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLF"
# How each translation table differs from the standard one.
GENETIC_CODES = {
    1: "",
    2: "AGA* AGG* ATAM TGAW",
    3: "ATAM CTAT CTCT CTGT CTTT TGAW",
    4: "TGAW",
    5: "AGAS AGGS ATAM TGAW",
    6: "TAAQ TAGQ",
    9: "AAAN AGAS AGGS TGAW",
    10: "TGAC",
    12: "CTGS",
    13: "AGAG AGGG ATAM TGAW",
    14: "AAAN AGAS AGGS TAAY TGAW",
    15: "TAGQ",
    16: "TAGL",
    21: "AAAN AGAS AGGS ATAM TGAW",
    22: "TAGL TCA*",
    23: "TTA*",
    24: "AGAS AGGK TGAW",
    25: "TGAG",
    26: "CTGA",
    29: "TAAY TAGY",
    30: "TAAE TAGE",
    32: "TAGW",
    33: "AGAS AGGK TAAY TGAW",
}
_STARTS = ("ATG", "GTG", "TTG", "CTG", "ATT", "ATC", "ATA", "TTA", "ACG")
_RECODED = {"TGA": "U", "TAG": "O"}
_AMBIGUOUS = {"D": "B", "N": "B", "E": "Z", "Q": "Z", "I": "J", "L": "J"}
_ALL_CODES = (1 << len(GENETIC_CODES)) - 1
# Residues are numbered by their letter's low five bits, which leaves room for these two.
_STOP, _FIRST_M = "[", "]"
_BASES_PER_BATCH = 2_000_000


def compare(coding: Column, proteins: Column) -> tuple[Mask, Mask]:
    """Per row: whether the coding sequence encodes the whole protein, and whether any stretch."""
    sizes = np.cumsum(_lengths(coding) + 3 * _lengths(proteins))
    cuts = np.flatnonzero(np.diff(sizes // _BASES_PER_BATCH, prepend=-1, append=-1))
    is_whole, is_part = np.zeros(len(coding), bool), np.zeros(len(coding), bool)
    for batch in map(slice, cuts[:-1], cuts[1:]):
        is_whole[batch], is_part[batch] = _compare_batch(coding[batch], proteins[batch])
    return is_whole, is_part


def _compare_batch(coding: Column, proteins: Column) -> tuple[Mask, Mask]:
    sizes, lengths = _lengths(coding), _lengths(proteins)
    # The N completes a last codon of two bases, which can be enough to tell the residue.
    letters = np.frombuffer(concatenated(lines(coding, end="NNN")), np.uint8)
    bases = _base_numbers().take(letters)
    codons = bases[:-2] << 13 | bases[1:-1] << 9 | bases[2:] << 5
    marked = pc.replace_substring_regex(proteins, "^M", _FIRST_M)
    residues = np.frombuffer(concatenated(lines(marked, end=_STOP)), np.uint8) & 31
    first_base = np.cumsum(sizes + 3) - sizes - 3
    first_residue = np.cumsum(lengths + 1) - lengths - 1

    def encoding(rows: Ints, frames: Ints, places: Ints, counts: Ints) -> Mask:
        starts = first_base[rows] + frames, first_residue[rows] + places
        found = np.zeros(len(sizes), bool)
        found[rows[_survivors(codons, residues, *starts, counts)]] = True
        return found

    rows, frames = np.divmod(np.arange(3 * len(sizes)), 3)
    complete, spare = np.divmod(sizes[rows] - frames, 3)
    counts = complete + ((spare == 2) & (complete == lengths[rows] - 1))
    fits = (counts > 0) & np.isin(counts - lengths[rows], (0, 1))  # without or with the stop
    is_whole = encoding(rows[fits], frames[fits], np.zeros(fits.sum(), int), counts[fits])

    is_open = ~is_whole[rows] & (complete >= MIN_PARTIAL_CODONS)
    choices = np.where(is_open, np.maximum(lengths[rows] + 2 - complete, 0), 0)
    each = np.repeat(np.arange(len(rows)), choices)
    places = np.arange(len(each)) - (np.cumsum(choices) - choices)[each]
    return is_whole, is_whole | encoding(rows[each], frames[each], places, complete[each])


def _survivors(codons: Ints, residues: Ints, base: Ints, residue: Ints, counts: Ints) -> Mask:
    """Which candidates agree, under one code, for `counts` codons from `base` and `residue`."""
    agrees = np.zeros(len(counts), bool)
    alive = np.arange(len(counts))
    codes = np.full(len(counts), _ALL_CODES, np.uint32)
    done = 0
    while len(alive):
        # Most candidates fail at once, so the window starts narrow.
        width = max(1, min(done, 128, _BASES_PER_BATCH // len(alive)))
        steps = np.minimum(np.arange(done, done + width)[:, None], counts[alive] - 1)
        pairs = codons.take(base[alive] + 3 * steps) | residues.take(residue[alive] + steps)
        codes &= np.bitwise_and.reduce(_codes_by_pair().take(pairs))
        done += width
        is_possible, is_finished = codes != 0, counts[alive] <= done
        agrees[alive[is_possible & is_finished]] = True
        alive, codes = alive[is_possible & ~is_finished], codes[is_possible & ~is_finished]
    return agrees


def _lengths(texts: Column) -> Ints:
    return numpy(pc.binary_length(texts).cast(pa.int64()))


@cache
def _base_numbers() -> npt.NDArray[np.uint32]:
    numbers = np.zeros(256, np.uint32)
    numbers[list(BASES.encode())] = range(16)
    return numbers


@cache
def _codes_by_pair() -> npt.NDArray[np.uint32]:
    """By three bases and a residue: a bit for each code under which the one gives the other."""
    exact = np.zeros((64, 32), np.uint32)
    triplets = ["".join(bases) for bases in product("ACGT", repeat=3)]
    for bit, changes in enumerate(GENETIC_CODES.values()):
        changed = {change[:3]: change[3] for change in changes.split()}
        for row, triplet in enumerate(triplets):
            letter = changed.get(triplet, _STANDARD[row]).replace("*", _STOP)
            letters = "X" + letter + _RECODED.get(triplet, "") + _AMBIGUOUS.get(letter, "")
            letters += _FIRST_M if triplet in _STARTS else ""
            exact[row, [ord(each) & 31 for each in letters]] |= 1 << bit
    # An ambiguous codon gives a residue only if each codon that it stands for does.
    table = exact.reshape(4, 4, 4, 32)
    for axis in range(3):
        sets = ([base for base in range(4) if number >> base & 1] for number in range(16))
        reduced = [np.bitwise_and.reduce(table.take(s or range(4), axis), axis) for s in sets]
        table = np.stack(reduced, axis)
    return table.ravel()
