"""Coding sequences from FASTA, each compared with the protein that cites it."""

from functools import cache
from itertools import product

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Column,
    Ints,
    Mask,
    concatenated,
    first_true,
    lines,
    numpy,
    positions,
    taken_or_null,
    whole,
)
from grimm.base.errors import GrimmError
from grimm.sources.fasta import read_fasta
from grimm.sources.inputs import Readable, as_input

# ENA's header is "ENA|AAA16571|AAA16571.1 description"; NCBI's has "_cds_AAA16571.1_1".
_HEADER = r"^(?:\S*[|_])?(?P<id>[A-Z]{3}\d{5,7}(?:\.\d+)?)(?:[\s|_]|$)"


def read_coding(given: Readable, proteins: pa.Table) -> pa.Table:
    """`accession`, `coding_id`, `status` and `sequence` for each coding id of each protein.

    The status is "matches", "partial" (it encodes a stretch of the protein), "differs" or
    "missing". A record without a version stands for any version; another version does not.
    """
    source = as_input(given)
    records = coding_records(source, read_fasta(source))
    cited = coding_ids(proteins)
    exact = positions(cited["coding_id"], records["id"])
    unversioned = pc.replace_substring_regex(cited["coding_id"], r"\.\d+$", "")
    record = np.where(exact >= 0, exact, positions(unversioned, records["id"]))
    sequences = taken_or_null(records["sequence"], record).fill_null("")
    residues = proteins["sequence"].cast(TEXT).take(cited["protein"])
    is_whole, is_part = compare(sequences, residues)
    is_missing = numpy(pc.equal(sequences, ""))
    status = np.select([is_missing, is_whole, is_part], [0, 1, 2], 3)
    return pa.table(
        {
            "accession": cited["accession"],
            "coding_id": cited["coding_id"],
            "status": pa.array(["missing", "matches", "partial", "differs"]).take(status),
            "sequence": sequences,
        }
    )


def coding_ids(proteins: pa.Table) -> pa.Table:
    """The distinct pairs of `accession` and `coding_id`, sorted, with the `protein`'s row."""
    lists = pc.split_pattern(whole(proteins["coding_ids"]), ";")
    rows = pc.list_parent_indices(lists)
    ids = pc.utf8_trim_whitespace(lists.flatten()).cast(pa.string())
    pairs = pa.table({"accession": proteins["accession"].take(rows), "coding_id": ids, "row": rows})
    return (
        pairs.filter(pc.not_equal(ids, ""))
        .group_by(["accession", "coding_id"])
        .aggregate([("row", "min")])
        .rename_columns({"row_min": "protein"})
        .sort_by([("accession", "ascending"), ("coding_id", "ascending")])
    )


def coding_records(source: object, fasta: pa.Table) -> pa.Table:
    """The `id` and upper-case DNA `sequence` of FASTA records."""
    (ids,) = whole(pc.extract_regex(pc.ascii_upper(fasta["header"]), _HEADER)).flatten()
    sequences = pc.ascii_upper(fasta["sequence"])

    def refuse(wrong: pa.Array, cause: str) -> None:
        if (row := first_true(wrong)) is not None:
            header = fasta["header"][row].as_py()[:60]
            raise GrimmError(f"{source}, line {fasta['line'][row]}: {header!r} {cause}")

    refuse(ids.is_null(), "does not start with a coding sequence's id, such as AAA16571.1")
    strange = pc.not_equal(pc.ascii_trim(sequences, BASES[1:]), "")
    if pc.any(strange).as_py():
        sequences = pc.replace_substring(sequences, "U", "T")
        refuse(pc.not_equal(pc.ascii_trim(sequences, BASES[1:]), ""), "is not DNA or RNA")
    first = positions(ids, ids)
    if (first != np.arange(len(ids))).any():
        refuse(pc.not_equal(sequences, sequences.take(first)), "repeats an id with other bases")
    return pa.table({"id": ids, "sequence": sequences})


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
