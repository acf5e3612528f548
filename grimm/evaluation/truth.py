"""Files of true labels: a truth file, or a test set from elsewhere."""

import re
from dataclasses import dataclass
from pathlib import Path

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
    flags,
    numpy,
    positions,
    sorted_codes,
)
from grimm.base.cells import Rows
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.model.version import TRAIN, Version
from grimm.schemas.columns import CLUSTER_COLUMNS, folded
from grimm.schemas.recipe import DEFAULT_IDENTITY, MAX_FOLDS
from grimm.similarity import Search, single_linkage
from grimm.sources.cleaning import clean_accessions, clean_sequences
from grimm.sources.labels import holds_ec_numbers, read_labels
from grimm.sources.table import read_table

TRUE_COLUMNS = [
    folded(f"{kind} {noun}")
    for kind in ("true", "actual", "gold", "ground truth")
    for noun in ("EC number", "EC numbers", "EC", "ECs", "labels", "label", "")
] + ["truth", "ytrue", "ectrue", "labeltrue"]
NO_FOLD = 0
FOLD_COLUMNS = ("fold", "folds", "foldid", "foldnumber", "cvfold", "split")
_FOLD = re.compile(r"(?:(?:fold|split)[ _-]?)?(\d{1,9})(?:\.0+)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Truth:
    path: Path
    column: str
    proteins: pa.Table
    """`accession` (sorted), `labels`, and `sequence` and `cluster` where the file has them."""
    ec: bool
    unlabelled: pa.Array
    """The accessions without a complete label, which cannot be scored."""
    rows: Rows

    def members(self, folds: Ints) -> Mask | None:
        """Each fold's proteins, if the file has a fold column."""
        fold = fold_numbers(self.rows)
        if fold[0] == NO_FOLD:
            return None
        protein = positions(clean_accessions(self.rows), self.proteins["accession"])
        found = [flags(protein[(fold == n) & (protein >= 0)], len(self.proteins)) for n in folds]
        if empty := [int(n) for n, members in zip(folds, found, strict=True) if not members.any()]:
            raise GrimmError(f"{self.path}: has no labelled protein in fold {empty[0]}")
        return np.array(found)

    def clusters(self, search: Search) -> tuple[Ints, str]:
        """The units to resample, and their description."""
        proteins = self.proteins
        if "cluster" in proteins.column_names:
            number, _ = codes(proteins["cluster"])
            alone = numpy(pc.equal(proteins["cluster"], ""))
            return np.where(alone, len(number) + np.arange(len(number)), number), "given clusters"
        if "sequence" in proteins.column_names:
            linkage = single_linkage(proteins["sequence"], DEFAULT_IDENTITY, search)
            return linkage.component, f"clusters linked at identity {DEFAULT_IDENTITY}"
        return np.arange(len(proteins)), "single proteins, for want of clusters and sequences"


def fold_numbers(rows: Rows) -> Ints:
    column = next((name for name in FOLD_COLUMNS if name in rows.table.column_names), None)
    if column is None:
        return np.full(len(rows.table), NO_FOLD)
    number, cells = codes(rows.table[column])
    matches = [_FOLD.fullmatch(cell) for cell in cells.to_pylist()]
    if column == "split" and not any(matches):  # it names partitions
        return np.full(len(rows.table), NO_FOLD)
    folds = np.array([int(match[1]) if match else 0 for match in matches])[number]
    rows.refuse(
        pa.array((folds < 1) | (folds > MAX_FOLDS)),
        lambda row: (
            f"the fold {cells[number[row]].as_py()[:60]!r} is not a number from 1 to {MAX_FOLDS}; "
            "folds count from 1, like split_1"
        ),
    )
    return folds


def read_truth(path: Path, *, sequences: bool = False) -> Truth:
    return truth_of(path, read_table(path, ("accession", "sequence")), sequences=sequences)


def truth_of(path: Path, table: pa.Table, *, sequences: bool = False) -> Truth:
    """A protein may have several rows. With `sequences`, each protein must have one."""
    rows, names = Rows(path, table), table.column_names
    column = next((name for name in (*TRUE_COLUMNS, "ec", "labels") if name in names), None)
    if column is None:
        raise GrimmError(f"{path}: no 'EC number' or 'Labels' column with the true labels")
    protein, accessions = sorted_codes(clean_accessions(rows))
    first = np.unique(protein, return_index=True)[1]
    row, labels = exploded(read_labels(rows, column))
    columns = {"accession": accessions, "labels": collected(protein[row], labels, len(first))}
    cluster = next((name for name in CLUSTER_COLUMNS if name in names), None)
    if cluster:
        columns["cluster"] = table[cluster].take(first)
    if "sequence" in names and (sequences or not cluster):
        residues = clean_sequences(rows)
        rows.refuse(pc.equal(residues, ""), lambda _: "the sequence is empty")
        rows.refuse(
            pc.not_equal(residues, residues.take(first[protein])),
            lambda row: f"{accessions[protein[row]]} has another sequence on an earlier line",
        )
        columns["sequence"] = residues.take(first)
    labelled = numpy(pc.list_value_length(columns["labels"])) > 0
    if not labelled.any():
        raise GrimmError(f"{path}: no protein has a complete label")
    if left_out := int((~labelled).sum()):
        log.warning("%s: %s proteins have no complete label and are not scored", path, left_out)
    proteins = pa.table(columns).filter(labelled)
    return Truth(
        path, column, proteins, holds_ec_numbers(table, column), accessions.filter(~labelled), rows
    )


def nearest_in(trained: Version, proteins: pa.Table, queries: Mask, search: Search) -> pa.Table:
    """The nearest-train table of `proteins` from outside the version. `queries` has its folds."""
    sides = [table.select(["accession", "sequence"]) for table in (trained.proteins, proteins)]
    train = trained.partitions[: len(queries)] == TRAIN
    return nearest_among(
        pa.concat_tables([sides[0], sides[1].cast(sides[0].schema)]),
        np.hstack([np.zeros_like(train), queries]),
        np.hstack([train, np.zeros_like(queries)]),
        search,
    )[0]
