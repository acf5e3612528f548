"""A mutational scan: each row's substitutions, from codes such as A42G or from its sequence."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from grimm.base.arrays import TEXT, Ints
from grimm.base.cells import BLANKS
from grimm.base.errors import GrimmError
from grimm.core.members import with_clean_sequences
from grimm.core.members.names import OTHER_CHANGE, WILD_TYPE
from grimm.core.table import Table
from grimm.sources.roles import read_sequences

_SUBSTITUTION = re.compile(r"([A-Z])(-?\d{1,6})([A-Z*=])")
_INDEL = re.compile(r".*\d.*(DEL|INS|DUP|FS|-).*|(DEL|INS|-).*\d.*")
STOP, INDEL = "a stop codon", "an insertion or deletion"


class Change(NamedTuple):
    position: int
    old: str
    new: str


# A row's changes, or why it is dropped.
Variant = list[Change] | str


def wild_type_of(given: str) -> str:
    """The letters that were given, or those of the file's one sequence."""
    if re.fullmatch(r"[A-Za-z\s]+\*?", given) and not (len(given) < 200 and Path(given).exists()):
        return "".join(given.split()).rstrip("*").upper()
    table = with_clean_sequences(read_sequences(given))
    if len(table) != 1:
        raise GrimmError(f"{given}: holds {len(table):,} sequences, and a wild type is one")
    return str(table.cells[str(table.roles.sequence)][0])


def read_variants(
    table: Table, codes: str | None, sequences: list[str] | None, wild_type: str | None, first: int
) -> list[Variant]:
    """From the column `codes`, checked against the rest; or else from the `sequences`."""
    if codes is None:
        assert sequences is not None and wild_type is not None
        _check_length(table, wild_type, min(map(len, filter(None, sequences)), default=0))
        return [_differences(each, wild_type, first) for each in sequences]
    variants = [_parsed(table, row, cell) for row, cell in enumerate(table.text(codes).to_pylist())]
    changes = [(row, c) for row, v in enumerate(variants) if not isinstance(v, str) for c in v]
    if wild_type:
        _check_length(table, wild_type, len({change.position for _, change in changes}))
        letters = [(row, c.position, c.old, wild_type) for row, c in changes]
        _check(table, letters, first, "the wild type")
    if sequences:
        letters = [(row, c.position, c.new, sequences[row]) for row, c in changes if sequences[row]]
        _check(table, letters, first, "the row's sequence")
        _check_the_rest(table, variants, sequences, wild_type, first)
    seen: dict[int, str] = {}
    for row, change in changes:
        if seen.setdefault(change.position, change.old) != change.old:
            raise table.error(
                row,
                f"position {change.position} is {change.old} here, and {seen[change.position]} in "
                "an earlier row. Split each protein's scan by itself",
            )
    return [v if isinstance(v, str) else [c for c in v if c.old != c.new] for v in variants]


def _check_length(table: Table, wild_type: str, least: int) -> None:
    if len(wild_type) < least:
        raise GrimmError(
            f"{table.place}: the wild type {wild_type[:20]} has {len(wild_type):,} letters, and "
            f"this scan needs {least:,} or more. If that was a file's name, there is no such file"
        )


def _parsed(table: Table, row: int, cell: str) -> Variant:
    if cell.lower() in ("wt", "wildtype", "wild-type", "wild_type", WILD_TYPE, ""):
        return []
    if cell.lower() in BLANKS:
        return "no mutation is named"
    changes = set()
    for code in filter(None, re.split(r"[:,;\s]+", cell.upper())):
        if _INDEL.fullmatch(code):
            return INDEL
        if re.fullmatch(r"[A-Z]-?\d+(\*|X|TER|STOP)", code):
            return STOP
        if not (match := _SUBSTITUTION.fullmatch(code)):
            raise table.error(row, f"{code[:40]!r} is no substitution such as A42G")
        changes.add(Change(int(match[2]), match[1], match[3].replace("=", match[1])))
    if len({change.position for change in changes}) < len(changes):
        raise table.error(row, f"{cell[:60]!r} changes one position twice")
    return sorted(changes)


def _differences(sequence: str, wild_type: str, first: int) -> Variant:
    if len(sequence) != len(wild_type):
        return INDEL if sequence else "no sequence"
    pairs = enumerate(zip(wild_type, sequence, strict=True), first)
    return [Change(position, old, new) for position, (old, new) in pairs if old != new]


def _check(table: Table, letters: list[tuple[int, int, str, str]], first: int, what: str) -> None:
    """Each entry is a row, a position, and the letter that a sequence must have there."""

    def misfit(start: int) -> tuple[int, int, str, str] | None:
        wrong = (e for e in letters if e[1] < start or e[3][e[1] - start :][:1] != e[2])
        return next(wrong, None)

    if (wrong := misfit(first)) is None:
        return
    row, position, letter, sequence = wrong
    starts = (position - place for place, each in enumerate(sequence) if each == letter)
    fitting = [start for start in starts if misfit(start) is None]
    advice = f". All codes fit with --first-position {fitting[0]}" if len(fitting) == 1 else ""
    raise table.error(row, f"{what} has no {letter} at position {position}{advice}")


def _check_the_rest(
    table: Table, variants: list[Variant], sequences: list[str], wild_type: str | None, first: int
) -> None:
    """A change that the codes leave out could be trained on while its position is tested."""
    what = "the wild type" if wild_type else "an earlier row's"
    for row, (variant, sequence) in enumerate(zip(variants, sequences, strict=True)):
        if isinstance(variant, str) or not sequence:
            continue
        undone = _changed(sequence, [Change(c.position, c.new, c.old) for c in variant], first)
        wild_type = wild_type or undone
        if undone != wild_type:
            pairs = enumerate(zip_longest(undone, wild_type), first)
            position = next(place for place, (own, wild) in pairs if own != wild)
            raise table.error(
                row, f"the sequence differs from {what} at position {position}, with no code for it"
            )


def as_cells(variants: list[Variant], written: list[str]) -> tuple[pa.Array, Ints]:
    """Each row's codes and its number of mutations. A dropped row keeps its `written` ones."""
    cells = [
        _substitutions_in(cell)
        if isinstance(variant, str)
        else ":".join(f"{c.old}{c.position}{c.new}" for c in variant) or WILD_TYPE
        for variant, cell in zip(variants, written, strict=True)
    ]
    sizes = [0 if isinstance(variant, str) else len(variant) for variant in variants]
    return pa.array(cells, TEXT), np.array(sizes)


def _substitutions_in(cell: str) -> str:
    codes = re.findall(r"\b[A-Z]-?\d{1,6}[A-WYZ]\b", cell.upper())
    return ":".join([*codes, OTHER_CHANGE]) if codes else ""


def mutated(variants: list[Variant], wild_type: str, first: int) -> pa.Array:
    changes = ([] if isinstance(variant, str) else variant for variant in variants)
    return pa.array([_changed(wild_type, each, first) for each in changes], TEXT)


def _changed(sequence: str, changes: list[Change], first: int) -> str:
    letters = list(sequence)
    for change in changes:
        letters[change.position - first] = change.new
    return "".join(letters)
