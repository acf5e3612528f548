"""The audit: what a split's test proteins share with its train proteins."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, exploded, numpy
from grimm.core.imported import seen_by
from grimm.core.renumbering import renumbered
from grimm.core.targets import kind_of
from grimm.core.trained import TrainedOn
from grimm.core.version import Version
from grimm.protocols.partitions import PARTITIONS, TRAIN, Partitions, held_out, present
from grimm.schemas.engine import Engine
from grimm.schemas.roles import Molecule

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
WORST_PAIRS = 10


@dataclass(frozen=True)
class Audit:
    """Counts are of (fold, protein) pairs in every held-out partition, validation included."""

    test_proteins: int
    shared_accessions: int
    identical_sequences: int
    above: dict[str, int]
    with_unseen_label: int | None
    unseen_labels: list[str] | None
    by_partition: dict[str, dict[str, int]]
    worst_pairs: list[dict[str, Any]]
    molecule: Molecule
    engine: Engine
    max_identity: float | None
    breaches: int
    """Test proteins over `max_identity`."""


def implied_by_train(
    trained: Version,
    in_train: Mask,
    asked: pa.Table,
    transfers: pa.Table | None = None,
    meant_by: Version | None = None,
) -> TrainedOn:
    """Which labels of `asked` train has, or implies by having a more specific term.

    `meant_by` is a later version, under whose ontology the labels of train are read.
    """
    labels = trained.proteins["labels"]
    if meant_by and transfers is not None:
        labels = renumbered(labels, transfers)
    version = meant_by or trained
    implied = version.kind.with_ancestors(labels, version.parents)
    return TrainedOn(pa.table({"labels": implied}), in_train, asked, transfers=transfers)


def audit_version(
    version: Version, nearest: pa.Table, engine: Engine, max_identity: float | None
) -> Audit:
    kind, proteins, labels = kind_of(version.record), version.proteins, None
    if kind.has_labels:
        labels = implied_by_train(version, version.partitions == TRAIN, proteins)
    seen = seen_by(version, proteins)
    return audit_rows(seen, labels, version.partitions, nearest, engine, max_identity)


def audit_rows(
    seen: TrainedOn,
    labels: TrainedOn | None,
    partitions: Partitions,
    nearest: pa.Table,
    engine: Engine,
    max_identity: float | None,
) -> Audit:
    """`seen` tells which accessions and sequences were trained on, and `labels` which labels."""
    tested = held_out(partitions)
    partition, identity = partitions[tested], numpy(nearest["identity"])
    same_accession, same_sequence = seen.accession[tested], seen.sequence[tested]
    with_unseen = unseen_labels = None
    if labels is not None:
        row, names = exploded(labels.asked["labels"])
        unseen = ~labels.labels & tested[:, row]
        with_unseen = int(labels.unseen_label[tested].sum())
        unseen_labels = sorted(pc.unique(names.filter(unseen.any(axis=0))).to_pylist())

    def above(rows: Mask) -> dict[str, int]:
        return {str(limit): int((rows & (identity > limit)).sum()) for limit in THRESHOLDS}

    worst = nearest.filter(identity > 0).sort_by(
        [("identity", "descending"), ("bits", "descending")]
    )
    return Audit(
        test_proteins=len(identity),
        shared_accessions=int(same_accession.sum()),
        identical_sequences=int(same_sequence.sum()),
        above=above(np.ones(len(identity), bool)),
        with_unseen_label=with_unseen,
        unseen_labels=unseen_labels,
        by_partition={
            PARTITIONS[part]: {
                "proteins": int((partition == part).sum()),
                "identical": int((same_sequence & (partition == part)).sum()),
                **above(partition == part),
            }
            for part in present(partition)
        },
        worst_pairs=worst[:WORST_PAIRS].to_pylist(),
        molecule=seen.molecule,
        engine=engine,
        max_identity=max_identity,
        breaches=0 if max_identity is None else int((identity > max_identity).sum()),
    )
