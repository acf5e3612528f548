"""Clusters from given ids and links, identity and homology, by single linkage."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Column,
    Ints,
    Mask,
    components,
    exploded,
    first_rows,
    numpy,
    positions,
    sorted_codes,
    taken_or_null,
)
from grimm.base.cells import ids as cluster_ids
from grimm.base.strands import sequence_ranks
from grimm.core.targets.kind import no_labels
from grimm.core.version import SIDE_TABLES
from grimm.sources.records import proteins_of
from grimm.splitting.past import Past
from grimm.splitting.selection import Selected


@dataclass(frozen=True)
class SequenceNumbers:
    """The past takes part because a deleted train sequence still rules out its relatives."""

    accessions: pa.ChunkedArray
    """Of the proteins, then of the past states."""
    of_protein: Ints
    of_state: Ints
    sequences: pa.ChunkedArray
    """Of the proteins, then those that a past state had and its entry no longer has."""
    numbers: Ints
    """Of the `sequences`."""

    @classmethod
    def of(cls, proteins: pa.Table, past: Past | None, molecule: str) -> Self:
        accessions, sequences = proteins["accession"], proteins["sequence"]
        row_of_state: Ints = np.arange(0)
        if past:
            changed = past.states["sequence"].filter(~past.same_sequence).cast(sequences.type)
            former = pc.unique(changed)
            row_of_state = past.current_row.copy()
            row_of_state[~past.same_sequence] = len(proteins) + positions(changed, former)
            sequences = pa.chunked_array([*sequences.chunks, former])
            earlier = past.states["accession"].cast(accessions.type)
            accessions = pa.chunked_array(accessions.chunks + earlier.chunks)
        numbers = sequence_ranks(sequences, molecule)
        of_protein, of_state = numbers[: len(proteins)], numbers[row_of_state]
        return cls(accessions, of_protein, of_state, sequences, numbers)

    def __len__(self) -> int:
        return int(self.numbers.max()) + 1

    @cached_property
    def first_row(self) -> Ints:
        """Where each sequence first occurs among the `accessions`."""
        return first_rows(np.concatenate([self.of_protein, self.of_state]))

    @cached_property
    def texts(self) -> pa.ChunkedArray:
        """Each sequence once, by its number."""
        return self.sequences.take(first_rows(self.numbers))


KINDS = ("cluster id", "given link", "identical", "identity", "history", "homology")
BY_ID, GIVEN, IDENTICAL, BY_IDENTITY, HISTORY, BY_HOMOLOGY = range(len(KINDS))
_EDGE = np.dtype([("a", np.int64), ("b", np.int64), ("kind", np.int8), ("identity", np.float64)])


@dataclass(frozen=True)
class Clusters:
    of_protein: Ints
    """Numbered by first member, so that nothing depends on the ids' names."""
    of_sequence: Ints
    """-1 for a past sequence without a relative, and where sequences bind nothing."""
    names: pa.Array
    unknown: Mask
    """Proteins that nothing ties to a cluster: they could be anyone's relative."""
    bridging: Mask
    """Proteins that were taken out to cut a cluster."""

    @property
    def placed(self) -> Mask:
        return ~(self.unknown | self.bridging)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.of_protein[self.placed], minlength=len(self.names))


