"""Tables of true labels or numbers: a truth file, or a test set from elsewhere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.analysis.nearest import nearest_among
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
from grimm.base.cells import Rows
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.evaluation.calls import NO_FOLD
from grimm.evaluation.columns import TRUE_COLUMNS, fold_numbers
from grimm.evaluation.resampling import Floats
from grimm.model.imported import train_rows
from grimm.model.targets import KINDS, Kind
from grimm.model.version import Version
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.columns import CLUSTER_COLUMNS, find_column
from grimm.schemas.selection import Selection
from grimm.similarity import Search, single_linkage
from grimm.sources.accessions import clean_accessions
from grimm.sources.labels import holds_ec_numbers, holds_measurements
from grimm.sources.sequences import clean_sequences, molecule_of


@dataclass(frozen=True)
class Truth:
    rows: Rows
    column: str
    kind: Kind
    proteins: pa.Table
    """`accession` (sorted), `labels`, and `sequence` and `cluster` where the file has them."""
    values: Floats | None
    unlabelled: pa.Array
    """The accessions without a complete label or a value, which cannot be scored."""

    @cached_property
    def _fold(self) -> Ints:
        """Of each row. The labels may be structural folds, in a column of that name."""
        return fold_numbers(Rows(self.rows.path, self.rows.table.drop_columns(self.column)))

    @property
    def has_folds(self) -> bool:
        return bool(self._fold[0] != NO_FOLD)

    def members(self, folds: Ints) -> Mask:
        """Each fold's proteins, by the file's fold column."""
        fold = self._fold
        protein = positions(clean_accessions(self.rows), self.proteins["accession"])
        found = [flags(protein[(fold == n) & (protein >= 0)], len(self.proteins)) for n in folds]
        if empty := [int(n) for n, members in zip(folds, found, strict=True) if not members.any()]:
            raise GrimmError(f"{self.rows.path}: has no labelled row in fold {empty[0]}")
        return np.array(found)

    def clusters(self, search: Search) -> tuple[Ints, str]:
        """The units to resample, and their description."""
        proteins = self.proteins
        if "cluster" in proteins.column_names:
            number, _ = codes(proteins["cluster"])
            alone = numpy(pc.equal(proteins["cluster"], ""))
            return np.where(alone, len(number) + np.arange(len(number)), number), "given clusters"
        if "sequence" in proteins.column_names:
            molecule = molecule_of(self.rows.with_cells("sequence", clean_sequences(self.rows)))
            linkage = single_linkage(
                proteins["sequence"], DEFAULT_IDENTITY, search, molecule=molecule
            )
            return linkage.component, f"clusters linked at identity {DEFAULT_IDENTITY}"
        return np.arange(len(proteins)), "single records, as the truth has no clusters or sequences"


def usual_column(rows: Rows) -> str | None:
    """The column that holds the truth unless the user names one."""
    usual = (*TRUE_COLUMNS, "ec", "labels", "go", "term")
    return next((name for name in usual if name in rows.table.column_names), None)


def recipe_column(rows: Rows, recipe: Selection) -> str | None:
    """The one column that the recipe takes its target from, if the rows have it."""
    columns = recipe.target_columns
    return find_column(columns[0], rows.table.column_names) if len(columns) == 1 else None


def truth_of(
    rows: Rows, column: str | None = None, kind: Kind | None = None, *, sequences: bool = False
) -> Truth:
    """A protein may have several rows. With `sequences`, each protein must have one.

    Without `kind`, the cells tell EC numbers from other classes.
    """
    table, names = rows.table, rows.table.column_names
    chosen = find_column(column, names) if column else usual_column(rows)
    if chosen is None:
        wanted = f"'{column}'" if column else "'EC number' or 'Labels'"
        raise GrimmError(f"{rows.path}: no {wanted} column with the truth")
    if kind is None and holds_measurements(rows, chosen):
        raise GrimmError(
            f"{rows.path}: '{rows.written(chosen)}' holds measurements; name it with --target"
        )
    kind = kind or KINDS["ec" if holds_ec_numbers(table, chosen) else "other"]
    protein, accessions = sorted_codes(clean_accessions(rows))
    first = first_rows(protein)

    def refuse_conflict(differs: Mask, what: str) -> None:
        rows.refuse(
            pa.array(differs),
            lambda row: f"{accessions[protein[row]]} has another {what} on an earlier line",
        )

    row, labels = exploded(kind.labels(rows, chosen))
    columns = {"accession": accessions, "labels": collected(protein[row], labels, len(first))}
    known = flags(protein[row], len(first))
    if (values := kind.values(rows, chosen)) is not None:
        refuse_conflict(~np.isclose(values, values[first[protein]], 0, 0, equal_nan=True), "value")
        known = ~np.isnan(values[first])
        values = values[first][known]
    cluster = next((name for name in CLUSTER_COLUMNS if name in names), None)
    if cluster:
        columns["cluster"] = table[cluster].take(first)
    if "sequence" in names and (sequences or not cluster):
        residues = clean_sequences(rows)
        rows.refuse(pc.equal(residues, ""), lambda _: "the sequence is empty")
        refuse_conflict(numpy(pc.not_equal(residues, residues.take(first[protein]))), "sequence")
        columns["sequence"] = residues.take(first)
    if not known.any():
        raise GrimmError(f"{rows.path}: every row has {kind.when_missing}")
    if left_out := int((~known).sum()):
        log.warning("%s: %s ids have %s and are not scored", rows.path, left_out, kind.when_missing)
    proteins = pa.table(columns).filter(known)
    return Truth(rows, chosen, kind, proteins, values, accessions.filter(~known))


def nearest_in(trained: Version, proteins: pa.Table, queries: Mask, search: Search) -> pa.Table:
    """The nearest-train table of `proteins` from outside the version. `queries` has its folds."""
    rows, in_train = train_rows(trained)
    known, asked = (table.select(["accession", "sequence"]) for table in (rows, proteins))
    train = in_train[: len(queries)]
    table, _ = nearest_among(
        pa.concat_tables([known, asked.cast(known.schema)]),
        np.hstack([np.zeros_like(train), queries]),
        np.hstack([train, np.zeros_like(queries)]),
        search,
        molecule=trained.record.molecule,
    )
    return table
