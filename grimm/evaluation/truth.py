"""Tables of true labels or numbers: a truth file, or a test set from elsewhere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Ints,
    Mask,
    codes,
    collected,
    exploded,
    first_rows,
    flags,
    numpy,
    positions,
    sorted_codes,
)
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.imported import train_rows
from grimm.core.members import molecule_of, with_clean_sequences
from grimm.core.table import Table
from grimm.core.targets import KINDS, Kind
from grimm.core.version import Version
from grimm.evaluation.calls import NO_FOLD
from grimm.evaluation.columns import TRUE_COLUMNS, first_named, fold_numbers
from grimm.evaluation.nearest import nearest_among
from grimm.evaluation.resampling import Floats
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.recipe import Selection
from grimm.similarity import Search, single_linkage
from grimm.sources.accessions import accessions_of
from grimm.sources.roles import say_roles, with_clusters, with_target


@dataclass(frozen=True)
class Truth:
    table: Table
    proteins: pa.Table
    """`accession` (sorted), `labels`, and `sequence` and `cluster` where the file has them."""
    values: Floats | None
    unlabelled: pa.Array
    """The accessions without a complete label or a value, which cannot be scored."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.table.roles.kind]

    @cached_property
    def _fold(self) -> Ints:
        """Of each row. The labels may be structural folds, in a column of that name."""
        return fold_numbers(self.table.without(self.table.roles.target))

    @property
    def has_folds(self) -> bool:
        return bool(self._fold[0] != NO_FOLD)

    def members(self, folds: Ints) -> Mask:
        """Each fold's proteins, by the file's fold column."""
        fold = self._fold
        protein = positions(accessions_of(self.table), self.proteins["accession"])
        found = [flags(protein[(fold == n) & (protein >= 0)], len(self.proteins)) for n in folds]
        if empty := [int(n) for n, members in zip(folds, found, strict=True) if not members.any()]:
            raise GrimmError(f"{self.table.place}: has no labelled row in fold {empty[0]}")
        return np.array(found)

    def clusters(self, search: Search) -> tuple[Ints, str]:
        """The units to resample, and their description."""
        proteins = self.proteins
        if "cluster" in proteins.column_names:
            number, _ = codes(proteins["cluster"])
            alone = numpy(pc.equal(proteins["cluster"], ""))
            return np.where(alone, len(number) + np.arange(len(number)), number), "given clusters"
        if "sequence" in proteins.column_names:
            molecule = molecule_of(with_clean_sequences(self.table))
            linkage = single_linkage(
                proteins["sequence"], DEFAULT_IDENTITY, search, molecule=molecule
            )
            return linkage.component, f"clusters linked at identity {DEFAULT_IDENTITY}"
        return np.arange(len(proteins)), "single records, as the truth has no clusters or sequences"


def usual_column(table: Table) -> str | None:
    """The column that holds the truth unless the user names one."""
    column = first_named(table, TRUE_COLUMNS) or table.usual("ec", "labels", "go")
    return column or table.find("term")


def recipe_column(table: Table, recipe: Selection) -> str | None:
    """The one column that the recipe takes its target from, if the table has it."""
    columns = recipe.target_columns
    return table.meant(columns[0]) if len(columns) == 1 else None


def truth_of(
    table: Table, column: str | None = None, kind: str | None = None, *, sequences: bool = False
) -> Truth:
    """A protein may have several rows. With `sequences`, each protein must have one.

    `kind` is as --kind names it. Without it, the cells tell.
    """
    if (column := column or usual_column(table)) is None:
        raise GrimmError(f"{table.place}: no 'EC number' or 'Labels' column with the truth")
    selection = Selection(labels=column, kind=kind)
    table = with_target(table, selection, needed=True, has_ontology=kind == "terms")
    table = with_clusters(table, selection)
    roles, target = table.roles, KINDS[table.roles.kind]
    protein, accessions = sorted_codes(accessions_of(table))
    first = first_rows(protein)

    def refuse_conflict(differs: Mask, what: str) -> None:
        def cause(row: int) -> str:
            if roles.id_column:
                return f"{accessions[protein[row]]} has another {what} on an earlier line"
            return (
                f"this sequence has another {what} on line {table.lines[first[protein[row]]]}, and "
                "no id tells the rows apart. Give the truth and the predictions a column `id`"
            )

        table.refuse(differs, cause)

    cells, values = target.read(table, roles.target[0]), None
    row, labels = exploded(target.labels(cells))
    columns = {"accession": accessions, "labels": collected(protein[row], labels, len(first))}
    known = flags(protein[row], len(first))
    if target.has_values:
        values = numpy(cells)
        refuse_conflict(~np.isclose(values, values[first[protein]], 0, 0, equal_nan=True), "value")
        known = ~np.isnan(values[first])
        values = values[first][known]
    if roles.clusters:
        columns["cluster"] = table.text(roles.clusters).take(first)
    if roles.sequence and (sequences or not roles.clusters):
        residues = with_clean_sequences(table).cells[roles.sequence]
        table.refuse(pc.equal(residues, ""), lambda _: "the sequence is empty")
        refuse_conflict(numpy(pc.not_equal(residues, residues.take(first[protein]))), "sequence")
        columns["sequence"] = residues.take(first)

    if not known.any():
        raise GrimmError(f"{table.place}: every row has {target.when_missing}")
    if left_out := int((~known).sum()):
        missing = target.when_missing
        log.warning("%s: %s ids have %s and are not scored", table.place, left_out, missing)
    say_roles(table)
    return Truth(table, pa.table(columns).filter(known), values, accessions.filter(~known))


def nearest_in(trained: Version, proteins: pa.Table, queries: Mask, search: Search) -> pa.Table:
    """The nearest-train table of `proteins` from outside the version. `queries` has its folds."""
    rows, in_train = train_rows(trained)
    known, asked = (each.select(["accession", "sequence"]) for each in (rows, proteins))
    train = in_train[: len(queries)]
    table, _ = nearest_among(
        pa.concat_tables([known, asked.cast(known.schema)]),
        np.hstack([np.zeros_like(train), queries]),
        np.hstack([train, np.zeros_like(queries)]),
        search,
        molecule=trained.record.molecule,
    )
    return table
