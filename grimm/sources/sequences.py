"""Sequences as people write them, made clean or refused, and the molecule that they spell."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Mask, concatenated, flags, numpy
from grimm.base.cells import BLANKS, Rows
from grimm.base.errors import GrimmError
from grimm.schemas.manifest import Molecule

MAX_RESIDUES = 100_000
_NO_SEQUENCE = BLANKS | {
    *("?", "n.a.", "tbd", "missing", "unknown", "unavailable", "deleted", "obsolete", "removed"),
    *("withdrawn", "merged", "demerged", "pending", "error", "not available", "not found"),
    *("no sequence", "no data"),
}
_LONGEST_NOTE = 60
_PROSE = r"^[A-Za-z][a-z]+( [A-Za-z]+)*[.!]?$"
_WITH_A_REMARK = r"^[A-Z\s]{10,}\s[A-Z]?[a-z]*[eilos][a-z]*( [a-z]+)*\s*$"
_ONLY_IN_PROTEINS = "[EFIJLOPQZ]"
_BASES = "ACGTUN"


def clean_sequences(rows: Rows) -> pa.ChunkedArray:
    """Upper-case letters, or nothing where a cell says that there is no sequence."""
    sequences = rows.table["sequence"]
    if (missing := _notes(sequences)).any():
        sequences = pc.if_else(missing, pa.scalar("", sequences.type), sequences)
    letters = (np.frombuffer(concatenated(chunk), np.uint8) for chunk in sequences.chunks)
    if any(part.size and (part.min() < ord("A") or part.max() > ord("Z")) for part in letters):
        rows.refuse(
            pc.match_substring_regex(sequences, _WITH_A_REMARK),
            lambda row: f"the sequence ends in the word {sequences[row].as_py().split()[-1]!r}",
        )
        unwrapped = pc.replace_substring_regex(sequences, r"[\s\p{Z}]+", "")
        sequences = pc.ascii_upper(pc.utf8_rtrim(unwrapped, "*"))
        rows.refuse(
            pc.match_substring_regex(sequences, "[^A-Z]"),
            lambda row: _stray_letter(sequences[row].as_py()),
        )
    rows.refuse(
        pc.greater(pc.binary_length(sequences), MAX_RESIDUES),
        lambda _: f"the sequence is longer than the limit of {MAX_RESIDUES:,} residues",
    )
    return sequences


def _notes(sequences: Column) -> Mask:
    """The cells that hold words, such as "not available", in place of a sequence."""
    lengths = numpy(pc.binary_length(sequences))
    short = np.flatnonzero(lengths <= _LONGEST_NOTE)
    cells = pc.utf8_trim_whitespace(sequences.filter(lengths <= _LONGEST_NOTE))
    notes = numpy(pc.is_in(pc.ascii_lower(cells), pa.array(sorted(_NO_SEQUENCE), cells.type)))
    prose = numpy(pc.match_substring_regex(cells, _PROSE))
    if prose.any() and numpy(pc.ascii_is_upper(sequences)).mean() > 0.5:
        # Among peptides, lower case stands for D-amino acids, so more evidence is needed.
        among_peptides = np.median(lengths) <= _LONGEST_NOTE
        unlike = numpy(pc.match_substring_regex(cells, "[ bjoz]"))
        notes |= prose & (unlike | ((lengths[short] < 15) & ~among_peptides))
    return flags(short[notes], len(lengths))


def _stray_letter(sequence: str) -> str:
    place, letter = next((i, c) for i, c in enumerate(sequence, 1) if not "A" <= c <= "Z")
    return f"{letter!r} at position {place} of the sequence is not an amino acid or a base"


def stated_molecule(written: str | None) -> Molecule | None:
    """What --molecule says, or None if the letters are to tell."""
    name = (written or "auto").lower()
    if name in ("nucleotide", "dna", "rna"):
        return "nucleotide"
    if name == "protein":
        return "protein"
    if name != "auto":
        raise GrimmError(f"molecule: '{written}' is not one of protein, nucleotide")
    return None


def molecule_of(rows: Rows, stated: Molecule | None = None) -> Molecule:
    """What the clean sequences of `rows` are. A mix of proteins and nucleotides is refused."""
    if stated == "protein":
        return stated
    sequences = rows.table["sequence"]
    protein = numpy(pc.match_substring_regex(sequences, _ONLY_IN_PROTEINS))
    if stated == "nucleotide":
        rows.refuse(pa.array(protein), lambda _: "the sequence has letters that are not bases")
        return stated
    if protein.all():
        return "protein"
    others = np.flatnonzero(~protein)
    unsure = sequences.filter(~protein)
    length = numpy(pc.binary_length(unsure))
    count = {base: numpy(pc.count_substring(unsure, base)) for base in _BASES}
    bases = sum(count.values())
    four = np.array([count["A"], count["C"], count["G"], count["T"] + count["U"]])
    # Poly-alanine and glycine repeats are proteins, so a sure case has all four bases.
    sure = (bases == length) & (length >= 24) & four.all(axis=0)
    likely = bases >= 0.9 * length
    mostly = likely.sum() > len(sequences) / 2 and np.count_nonzero(four.sum(axis=1)) >= 3
    if not (sure.any() or mostly):
        return "protein"
    protein[others[2 * (bases + numpy(pc.count_substring(unsure, "X"))) < length]] = True
    if not protein.any():
        return "nucleotide"
    nucleotide = flags(others[sure if sure.any() else likely], len(sequences))
    if nucleotide.sum() <= protein.sum():
        odd, cause = nucleotide, "DNA or RNA, but others are proteins"
    else:
        odd, cause = protein, "a protein, but others are DNA or RNA"
    raise rows.error(
        int(odd.argmax()),
        f"the sequence is {cause}. Keep one kind, or give --molecule protein if all are proteins",
    )
