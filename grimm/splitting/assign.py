"""Hand a release's clusters to the protocol, with what earlier versions did with them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Mask, flags
from grimm.model.trained import TrainedOn, in_same_group
from grimm.protocols.partitions import EXCLUDED, TRAIN, VALIDATION, Partitions, held_out
from grimm.protocols.protocol import Members
from grimm.protocols.units import Earlier
from grimm.schemas.recipe import Recipe
from grimm.splitting.clusters import Clusters, SequenceNumbers
from grimm.splitting.past import Past


@dataclass(frozen=True)
class Grouped:
    """A release's proteins with everything that ties them to each other and to the past."""

    proteins: pa.Table
    sequences: SequenceNumbers
    clusters: Clusters
    secondaries: pa.Table
    transfers: pa.Table
    past: Past | None


def inherit(grouped: Grouped, folds: int) -> Earlier:
    """What the chain did with each protein, under any accession, or with its sequence."""
    past, sequences, clusters = grouped.past, grouped.sequences, grouped.clusters
    if past is None:
        return Earlier(*np.zeros((4, folds, len(grouped.proteins)), bool))
    # All three roles in one question, so that accessions and labels are looked up once.
    roles = np.vstack(
        [past.partitions == TRAIN, past.partitions == VALIDATION, held_out(past.partitions)]
    )
    had_role = TrainedOn(
        past.states,
        roles,
        grouped.proteins,
        grouped.secondaries,
        grouped.transfers,
        (sequences.of_state, sequences.of_protein),
    )
    is_deleted = ~flags(sequences.of_protein, len(sequences))[sequences.of_state]

    def related_to_deleted(states: Mask) -> Mask:
        relatives = clusters.of_sequence[sequences.of_state[states & is_deleted]]
        return flags(relatives[relatives >= 0], len(clusters.names))[clusters.of_protein]

    marks = had_role.accession | had_role.sequence | np.array([*map(related_to_deleted, roles)])
    trained, validated, was_held_out = np.split(marks, 3)
    trained = in_same_group(trained, clusters.of_protein)
    return Earlier(trained, validated, was_held_out, had_role.any_label[:folds])


def assign(grouped: Grouped, earlier: Earlier, recipe: Recipe) -> Partitions:
    """Each protein's partition in each fold."""
    placed = np.flatnonzero(~grouped.clusters.unknown)
    members = Members(
        cluster=grouped.clusters.of_protein[placed],
        sequence=grouped.sequences.of_protein[placed],
        labels=grouped.proteins["labels"].take(placed),
        earlier=earlier.changed(lambda marks: marks[:, placed]),
    )
    partitions = np.full((recipe.folds, len(grouped.proteins)), EXCLUDED, np.int8)
    partitions[:, placed] = recipe.scheme.deal(members, recipe)
    return partitions
