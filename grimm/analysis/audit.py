"""The audit: what a split's test proteins share with its train proteins."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, codes, exploded, flags, numpy
from grimm.model.version import PARTITIONS, TRAIN, Partitions, held_out
from grimm.similarity import EngineRecord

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
    engine: EngineRecord
    max_identity: float | None
    breaches: int
    """Test proteins over `max_identity`."""


def audit_rows(
    proteins: pa.Table,
    partitions: Partitions,
    nearest: pa.Table,
    engine: EngineRecord,
    max_identity: float | None,
) -> Audit:
    tested = held_out(partitions)
    partition, identity = partitions[tested], numpy(nearest["identity"])

    def in_train(key: Ints, row: Ints) -> Mask:
        """For each fold and each of the rows' keys, whether that fold's train has the key."""
        return np.array([flags(key[(f == TRAIN)[row]], len(key))[key] for f in partitions])

    every = np.arange(len(proteins))
    same_accession, same_sequence = (
        in_train(codes(proteins[column])[0], every)[tested] for column in ("accession", "sequence")
    )
    with_unseen = unseen_labels = None
    if "labels" in proteins.column_names:
        protein, names = exploded(proteins["labels"])
        unseen = ~in_train(codes(names)[0], protein) & tested[:, protein]
        with_unseen = sum(len(np.unique(protein[fold])) for fold in unseen)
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
            for part in np.unique(partition)
        },
        worst_pairs=worst[:WORST_PAIRS].to_pylist(),
        engine=engine,
        max_identity=max_identity,
        breaches=0 if max_identity is None else int((identity > max_identity).sum()),
    )
