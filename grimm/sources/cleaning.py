"""Accessions and sequences as people write them, made clean or refused."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, concatenated, flags, numpy, whole
from grimm.base.cells import BLANKS, Rows, is_blank, unsafe_name

MAX_RESIDUES = 100_000


def bare_accessions(ids: Column) -> pa.Array:
    """P12345 for sp|P12345|NAME. Other ids stay whole, pipes and all."""
    bare = pc.replace_substring_regex(ids, r"^>?(?:sp|tr)\|([^|\s]+)(?:\|.*)?$", r"\1")
    return whole(bare).cast(pa.string())


def clean_accessions(rows: Rows, column: str = "accession") -> pa.Array:
    accessions = bare_accessions(rows.table[column])
    rows.refuse(pc.equal(accessions, ""), lambda _: "the accession is empty")
    if unsafe := unsafe_name(accessions):
        raise rows.error(unsafe[0], f"the accession {unsafe[1]}")
    return accessions


def clean_sequences(rows: Rows) -> pa.ChunkedArray:
    sequences = rows.table["sequence"]
    short = numpy(pc.binary_length(sequences)) <= max(map(len, BLANKS))
    if (
        missing := flags(np.flatnonzero(short)[is_blank(sequences.filter(short))], len(short))
    ).any():
        sequences = pc.if_else(missing, pa.scalar("", sequences.type), sequences)
    letters = (np.frombuffer(concatenated(chunk), np.uint8) for chunk in sequences.chunks)
    if any(part.size and (part.min() < ord("A") or part.max() > ord("Z")) for part in letters):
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
    dna = pc.match_substring_regex(sequences, "^[ACGTUN]{24,}$")
    if pc.any(dna).as_py():
        # All four bases must occur: poly-alanine and glycine repeats are proteins.
        for base in ("A", "C", "G", "[TU]"):
            dna = pc.and_(dna, pc.match_substring_regex(sequences, base))
        rows.refuse(dna, lambda _: "the sequence is DNA or RNA; translate it to amino acids")
    return sequences


def _stray_letter(sequence: str) -> str:
    place, letter = next((i, c) for i, c in enumerate(sequence, 1) if not "A" <= c <= "Z")
    return f"{letter!r} at position {place} of the sequence is not an amino acid"
