"""A version in nucleotides: one row per coding sequence, in its protein's partition."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Ints, codes, exploded, flags, numpy, positions, sorted_by
from grimm.base.strands import comparable
from grimm.core.counts import recounted
from grimm.core.rules import enforce_rules
from grimm.core.version import Version, reasons_table
from grimm.protocols.partitions import EXCLUDED, IN_ORDER, TEST1, TRAIN, VALIDATION

_REASONS = (
    "its coding sequence is missing",
    "its protein is excluded",
    "the same coding sequence is in another partition",
    "one of its labels has no coding sequence in train",
)
_MISSING, _PROTEIN_EXCLUDED, _ELSEWHERE, _UNSUPPORTED = range(len(_REASONS))


def in_nucleotides(version: Version, coding: pa.Table) -> Version | None:
    """None if no protein of the version cites a coding sequence."""
    coding = coding.filter(
        pc.is_in(coding["accession"], version.proteins["accession"].combine_chunks())
    )
    if not len(coding):
        return None
    coding = sorted_by(coding, "accession", "coding_id")
    protein = positions(coding["accession"], version.proteins["accession"])
    rows = pa.table(
        {
            "accession": coding["accession"].cast(pa.string()),
            "coding_id": coding["coding_id"].cast(pa.string()),
            "target": version.table["target"].take(protein),
            "cluster": version.proteins["cluster"].take(protein),
            "status": coding["status"].cast(pa.string()),
            "sequence": coding["sequence"].cast(TEXT),
        }
    )
    labels = version.kind.labels(rows["target"])
    partitions = version.partitions[:, protein]
    reason = np.full(partitions.shape, -1)
    sequence, _ = codes(comparable(rows["sequence"], "nucleotide"))
    protocol = version.record.recipe.scheme
    labelled: Ints
    if protocol.within_labels:
        labelled, names = np.arange(len(rows)), pc.binary_join(labels, ";")
    else:
        labelled, names = exploded(labels)
    label, _ = codes(names)

    for fold, why in zip(partitions, reason, strict=True):
        why[fold == EXCLUDED] = _PROTEIN_EXCLUDED
        why[numpy(pc.equal(rows["status"], "missing"))] = _MISSING
        fold[why >= 0] = EXCLUDED
        # Entries that differ can cite one coding sequence. Train keeps it, then validation.
        rank, kept_in = np.argsort(IN_ORDER)[fold], np.full(len(rows), len(IN_ORDER))
        np.minimum.at(kept_in, sequence, rank)
        why[(why < 0) & (rank != kept_in[sequence])] = _ELSEWHERE
        if protocol.keeps_clusters:
            trained = flags(label[(fold == TRAIN)[labelled]], len(label))
            unsupported = flags(labelled[~trained[label]], len(rows))
            why[(why < 0) & unsupported & ((fold == VALIDATION) | (fold == TEST1))] = _UNSUPPORTED
        fold[why >= 0] = EXCLUDED

    statuses = sorted(pc.value_counts(rows["status"]).to_pylist(), key=lambda s: s["values"])
    note = (
        "Coding sequences by status: "
        + ", ".join(f"{status['values']} {status['counts']:,}" for status in statuses)
        + f". {len(version.proteins) - len(np.unique(protein)):,} proteins cite none."
    )
    about = {"molecule": "nucleotide", "relatives": None, "notes": [*version.record.notes, note]}
    nucleotides = recounted(
        replace(
            version,
            record=version.record.model_copy(update=about),
            table=rows,
            partitions=partitions,
            reasons=reasons_table(reason, pa.array(_REASONS)),
            history=version.history[:0],
            links=version.links[:0],
            columns=version.columns.take(protein),
        )
    )
    enforce_rules(nucleotides)
    return nucleotides
