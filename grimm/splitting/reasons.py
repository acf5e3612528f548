"""Why a protein is excluded, or left the partition that it had."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, positions, whole
from grimm.core.version import Version, reasons_table
from grimm.protocols.partitions import (
    EXCLUDED,
    TEST,
    TEST1,
    TEST2,
    TRAIN,
    VALIDATION,
    VALIDATION2,
    Partitions,
)
from grimm.schemas.recipe import Recipe
from grimm.splitting.assign import Linked
from grimm.splitting.past import ABSENT

BRIDGE = "it bridges clusters that would be too large together"


def bridges_of(version: Version) -> pa.Array:
    """The sequences that were excluded to cut a cluster."""
    rows = version.reasons["row"].filter(pc.equal(version.reasons["reason"], BRIDGE))
    return whole(version.proteins["sequence"].take(pc.unique(rows)))


def explain(
    linked: Linked, partitions: Partitions, trained: Mask, recipe: Recipe, parent: Version | None
) -> pa.Table:
    proteins, noun, past = linked.selected.proteins, linked.selected.noun, linked.past
    excluded = partitions == EXCLUDED
    cases: list[tuple[str, Mask]] = [
        *((reason, excluded & rows) for reason, rows in linked.left_out.items()),
        (BRIDGE, excluded & linked.clusters.bridging),
        ("it has no cluster", excluded & linked.clusters.unknown),
        ("its sequence and label are in train", excluded),
    ]
    earlier_texts = pa.array([], pa.string())
    inherited = np.full(partitions.shape, -1)
    if parent and past:
        row = positions(proteins["accession"], parent.proteins["accession"])
        before = np.where(row >= 0, parent.partitions[:, row], ABSENT)
        # An entry that comes back is compared with every place that it had.
        moved = np.where(row >= 0, before != partitions, past.was_elsewhere(partitions))
        merged_folds = trained.all(axis=0) & ("test" in recipe.partitions and recipe.folds > 1)
        supported = (before == VALIDATION2) & (partitions == VALIDATION)
        cases += [
            ("it is no longer excluded", moved & (before == EXCLUDED)),
            ("the rule now puts it here", moved & ~trained & recipe.scheme.has_conditions),
            ("its cluster merged across folds, so every fold trained on it", moved & merged_folds),
            (f"it shares a sequence or cluster with a {noun} that was trained on", moved & trained),
            ("one of its labels would be missing from train", moved & (partitions == TRAIN)),
            ("its cluster served as validation", moved & (partitions == VALIDATION) & ~supported),
            (
                "its cluster or labels served for tuning, and train lacks its labels",
                moved & (partitions == VALIDATION2),
            ),
            ("it was imported as test", moved & (before == TEST)),
            ("its labels gained support in train", moved & ((partitions == TEST1) | supported)),
            ("its labels were never trained on", moved & (partitions == TEST2)),
        ]
        # A protein that stays keeps its reason, so that a diff across releases still has one.
        earlier = np.where(row >= 0, parent.reason_numbers[:, row], -1)
        inherited = np.where(earlier >= 0, len(cases) + earlier, -1)
        earlier_texts = parent.reasons["reason"].combine_chunks()
    texts = pa.concat_arrays([pa.array([text for text, _ in cases]), earlier_texts])
    return reasons_table(
        np.select([mask for _, mask in cases], range(len(cases)), inherited), texts
    )