@dataclass(frozen=True)
class LinkGraph:
    """All that must stay together. Its nodes are the proteins, the sequences and the given ids."""

    sequences: SequenceNumbers
    ids: pa.Array
    edges: np.ndarray
    needs_id: bool
    """Whether ids are all that is known of kinship, so that a protein without one is unknown."""
    bridging: Mask
    """The sequences that were taken out."""

    @classmethod
    def of(
        cls,
        selected: Selected,
        sequences: SequenceNumbers,
        given_links: pa.Table | None,
        *,
        by_sequence: bool,
    ) -> Self:
        source, size = selected.source, len(selected.table)
        first_id, column = size + len(sequences), source.roles.clusters
        given = source.lists(column, cluster_ids) if column else no_labels(len(source))
        member, names = exploded(given.filter(selected.kept))
        given_code, ids = sorted_codes(names)
        edges = [_edges(member, first_id + given_code, BY_ID)]
        # An entry that a filter now takes out still ties its past sequence to its cluster.
        passed_over = proteins_of(source)["accession"].filter(~selected.kept)
        entry = positions(sequences.accessions[size:], passed_over)
        state, past_ids = exploded(taken_or_null(given.filter(~selected.kept), entry))
        code = positions(past_ids, ids)
        past_nodes = size + sequences.of_state[state[code >= 0]]
        edges.append(_edges(past_nodes, first_id + code[code >= 0], BY_ID))
        if by_sequence:
            edges.append(_edges(np.arange(size), size + sequences.of_protein, IDENTICAL, 1.0))
        if given_links is not None:
            edges.append(_given_edges(given_links, sequences))
        needs_id = column is not None and given_links is None
        return cls(sequences, ids, np.concatenate(edges), needs_id, np.zeros(len(sequences), bool))

    @property
    def first_sequence(self) -> int:
        return len(self.sequences.of_protein)

    @property
    def first_id(self) -> int:
        return self.first_sequence + len(self.sequences)

    def __len__(self) -> int:
        return self.first_id + len(self.ids)

    def with_links(self, links: pa.Table) -> Self:
        """Add links by identity: `a` and `b` are sequence numbers."""
        a, b = (self.first_sequence + numpy(links[end]) for end in "ab")
        added = _edges(a, b, BY_IDENTITY, numpy(links["identity"]))
        return replace(self, edges=np.concatenate([self.edges, added]), needs_id=False)

    def with_homologs(self, links: pa.Table) -> Self:
        """Add links by homology: `a` and `b` are sequence numbers."""
        a, b = (self.first_sequence + numpy(links[end]) for end in "ab")
        edges = np.concatenate([self.edges, _edges(a, b, BY_HOMOLOGY)])
        return replace(self, edges=edges, needs_id=False)

    def above(self, threshold: float) -> Self:
        """Without the links by identity that do not pass this threshold."""
        is_low = (self.edges["kind"] == BY_IDENTITY) & (self.edges["identity"] <= threshold)
        return replace(self, edges=self.edges[~is_low])

    def without(self, bridging: Mask) -> Self:
        """Take these sequences out. Each is left as a cluster of the proteins that have it."""
        is_out = np.concatenate(
            [bridging[self.sequences.of_protein], bridging, np.zeros(len(self.ids), bool)]
        )
        touched = is_out[self.edges["a"]] | is_out[self.edges["b"]]
        kept = self.edges[~touched | (self.edges["kind"] == IDENTICAL)]
        return replace(self, edges=kept, bridging=bridging)

    @cached_property
    def root(self) -> Ints:
        """Each node's component, named by its lowest node."""
        return components(len(self), self.edges["a"], self.edges["b"])

    @cached_property
    def clusters(self) -> Clusters:
        size = self.first_sequence
        first_members, of_protein = np.unique(self.root[:size], return_inverse=True)
        root = self.root[size : self.first_id]
        of_sequence = np.where(root < size, np.searchsorted(first_members, root), -1)

        memberships = self._memberships
        lowest_id = np.full(len(first_members), len(self.ids))
        np.minimum.at(lowest_id, of_protein[memberships["a"]], memberships["b"] - self.first_id)
        unnamed = lowest_id == len(self.ids)
        names = pc.coalesce(
            self.ids.take(pa.array(lowest_id, mask=unnamed)),
            _names_after_members(self.sequences.accessions.take(first_members), self.ids),
        )
        bridging = self.bridging[self.sequences.of_protein]
        unknown = unnamed[of_protein] & ~bridging & self.needs_id
        return Clusters(of_protein, of_sequence, names, unknown, bridging)

    def identity_links(self) -> pa.Table:
        """The links by identity that are left, between sequence numbers."""
        links = self.edges[self.edges["kind"] == BY_IDENTITY]
        return pa.table({end: links[end] - self.first_sequence for end in "ab"})

    def links_table(self) -> pa.Table:
        """The edges between accessions. A sequence or an id stands for its first protein."""
        size, memberships = self.first_sequence, self._memberships
        first_member = np.full(len(self.ids), len(self.sequences.accessions))
        np.minimum.at(first_member, memberships["b"] - self.first_id, memberships["a"])
        row = np.concatenate([np.arange(size), self.sequences.first_row, first_member])

        edges = self.edges[self.root[self.edges["a"]] < size]
        a, b = np.sort([row[edges["a"]], row[edges["b"]]], axis=0)
        kind = np.where(b >= size, HISTORY, edges["kind"])
        _, first = np.unique((a * (row.max() + 1) + b) * len(KINDS) + kind, return_index=True)
        first = first[(a != b)[first] & (b[first] < len(self.sequences.accessions))]
        names, identity = self.sequences.accessions, edges["identity"][first]
        columns = [names.take(a[first]), names.take(b[first]), pa.array(KINDS).take(kind[first])]
        columns.append(pa.array(identity, mask=np.isnan(identity)))
        return pa.table(columns, schema=SIDE_TABLES["links"])

    @property
    def _memberships(self) -> np.ndarray:
        """The edges from a protein to its given id."""
        return self.edges[(self.edges["kind"] == BY_ID) & (self.edges["a"] < self.first_sequence)]


def _edges(a: Ints, b: Ints, kind: int, identity: float | np.ndarray = np.nan) -> np.ndarray:
    edges = np.empty(len(a), _EDGE)
    edges["a"], edges["b"], edges["kind"], edges["identity"] = a, b, kind, identity
    return edges


def _given_edges(links: pa.Table, sequences: SequenceNumbers) -> np.ndarray:
    """An id names a protein, or else the sequence that a deleted entry had."""
    size = len(sequences.of_protein)
    node = np.concatenate([np.arange(size), size + sequences.of_state])
    a, b = (positions(links[end], sequences.accessions) for end in "ab")
    known = (a >= 0) & (b >= 0)
    return _edges(node[a[known]], node[b[known]], GIVEN)


def _names_after_members(accessions: Column, given: pa.Array) -> pa.ChunkedArray:
    prefix = "linked_"
    while pc.any(pc.starts_with(given, prefix)).as_py():
        prefix += "_"
    return pc.binary_join_element_wise(prefix, accessions, "")
