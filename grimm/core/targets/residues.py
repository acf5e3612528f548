"""A label for each residue as the target.

A target is text with one letter for each residue, such as `??CHHHC`, where `?` marks a residue that
does not count. If a label is longer than one letter, the labels are joined by ";".
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, numpy
from grimm.base.cells import MISSING, is_blank
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.core.targets.kind import LABELS, TextKind

UNKNOWN = "?"
# The columns that hold what came from a FASTA file.
RESIDUE_LABELS, MASK = "Residue labels", "Mask"
MAX_CLASSES = 100
# Records are spread by how many of these parts of their residues each class fills.
_PARTS = 4
# PyTorch's losses skip the label -100.
_NO_LABEL = {*MISSING, "None", "-100"}
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_LISTED = re.compile(r"[,;\s]")
_LIST = re.compile(r"(?:array\(|tensor\()?\[\s*(.*?)\s*\]\)?", re.DOTALL)
_COUNTS = {"1": True, "true": True, "+": True, "0": False, "false": False, "-": False}


class Residues(TextKind):
    name = option = metrics = "residues"
    takes_mask = True
    nouns = "labels"
    when_missing = "no labelled residue"
    when_changed = "relabelled"

    def fits(self, table: Table, column: str) -> bool:
        members = (member.column for member in table.roles.members)
        return column == RESIDUE_LABELS or any(labels_residues(table, column, m) for m in members)

    def usual_columns(self, table: Table) -> list[str]:
        if RESIDUE_LABELS in table.names:
            return [RESIDUE_LABELS]
        fitting = [n for n in table.others if n != table.roles.mask and self.fits(table, n)]
        return fitting if len(fitting) == 1 else []

    def read(self, table: Table, column: str) -> pa.Array:
        if table.roles.several_members:
            raise GrimmError(
                f"{table.place}: '{column}' holds a label for each residue, which needs rows of "
                "one sequence and no other member"
            )
        rows = _rows(table, column)
        if table.roles.sequence:
            letters = pc.replace_substring_regex(table.text(table.roles.sequence), r"[\s*]+", "")
            lengths = numpy(pc.binary_length(letters))
            _refuse_other_lengths(table, column, rows, np.where(list(map(bool, rows)), lengths, 0))
        if table.roles.mask:
            rows = _masked(table, table.roles.mask, rows)
        classes = set().union(*rows) - {UNKNOWN}
        if len(classes) > MAX_CLASSES or any(re.fullmatch(r"-?\d*\.\d+", c) for c in classes):
            raise GrimmError(
                f"{table.place}: '{column}' holds measurements or over {MAX_CLASSES} classes. "
                "--kind residues takes a class for each residue, so put the values into bins"
            )
        cells = residue_cells([row if set(row) - {UNKNOWN} else [] for row in rows])
        table.refuse(
            pc.match_substring_regex(cells, r"^[=@]|^[+-].*[(|!]|[\x00-\x1f\x7f]"),
            lambda _: f"'{column}' holds a control character, or would run as a formula",
        )
        return cells

    def read_predictions(self, table: Table, column: str) -> pa.Array:
        return residue_cells(_rows(table, column))

    def strata(self, target: Column) -> pa.Array:
        strata = []
        for cell in target.to_pylist():
            labels = residue_labels(cell)
            counts = {name: labels.count(name) for name in set(labels) - {UNKNOWN}}
            size = sum(counts.values()) + 1
            strata.append(sorted(f"{name} {_PARTS * n // size}" for name, n in counts.items()))
        return pa.array(strata, LABELS)

    def described(self, labels: int, target: str | None) -> str:
        return "with a label for each residue"


def residue_labels(cell: str) -> Sequence[str]:
    """Of one target."""
    return cell.removesuffix(";").split(";") if ";" in cell else cell


def residue_cells(rows: Sequence[Sequence[str]]) -> pa.Array:
    if all(len(name) == 1 for name in set().union(*rows)):
        return pa.array(map("".join, rows), pa.string())
    return pa.array((";".join(row) + ";" * (len(row) == 1) for row in rows), pa.string())


def _rows(table: Table, column: str) -> list[Sequence[str]]:
    """Each row's labels, from a string of letters or from a list as people print it."""

    @cache
    def label(item: str) -> str:
        item = re.sub(r"^(-?\d+)\.0*$", r"\1", item.strip("'\""))
        return UNKNOWN if item in _NO_LABEL else item

    def labels(cell: str) -> Sequence[str]:
        if cell in MISSING or cell == "[]":
            return ""
        if not _LISTED.search(cell):
            return cell
        inner = match[1] if (match := _LIST.fullmatch(cell)) else cell
        return [label(item) for item in _SEPARATOR.split(inner)]

    return [labels(cell) for cell in table.text(column).to_pylist()]


def _refuse_other_lengths(
    table: Table, column: str, rows: Sequence[Sequence[str]], lengths: np.ndarray
) -> None:
    def cause(row: int) -> str:
        of = f" of {table.cells[table.roles.id_column][row]}" if table.roles.id_column else ""
        return f"'{column}' has {len(rows[row])} entries for the {lengths[row]} residues{of}"

    table.refuse(np.array([len(row) for row in rows]) != lengths, cause, column)


def _masked(table: Table, column: str, rows: list[Sequence[str]]) -> list[Sequence[str]]:
    masks = [mask if row else "" for mask, row in zip(_rows(table, column), rows, strict=True)]
    _refuse_other_lengths(table, column, masks, np.array([len(row) for row in rows]))
    counts = {mark: _COUNTS.get(mark.lower()) for mark in set().union(*masks)}
    odd = {mark for mark, meaning in counts.items() if meaning is None}
    table.refuse(
        np.array([not odd.isdisjoint(mask) for mask in masks]),
        lambda row: f"the mask '{column}' holds {min(odd & {*masks[row]})[:60]!r}, not 0 or 1",
        column,
    )
    return [
        [name if counts[mark] else UNKNOWN for name, mark in zip(row, mask, strict=True)]
        for row, mask in zip(rows, masks, strict=True)
    ]


def labels_residues(table: Table, column: str, sequence: str) -> bool:
    """Whether the cells are strings or lists as long as their sequences."""
    sample = table.only(*{column, sequence}).take(np.arange(min(len(table), 1000)))
    cells, length = sample.text(column), numpy(pc.binary_length(sample.text(sequence)))
    filled = ~is_blank(cells) & (length > 0)
    sizes = pc.utf8_length(cells), pc.count_substring_regex(cells, r"[^\s,;\[\]()]+")
    matches = filled & np.any([numpy(size) == length for size in sizes], axis=0)
    # Words can be as long as peptides of one length by chance.
    lengths = len(set(length[matches]))
    by_chance = lengths < 2 and length.max(initial=0) < 20
    # Many lengths leave no doubt, and the rows that do not fit are then errors.
    share = 0.5 if lengths >= 5 else 0.9
    return bool(matches.sum() > share * filled.sum() and not by_chance)
