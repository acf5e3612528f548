"""Hand a release's clusters to the protocol, with what earlier versions did with them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, flags, numpy, paired, positions
from grimm.model.renumbering import renumbered
from grimm.model.trained import TrainedOn, in_same_group
from grimm.protocols.partitions import EXCLUDED, PARTITIONS, TRAIN, Partitions, for_tuning, held_out
from grimm.protocols.protocol import Members
from grimm.protocols.units import Earlier
from grimm.schemas.recipe import Recipe
from grimm.splitting.clusters import Clusters
from grimm.splitting.fragments import in_fragment_cluster
from grimm.splitting.past import Past
from grimm.splitting.selection import SelectedRecords
from grimm.splitting.sequence_numbers import SequenceNumbers


@dataclass(frozen=True)
class Grouped:
    """A release's proteins with everything that ties them to each other and to the past."""

    selection: SelectedRecords
    sequences: SequenceNumbers
    clusters: Clusters
    past: Past | None

    @cached_property
    def fragments(self) -> Mask:
        """The proteins in clusters of fragments."""
        proteins, placed = self.selection.proteins, self.clusters.placed
        found = np.zeros(len(proteins), bool)
        found[placed] = in_fragment_cluster(
            proteins["labels"].filter(placed),
            numpy(pc.binary_length(proteins["sequence"]))[placed],
            self.clusters.of_protein[placed],
            enzymes=self.selection.kind.name == "ec",
        )
        return found


def inherit(grouped: Grouped, folds: int) -> Earlier:
    """What the chain did with each protein, under any accession, or with its sequence."""
    past, sequences, clusters = grouped.past, grouped.sequences, grouped.clusters
    selection = grouped.selection
    proteins, kind = selection.proteins, selection.kind
    never_novel = kind.never_novel(proteins["labels"], clusters.of_protein, selection.parents)
    if past is None:
        nothing = np.zeros((folds, len(proteins)), bool)
        return Earlier(nothing, nothing, nothing, nothing | never_novel, nothing)
    labels = renumbered(past.states["labels"], selection.transfers)
    states = past.states.drop_columns("labels").append_column(
        "labels", kind.with_ancestors(labels, selection.parents)
    )
    # All three roles in one question, so that accessions and labels are looked up once.
    roles = np.vstack(
        [past.partitions == TRAIN, for_tuning(past.partitions), held_out(past.partitions)]
    )
    had_role = TrainedOn(
        states,
        roles,
        proteins,
        selection.secondaries,
        selection.transfers,
        (sequences.of_state, sequences.of_protein),
    )
    is_deleted = ~flags(sequences.of_protein, len(sequences))[sequences.of_state]

    def related_to_deleted(states: Mask) -> Mask:
        relatives = clusters.of_sequence[sequences.of_state[states & is_deleted]]
        return flags(relatives[relatives >= 0], len(clusters.names))[clusters.of_protein]

    marks = had_role.accession | had_role.sequence | np.array([*map(related_to_deleted, roles)])
    trained, validated, was_held_out = np.split(marks, 3)
    trained = in_same_group(trained, clusters.of_protein)
    label_trained, label_validated, _ = np.split(had_role.any_label, 3)
    return Earlier(trained, validated, was_held_out, label_trained | never_novel, label_validated)


def earlier_roles(
    selection: SelectedRecords, sequences: SequenceNumbers, past: Past | None
) -> Ints:
    """A number per sequence, the same if the same folds trained on it. -1 if it is new.

    A new sequence under a known accession counts as that entry.
    """
    if past is None:
        return np.full(len(sequences), -1)
    marks = np.vstack([np.ones(len(past.states), bool), past.partitions == TRAIN])
    inherited = TrainedOn(past.states, marks, selection.proteins, selection.secondaries).accession
    numbers = np.concatenate([sequences.of_state, sequences.of_protein])
    placed, *trained = (
        flags(numbers[row], len(sequences)) for row in np.hstack([marks, inherited])
    )
    role: Ints = np.zeros(len(sequences), np.int64)
    for fold in trained:
        role = paired(role, fold.astype(np.int64))
    return np.where(placed, role, -1)


def assign(
    grouped: Grouped, earlier: Earlier, recipe: Recipe, imported: pa.Table | None
) -> Partitions:
    """Each protein's partition in each fold."""
    selection, placed = grouped.selection, np.flatnonzero(grouped.clusters.placed)
    proteins, kind = selection.proteins, selection.kind
    if imported is not None:
        placed = np.arange(len(proteins))
    labels = proteins["labels"].take(placed)
    members = Members(
        cluster=grouped.clusters.of_protein[placed],
        sequence=grouped.sequences.of_protein[placed],
        labels=kind.strata(labels, None if selection.values is None else selection.values[placed]),
        earlier=earlier.changed(lambda marks: marks[:, placed]),
        fragment=grouped.fragments[placed],
        implied=kind.with_ancestors(labels, selection.parents) if grouped.past else None,
        needs_support=kind.has_labels,
        stated=None if imported is None else _stated(imported, proteins, recipe.folds),
    )
    partitions = np.full((recipe.folds, len(proteins)), EXCLUDED, np.int8)
    partitions[:, placed] = recipe.scheme.deal(members, recipe)
    return partitions


def _stated(imported: pa.Table, proteins: pa.Table, folds: int) -> Partitions:
    row = positions(imported["accession"], proteins["accession"])
    part = positions(imported["partition"], pa.array(PARTITIONS))
    partitions = np.full((folds, len(proteins)), EXCLUDED, np.int8)
    partitions[numpy(imported["fold"])[row >= 0] - 1, row[row >= 0]] = part[row >= 0]
    return partitions
