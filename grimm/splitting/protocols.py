"""The four protocols: which proteins move as one, and who deals them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, codes, exploded, flags, paired, sorted_codes
from grimm.model.version import EXCLUDED, TRAIN, VALIDATION, Partitions, held_out
from grimm.schemas.recipe import Recipe
from grimm.splitting.clusters import Clusters, Sequences
from grimm.splitting.kfold import deal_kfold
from grimm.splitting.past import Past
from grimm.splitting.stratified import deal_stratified
from grimm.splitting.units import Promises, Units, lots


@dataclass(frozen=True)
class Grouped:
    """A release's proteins with everything that ties them to each other and to the past."""

    proteins: pa.Table
    sequences: Sequences
    clusters: Clusters
    secondaries: pa.Table
    transfers: pa.Table
    past: Past | None


def protein_promises(grouped: Grouped, folds: int) -> Promises:
    """What the chain did with each protein, under any accession, or with its sequence."""
    past, size = grouped.past, len(grouped.proteins)
    if past is None:
        return Promises(*np.zeros((4, folds, size), bool))
    sequences, clusters = grouped.sequences, grouped.clusters
    state, heir = past.heirs(grouped.proteins, grouped.secondaries)
    is_current = flags(sequences.of_protein, len(sequences))

    def inherited(states: Mask) -> Mask:
        marked = flags(sequences.of_state[states], len(sequences))
        relatives = clusters.of_sequence[marked & ~is_current]
        return (
            flags(heir[states[state]], size)
            | marked[sequences.of_protein]
            | flags(relatives[relatives >= 0], len(clusters.names))[clusters.of_protein]
        )

    def by_cluster(proteins: Mask) -> Mask:
        return flags(clusters.of_protein[proteins], len(clusters.names))[clusters.of_protein]

    return Promises(
        trained=np.array([by_cluster(inherited(fold == TRAIN)) for fold in past.partitions]),
        validated=np.array([inherited(fold == VALIDATION) for fold in past.partitions]),
        held_out=np.array([inherited(held_out(fold)) for fold in past.partitions]),
        label_trained=past.with_trained_label(grouped.proteins, grouped.transfers),
    )


def assign(grouped: Grouped, promises: Promises, recipe: Recipe) -> Partitions:
    """Each protein's partition in each fold."""
    placed = np.flatnonzero(~grouped.clusters.unknown)
    labels = grouped.proteins["labels"].take(placed)
    cluster = grouped.clusters.of_protein[placed]
    if recipe.protocol == "per-label":
        label, _ = sorted_codes(pc.binary_join(labels, ";"))
        units = Units.of(unit := paired(cluster, label), np.arange(len(placed)), label)
    else:
        protein, names = exploded(labels)
        units = Units.of(unit := codes(pa.array(cluster))[0], protein, sorted_codes(names)[0])

    def per_unit(marks: Mask) -> Mask:
        return np.array([flags(unit[fold[placed]], len(units)) for fold in marks])

    deal = deal_kfold if recipe.protocol == "kfold" else deal_stratified
    dealt = deal(units, Promises(*map(per_unit, vars(promises).values())), recipe)[:, unit]
    for number, fold in enumerate(dealt):
        if recipe.protocol == "random":
            fold[:] = fold[np.argsort(lots(len(fold), recipe.seed, draw=1000 + number))]
        if recipe.protocol == "per-label":
            copy = paired(grouped.sequences.of_protein[placed], label)
            fold[held_out(fold) & flags(copy[fold == TRAIN], len(fold))[copy]] = EXCLUDED
    partitions = np.full((recipe.folds, len(grouped.proteins)), EXCLUDED, np.int8)
    partitions[:, placed] = dealt
    return partitions
