"""Hand a release's clusters to the protocol, with what earlier versions did with them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, Ints, Mask, codes, exploded, flags, paired
from grimm.base.strands import unpadded_lengths
from grimm.core.renumbering import renumbered
from grimm.core.rules import Links
from grimm.core.trained import TrainedOn, in_same_group
from grimm.protocols.partitions import EXCLUDED, TRAIN, Partitions, for_tuning, held_out
from grimm.protocols.protocol import Rows
from grimm.protocols.units import Earlier
from grimm.schemas.engine import Engine, Homology
from grimm.schemas.manifest import Counts
from grimm.schemas.recipe import Recipe
from grimm.splitting.clusters import Clusters, LinkGraph, SequenceNumbers
from grimm.splitting.past import Past
from grimm.splitting.selection import Selected


@dataclass(frozen=True)
class Linked:
    """The selected records, with everything that ties them to each other and to the past."""

    selected: Selected
    graph: LinkGraph
    past: Past | None
    engine: Engine | None
    """What searched for links by identity."""
    notes: list[str]
    """On clusters that are too large."""
    chosen: Partitions | None = None
    """Each record's side, if the recipe has conditions."""
    left_out: dict[str, Mask] = field(default_factory=dict)
    """The records that those exclude, by reason."""
    homology: Homology | None = None

    @property
    def sequences(self) -> SequenceNumbers:
        return self.graph.sequences

    @property
    def clusters(self) -> Clusters:
        return self.graph.clusters

    @cached_property
    def fragments(self) -> Mask:
        """The proteins in clusters of fragments."""
        proteins, placed = self.selected.proteins, self.clusters.placed
        found = np.zeros(len(proteins), bool)
        found[placed] = in_fragment_cluster(
            proteins["labels"].filter(placed),
            unpadded_lengths(proteins["sequence"], self.selected.molecule)[placed],
            self.clusters.of_protein[placed],
            enzymes=self.selected.kind.name == "ec",
        )
        return found


class Dealt(NamedTuple):
    """The rows in their clusters and partitions, whatever their members are."""

    clusters: Column
    sequence: Ints
    """Equal for identical rows."""
    partitions: Partitions
    side_tables: dict[str, pa.Table]
    engine: Engine | None
    notes: Callable[[Counts], list[str]]
    by_identity: Links | None = None


def inherit(linked: Linked, folds: int) -> Earlier:
    """What the chain did with each protein, under any accession, or with its sequence."""
    past, sequences, clusters = linked.past, linked.sequences, linked.clusters
    selected = linked.selected
    proteins, kind = selected.proteins, selected.kind
    never_novel = kind.never_novel(
        proteins["labels"], clusters.of_protein, selected.side_tables["parents"]
    )
    if past is None:
        nothing = np.zeros((folds, len(proteins)), bool)
        return Earlier(nothing, nothing, nothing, nothing | never_novel, nothing)
    labels = renumbered(past.states["labels"], selected.side_tables["transfers"])
    states = past.states.drop_columns("labels").append_column(
        "labels", kind.with_ancestors(labels, selected.side_tables["parents"])
    )
    # All three roles in one question, so that accessions and labels are looked up once.
    roles = np.vstack(
        [past.partitions == TRAIN, for_tuning(past.partitions), held_out(past.partitions)]
    )
    had_role = TrainedOn(
        states,
        roles,
        proteins,
        selected.side_tables["secondaries"],
        selected.side_tables["transfers"],
        (sequences.of_state, sequences.of_protein),
    )
    is_deleted = ~flags(sequences.of_protein, len(sequences))[sequences.of_state]

    def related_to_deleted(states: Mask) -> Mask:
        relatives = clusters.of_sequence[sequences.of_state[states]]
        return flags(relatives[relatives >= 0], len(clusters.names))[clusters.of_protein]

    deleted = roles & is_deleted
    # Under per-label, a copy that lives on does not take over a deleted entry's links.
    deleted[:folds] |= roles[:folds] & (past.current_row < 0)
    marks = had_role.accession | had_role.sequence | np.array([*map(related_to_deleted, deleted)])
    trained, validated, was_held_out = np.split(marks, 3)
    trained = in_same_group(trained, clusters.of_protein)
    label_trained, label_validated, _ = np.split(had_role.any_label, 3)
    return Earlier(trained, validated, was_held_out, label_trained | never_novel, label_validated)


def earlier_folds(selected: Selected, sequences: SequenceNumbers, past: Past | None) -> Ints:
    """A number per sequence, the same if the same folds trained on it. -1 if it is new.

    A new sequence under a known accession counts as that entry.
    """
    if past is None:
        return np.full(len(sequences), -1)
    marks = np.vstack([np.ones(len(past.states), bool), past.partitions == TRAIN])
    inherited = TrainedOn(
        past.states, marks, selected.proteins, selected.side_tables["secondaries"]
    ).accession
    numbers = np.concatenate([sequences.of_state, sequences.of_protein])
    placed, *trained = (
        flags(numbers[row], len(sequences)) for row in np.hstack([marks, inherited])
    )
    role: Ints = np.zeros(len(sequences), np.int64)
    for fold in trained:
        role = paired(role, fold.astype(np.int64))
    return np.where(placed, role, -1)


def deal(linked: Linked, earlier: Earlier, recipe: Recipe) -> Partitions:
    """Each record's partition in each fold."""
    selected, placed = linked.selected, np.flatnonzero(linked.clusters.placed)
    if linked.chosen is not None:
        placed = np.flatnonzero(linked.chosen != EXCLUDED)
    kind, parents = selected.kind, selected.side_tables["parents"]
    target = selected.table["target"].take(placed)
    rows = Rows(
        cluster=linked.clusters.of_protein[placed],
        sequence=linked.sequences.of_protein[placed],
        labels=kind.strata(target),
        earlier=earlier.changed(lambda marks: marks[:, placed]),
        fragment=linked.fragments[placed],
        implied=kind.with_ancestors(kind.labels(target), parents) if linked.past else None,
        needs_support=kind.has_labels,
        chosen=None if linked.chosen is None else linked.chosen[placed],
    )
    partitions = np.full((recipe.folds, len(selected.table)), EXCLUDED, np.int8)
    partitions[:, placed] = recipe.scheme.deal(rows, recipe)
    return partitions


# A label has a typical length if this share of its records is within this share of its median.
TYPICAL_SHARE, TYPICAL_RANGE = 2 / 3, 0.25


def in_fragment_cluster(labels: Column, lengths: Ints, cluster: Ints, *, enzymes: bool) -> Mask:
    """The records whose cluster has only members under half the typical length of their labels.

    An EC number always has a typical length. Two classes never do: length may be what parts them.
    """
    record, names = exploded(labels)
    label, names = codes(names)
    if not enzymes and len(names) <= 2:
        return np.zeros(len(lengths), bool)
    length, counts = lengths[record].astype(np.int64), np.bincount(label)
    width = int(lengths.max(initial=0)) + 1
    ordered, start = np.sort(label * width + length) % width, np.cumsum(counts) - counts
    median = ((ordered[start + (counts - 1) // 2] + ordered[start + counts // 2]) / 2)[label]
    usual = np.bincount(label, np.abs(length - median) <= TYPICAL_RANGE * median)
    is_short = (enzymes | (usual / counts >= TYPICAL_SHARE))[label] & (length < median / 2)
    fragment = flags(record, len(lengths)) & ~flags(record[~is_short], len(lengths))
    return ~np.isin(cluster, cluster[~fragment])
