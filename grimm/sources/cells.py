"""Accessions, sequences and lists as people write them, made clean or refused."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Mask, codes, concatenated, first_true, flags, numpy, whole
from grimm.base.errors import GrimmError
from grimm.sources.columns import LINE

MAX_RESIDUES = 100_000
MAX_NAME_LENGTH = 1000
BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}


@dataclass(frozen=True)
class Rows:
    """A table and the file that it came from, so that a refusal can name its line."""

    path: Path | str
    table: pa.Table

    def error(self, row: int, cause: str) -> GrimmError:
        return GrimmError(f"{self.path}, line {self.table[LINE][row]}: {cause}")

    def refuse(self, bad: Column, cause: Callable[[int], str]) -> None:
        if (row := first_true(bad)) is not None:
            raise self.error(row, cause(row))


def is_blank(cells: Column) -> Mask:
    """Empty, or one of the words that R, pandas and spreadsheets write for that."""
    return numpy(pc.is_in(pc.ascii_lower(cells), pa.array(sorted(BLANKS), cells.type)))


def formula_like(cells: Column) -> Column:
    """What a spreadsheet would run. A signed number is only a number."""
    number = pc.match_substring_regex(cells, r"^[+-][\d.]+$")
    return pc.and_not(pc.match_substring_regex(cells, r"^([=@]|[+-].)"), number)


def unsafe_name(names: Column) -> tuple[int, str] | None:
    """The first id or label that cannot be written out as it is, and why."""
    for bad, cause in (
        (formula_like(names), "would run as a formula in a spreadsheet; rename it"),
        (pc.match_substring_regex(names, r"[\x00-\x1f\x7f]"), "holds a control character"),
        (
            pc.greater(pc.binary_length(names), MAX_NAME_LENGTH),
            f"is longer than the limit of {MAX_NAME_LENGTH} characters",
        ),
    ):
        if (row := first_true(bad)) is not None:
            return row, f"{names[row].as_py()[:60]!r} {cause}"
    return None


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


def parsed_lists(rows: Rows, column: str, parse: Callable[[str], list[str]]) -> pa.Array:
    """A sorted list per cell. `parse` runs once per distinct cell and may raise ValueError."""
    numbers, cells = codes(rows.table[column])
    parsed = []
    for number, cell in enumerate(cells.to_pylist()):
        try:
            parsed.append(sorted(set(parse(cell))))
        except ValueError as cause:
            raise rows.error(int(np.argmax(numbers == number)), str(cause)) from None
    lists = pa.array(parsed, pa.list_(pa.string()))
    if unsafe := unsafe_name(lists.flatten()):
        number = pc.list_parent_indices(lists)[unsafe[0]].as_py()
        raise rows.error(int(np.argmax(numbers == number)), unsafe[1])
    return lists.take(numbers)


def items(cell: str) -> list[str]:
    return [item for part in cell.split(";") if (item := part.strip())]


def ids(cell: str) -> list[str]:
    """Ids, without the words that stand for a missing one."""
    return [item for item in items(cell) if item.lower() not in BLANKS]
