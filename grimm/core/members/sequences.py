"""Sequences as people write them, made clean or refused, and the molecule that they spell."""

import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Mask, concatenated, flags, numpy
from grimm.base.cells import BLANKS, is_text, text_cells
from grimm.base.column_names import AS_GIVEN
from grimm.core.members.kind import MemberKind
from grimm.core.table import Table
from grimm.schemas.recipe import Recipe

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
_THREE_LETTERS = "Ala|Arg|Asn|Asp|Cys|Gln|Glu|Gly|His|Ile|Leu|Lys|Met|Phe|Pro|Ser|Thr|Trp|Tyr|Val"
_SEVERAL = re.compile(r"[A-Z]{5}['\"]?[,;:/|+]['\"]?[A-Z]{5}")


class SequenceKind(MemberKind):
    is_aligned = True

    def cleaned(self, table: Table, column: str) -> Table:
        return _with_clean_sequences(table, column)

    def told(self, table: Table, column: str) -> str:
        return _molecule_of(table, column)

    def threshold(self, recipe: Recipe) -> float | None:
        return recipe.identity

    def linked_when(self, recipe: Recipe) -> str:
        if recipe.identity is None:
            return super().linked_when(recipe)
        return f"{self.nouns} are linked above identity {recipe.identity:g}"


class Proteins(SequenceKind):
    name, nouns = "protein", "proteins"


class Nucleotides(SequenceKind):
    name, nouns, topic = "nucleotide", "nucleotide sequences", "genomics"


def _with_clean_sequences(table: Table, column: str) -> Table:
    """Upper-case letters, or nothing where a cell says that there is no sequence.

    Case can mark masks or D-amino acids, so a column that has both cases is kept beside them.
    """
    sequences = text_cells(table.cells[column])
    if (missing := _notes(sequences)).any():
        sequences = pc.if_else(missing, pa.scalar("", sequences.type), sequences)
    letters = (np.frombuffer(concatenated(chunk), np.uint8) for chunk in sequences.chunks)
    if any(part.size and (part.min() < ord("A") or part.max() > ord("Z")) for part in letters):
        _refuse_other_layouts(table, sequences)
        table.refuse(
            pc.match_substring_regex(sequences, _WITH_A_REMARK),
            lambda row: f"the sequence ends in the word {sequences[row].as_py().split()[-1]!r}",
        )
        unwrapped = pc.replace_substring_regex(sequences, r"[\s\p{Z}]+", "")
        given = pc.utf8_rtrim(unwrapped, "*")
        sequences = pc.ascii_upper(given)
        one_case = given.equals(sequences) or given.equals(pc.ascii_lower(given))
        if not one_case and column + AS_GIVEN not in table.names:
            table = table.with_cells(column + AS_GIVEN, given)
        table.refuse(
            pc.match_substring_regex(sequences, "[^A-Z]"),
            lambda row: _stray_letter(sequences[row].as_py()),
        )
    table.refuse(
        pc.greater(pc.binary_length(sequences), MAX_RESIDUES),
        lambda _: f"the sequence is longer than the limit of {MAX_RESIDUES:,} residues",
    )
    return table.with_cells(column, sequences)


def _refuse_other_layouts(table: Table, sequences: pa.ChunkedArray) -> None:
    """Text that is made for a model's tokenizer would pass for a much longer sequence."""
    sample = [cell.strip() for cell in sequences[:200].to_pylist()]
    for layout, holds in _LAYOUTS.items():
        found = np.array([bool(holds(cell)) for cell in sample])
        if 2 * found.sum() > sum(map(bool, sample)):
            raise table.error(
                int(found.argmax()),
                f"the sequence is written as {layout}. Give it with one letter for each residue",
            )


def _are_kmers(cell: str) -> bool:
    words = cell.split()
    return len(words) > 3 and all(len(a) > 1 and a[1:] == b[:-1] for a, b in pairwise(words))


_LAYOUTS: dict[str, Callable[[str], object]] = {
    "overlapping k-mers": _are_kmers,
    "three-letter codes": re.compile(f"(?i)(({_THREE_LETTERS})[- ]?){{4,}}").fullmatch,
    "pairs of a residue and a structure letter (SaProt's tokens)": re.compile(
        "([A-Z#][a-z#] ?){15,}"
    ).fullmatch,
}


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
    if _SEVERAL.search(sequence):
        return (
            "the cell holds several sequences, such as the chains of a complex. Give each a "
            "column, and name each with --sequence"
        )
    place, letter = next((i, c) for i, c in enumerate(sequence, 1) if not "A" <= c <= "Z")
    like_id = len(sequence) <= 30 and letter.isdigit()
    advice = ". If the column holds ids, give their sequences with --lookup FILE" if like_id else ""
    return f"{letter!r} at position {place} of the sequence is not an amino acid or a base{advice}"


def _molecule_of(table: Table, column: str) -> str:
    """What the clean sequences of `table` are. A mix of proteins and nucleotides is refused."""
    stated = table.roles.molecule
    if stated == "protein":
        return stated
    sequences = table.cells[column]
    protein = numpy(pc.match_substring_regex(sequences, _ONLY_IN_PROTEINS))
    if stated == "nucleotide":
        table.refuse(pa.array(protein), lambda _: "the sequence has letters that are not bases")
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
    raise table.error(
        int(odd.argmax()),
        f"the sequence is {cause}. Keep one kind, or give --molecule protein if all are proteins",
    )


def holds_sequences(table: Table, column: str) -> bool:
    """Whether another column looks like sequences, by the distinct cells of its first rows."""
    cells = table.cells[column][:1000]
    if not is_text(cells):
        return False
    filled = [c for c in pc.unique(cells.drop_null()).to_pylist() if c.lower() not in BLANKS]
    # Short ones must be many, since a few words can be spelt in amino acids too.
    pattern = "[ACDEFGHIKLMNPQRSTVWXY]{7,}" if len(filled) >= 5 else "[A-Z]{20,}"
    like = re.compile(rf"({pattern}|[A-Z.-]{{30,}}|[ACGTUNacgtun]{{12,}}|[a-z]{{30,}})\*?")
    return sum(bool(like.fullmatch(cell.strip())) for cell in filled) > 0.8 * len(filled)
