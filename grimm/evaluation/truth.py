"""Files of true labels: a truth file, or a test set from elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.arrays import Ints, Mask, codes, collected, exploded, numpy, positions, sorted_codes
from grimm.errors import GrimmError
from grimm.neighbours import nearest_among
from grimm.progress import log
from grimm.schemas.recipe import DEFAULT_IDENTITY
from grimm.similarity import Search, single_linkage
from grimm.sources.cells import Rows, clean_accessions, clean_sequences
from grimm.sources.columns import folded
from grimm.sources.labels import holds_ec_numbers, read_labels
from grimm.sources.table import read_table
from grimm.version import PARTITIONS, TRAIN, Version

TRUE_COLUMNS = [
    folded(f"{kind} {noun}")
    for kind in ("true", "actual", "gold", "ground truth")
    for noun in ("EC number", "EC numbers", "EC", "ECs", "labels", "label", "")
] + ["truth", "ytrue", "ectrue", "labeltrue"]
_CLUSTER_COLUMNS = ("uniref50", "cluster")


@dataclass(frozen=True)
class Truth:
    path: Path
    column: str
    proteins: pa.Table
    """`accession` (sorted), `labels`, and `sequence` and `cluster` where the file has them."""
    ec: bool
    unlabelled: pa.Array
    """The accessions without a complete label, which cannot be scored."""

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


def read_truth(path: Path, *, sequences: bool = False) -> Truth:
    """A protein may have several rows. With `sequences`, each protein must have one."""
    table = read_table(path, ("accession", "sequence") if sequences else ("accession",))
    rows, names = Rows(path, table), table.column_names
    column = next((name for name in (*TRUE_COLUMNS, "ec", "labels") if name in names), None)
    if column is None:
        raise GrimmError(f"{path}: no 'EC number' or 'Labels' column with the true labels")
    protein, accessions = sorted_codes(clean_accessions(rows))
    first = np.unique(protein, return_index=True)[1]
    row, labels = exploded(read_labels(rows, column))
    columns = {"accession": accessions, "labels": collected(protein[row], labels, len(first))}
    cluster = next((name for name in _CLUSTER_COLUMNS if name in names), None)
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
        path, column, proteins, holds_ec_numbers(table, column), accessions.filter(~labelled)
    )


def read_externals(files: Mapping[str, Path], version: Version) -> dict[str, Truth]:
    """The test sets that have the version's kind of label."""
    sets: dict[str, Truth] = {}
    for name, path in files.items():
        if name in PARTITIONS:
            raise GrimmError(f"the external set '{name}' has a partition's name; rename it")
        truth = read_truth(path, sequences=True)
        if truth.ec != (version.record.label_kind == "ec"):
            log.warning("%s: left out, for %s has another kind of label", path, version.name)
            continue
        for other in sets.values():
            _refuse_clashing_ids(truth, other)
        sets[name] = truth
    return sets


def _refuse_clashing_ids(a: Truth, b: Truth) -> None:
    in_b = positions(a.proteins["accession"], b.proteins["accession"])
    both = a.proteins.filter(in_b >= 0)
    clashes = both.filter(
        pc.not_equal(both["sequence"], b.proteins["sequence"].take(in_b[in_b >= 0]))
    )
    if len(clashes):
        raise GrimmError(
            f"{a.path}: {clashes['accession'][0]} has another sequence in {b.path}. Predictions "
            "are joined by id, so rename one"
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
