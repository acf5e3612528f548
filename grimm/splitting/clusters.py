"""Clusters from given ids, identical sequences and links, joined by single linkage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Ints,
    Mask,
    components,
    exploded,
    numpy,
    positions,
    ranks,
    sorted_codes,
)
from grimm.similarity import Linkage


@dataclass(frozen=True)
class SequenceNumbers:
    """The sequences of a release and of its past, numbered so that equal ones are the same.

    A sequence that was trained on and then deleted still rules out its relatives.
    """

    texts: pa.ChunkedArray
    """The proteins' sequences, then the past states'."""
    of_protein: Ints
    of_state: Ints
    past_ids: tuple[Ints, pa.Array]
    """Past sequences whose entries the recipe now filters out, with those entries' cluster ids."""

    @classmethod
    def of(
        cls, proteins: pa.Table, states: pa.Table | None, passed_over: pa.Table
    ) -> "SequenceNumbers":
        chunks = proteins["sequence"].chunks + (states["sequence"].chunks if states else [])
        numbers = ranks(texts := pa.chunked_array(chunks))
        of_state = numbers[len(proteins) :]
        past_ids: tuple[Ints, pa.Array] = np.arange(0), pa.array([], pa.string())
        if states and "given" in passed_over.column_names:
            entry = pc.index_in(states["accession"], passed_over["accession"].combine_chunks())
            state, ids = exploded(passed_over["given"].take(entry))
            past_ids = of_state[state], ids
        return cls(texts, numbers[: len(proteins)], of_state, past_ids)

    def __len__(self) -> int:
        return int(max(self.of_protein.max(), self.of_state.max(initial=0))) + 1

    @cached_property
    def distinct(self) -> pa.ChunkedArray:
        numbers = np.concatenate([self.of_protein, self.of_state])
        return self.texts.take(np.unique(numbers, return_index=True)[1])


@dataclass(frozen=True)
class Clusters:
    of_protein: Ints
    """Numbered by first member, so that nothing depends on the ids' names."""
    of_sequence: Ints
    """-1 for a past sequence without a relative, and where sequences bind nothing."""
    names: pa.Array
    unknown: Mask
    """Proteins that nothing ties to a cluster: they could be anyone's relative."""


def join_clusters(
    proteins: pa.Table, sequences: SequenceNumbers, linkage: Linkage | None, *, by_sequence: bool
) -> Clusters:
    size, distinct = len(proteins), len(sequences)
    has_ids = "given" in proteins.column_names
    member, given = exploded(proteins["given"]) if has_ids else (np.arange(0), pa.array([], "str"))
    given_code, given_names = sorted_codes(given)

    # The nodes are the proteins, then the sequences, then the ids.
    edges = [(member, size + distinct + given_code)]
    past_sequence, past_id = sequences.past_ids[0], positions(sequences.past_ids[1], given_names)
    edges.append((size + past_sequence[past_id >= 0], size + distinct + past_id[past_id >= 0]))
    if by_sequence or linkage:
        edges.append((np.arange(size), size + sequences.of_protein))
    if linkage:
        edges.append((size + numpy(linkage.links["a"]), size + numpy(linkage.links["b"])))
    left, right = (np.concatenate(ends).astype(np.int64) for ends in zip(*edges, strict=True))
    root = components(size + distinct + len(given_names), left, right)
    first_members, of_protein = np.unique(root[:size], return_inverse=True)
    sequence_root = root[size : size + distinct]
    of_sequence = np.where(sequence_root < size, np.searchsorted(first_members, sequence_root), -1)

    lowest_id = np.full(len(first_members), len(given_names))
    np.minimum.at(lowest_id, of_protein[member], given_code)
    unnamed = lowest_id == len(given_names)
    names = pc.coalesce(
        given_names.take(pa.array(lowest_id, mask=unnamed)),
        _names_after_members(proteins["accession"].take(first_members), given_names),
    )
    unknown = unnamed[of_protein] if has_ids and not linkage else np.zeros(size, bool)
    return Clusters(of_protein, of_sequence, names, unknown)


def _names_after_members(accessions: pa.ChunkedArray, given: pa.Array) -> pa.ChunkedArray:
    prefix = "linked_"
    while pc.any(pc.starts_with(given, prefix)).as_py():
        prefix += "_"
    return pc.binary_join_element_wise(prefix, accessions, "")
