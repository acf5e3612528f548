"""The audit: what a split's test proteins share with its train proteins."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, exploded, flags, numpy
from grimm.base.errors import GrimmError
from grimm.core.imported import seen_by, train_rows
from grimm.core.members import kinds_in
from grimm.core.members.several import Pool
from grimm.core.renumbering import renumbered
from grimm.core.targets import kind_of
from grimm.core.trained import TrainedOn
from grimm.core.version import Version
from grimm.protocols.partitions import (
    EXCLUDED,
    MIXED,
    PARTITIONS,
    TRAIN,
    Partitions,
    held_out,
    present,
)
from grimm.schemas.engine import Engine
from grimm.schemas.roles import Molecule
from grimm.similarity import Search, nearest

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
    members_seen: dict[str, dict[str, int]] | None = None
    """For rows with several members: how many have none, some or all linked to one in train."""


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


def with_members(audit: Audit, version: Version, search: Search) -> Audit:
    """Member by member. A breach is a sequence that must be new, in a row that is not `mixed`."""
    record, limit = version.record, audit.max_identity
    rows, in_train = train_rows(version)
    placed = np.where(in_train, TRAIN, EXCLUDED)
    placed[:, : len(version.table)] = version.partitions
    mentions = np.zeros(len(rows), int)
    seen, breaches = np.zeros(placed.shape, int), np.zeros(placed.shape, bool)
    for pool in Pool.all_of(rows["sequence"], kinds_in(record.molecule)):
        own = placed[:, pool.row]
        asked, known = (
            np.array([flags(pool.member[fold], len(pool.values)) for fold in marks])
            for marks in (held_out(own), own == TRAIN)
        )
        similarity = known.astype(float)
        hits, _ = nearest(pool.values, asked & ~known, known, search, molecule=pool.kind.name)
        similarity[numpy(hits["fold"]), numpy(hits["query"])] = numpy(hits["identity"])
        threshold = pool.kind.threshold(record.recipe)
        is_seen = (known | (similarity > threshold) if threshold else known)[:, pool.member]
        mentions += np.bincount(pool.row, minlength=len(rows))
        seen += [np.bincount(pool.row[fold], minlength=len(rows)) for fold in is_seen]
        if limit is not None and pool.kind.is_aligned and record.roles:
            above = (similarity > limit)[:, pool.member] & pool.must_be_new(record.roles.members)
            breaches |= [flags(pool.row[fold], len(rows)) for fold in above]
    if limit is not None and not any(kind.is_aligned for kind in kinds_in(record.molecule).kinds):
        raise GrimmError(f"{version.name} has no sequences, and so no use for --max-identity")
    cases = {"none": seen == 0, "some": (seen > 0) & (seen < mentions)}
    cases["all"] = (seen > 0) & (seen == mentions)
    counts = {
        PARTITIONS[part]: {
            name: int((rows & (placed == part)).sum()) for name, rows in cases.items()
        }
        for part in present(version.partitions[held_out(version.partitions)])
    }
    breaches &= held_out(placed) & (placed != MIXED)
    return replace(audit, members_seen=counts, breaches=int(breaches.sum()))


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
