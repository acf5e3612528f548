"""The audit: what a split's test proteins share with its train proteins."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, exploded, flags, numpy, taken_or_null
from grimm.base.errors import GrimmError
from grimm.core.imported import seen_by, train_rows
from grimm.core.members import copy_numbers, has_new_sequence
from grimm.core.renumbering import renumbered
from grimm.core.trained import TrainedOn
from grimm.core.version import Version
from grimm.evaluation.closest_members import closest_members
from grimm.protocols.partitions import (
    MIXED,
    PARTITIONS,
    TRAIN,
    Partitions,
    held_out,
    present,
)
from grimm.schemas.engine import Engine
from grimm.schemas.roles import Molecule
from grimm.similarity import Search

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
    kind, proteins, labels = version.kind, version.proteins, None
    if kind.has_labels:
        labels = implied_by_train(version, version.partitions == TRAIN, proteins)
    seen = seen_by(version, proteins)
    if version.record.several_members:
        copies = copy_numbers(seen.known["sequence"], version.record.molecule)
        seen = replace(seen, sequence_numbers=(copies, copies[: len(proteins)]))
    return audit_rows(seen, labels, version.partitions, nearest, engine, max_identity)


def audit_members(version: Version, search: Search, max_identity: float | None) -> Audit:
    """A row's identity is the highest of its sequences that must be new."""
    record, size, tested = version.record, len(version.table), held_out(version.partitions)
    members = record.members
    if max_identity and not has_new_sequence(members):
        raise GrimmError("no sequence must be new in these rows, so --max-identity has no use")
    rows, in_train = train_rows(version)
    asked = np.pad(tested, ((0, 0), (0, len(rows) - size)))
    mentions, seen = np.zeros(len(rows), int), np.zeros(asked.shape, int)
    identity, nearest_row, engines = np.zeros(asked.shape), np.full(asked.shape, -1), []
    limit, has_new = max_identity or 1, np.zeros(asked.shape, bool)
    for closest in closest_members(rows["sequence"], record.molecule, asked, in_train, search):
        pool = closest.pool
        engines.append(closest.engine)
        mentions += np.bincount(pool.row, minlength=len(rows))
        linked, must_be_new = closest.linked(record.recipe), pool.must_be_new(members)
        seen += [np.bincount(pool.row[fold], minlength=len(rows)) for fold in linked]
        is_close = closest.similarity > limit if pool.kind.is_aligned else linked
        has_new |= [flags(pool.row[must_be_new & ~fold], len(rows)) for fold in is_close]
        similarity = closest.similarity * (must_be_new & pool.kind.is_aligned)
        np.maximum.at(identity.T, pool.row, similarity.T)
        fold, mention = np.nonzero((similarity > 0) & (similarity == identity[:, pool.row]))
        nearest_row[fold, pool.row[mention]] = closest.row[fold, mention]
    fold, row = np.nonzero(asked)
    nearest = {
        "fold": fold + 1,
        "accession": rows["accession"].take(row),
        "train_accession": taken_or_null(rows["accession"], nearest_row[asked]),
        "identity": identity[asked],
        "bits": np.zeros(len(row)),
    }
    engine = min(engines, key=lambda each: each.exhaustive)
    audit = audit_version(version, pa.table(nearest), engine, max_identity)
    cases = {"none": seen == 0, "some": (seen > 0) & (seen < mentions)}
    cases["all"] = (seen > 0) & (seen == mentions)
    counts = {
        PARTITIONS[part]: {
            name: int(own[:, :size][version.partitions == part].sum())
            for name, own in cases.items()
        }
        for part in present(version.partitions[tested])
    }
    # A mixed row needs only one new member.
    excused = (version.partitions[tested] == MIXED) & has_new[asked]
    breaches = (identity[asked] > limit) & ~excused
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
