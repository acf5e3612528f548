"""Clusters from given ids, identical sequences and links, joined by single linkage."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.arrays import Ints, Mask, codes, components, exploded, flags, numpy, sorted_codes
from grimm.similarity import Linkage


@dataclass(frozen=True)
class Sequences:
    """The distinct sequences of a release and, after them, those that only its past had.

    A sequence that was trained on and then deleted still rules out its relatives.
    """

    distinct: pa.Array
    of_protein: Ints
    of_state: Ints

    @classmethod
    def of(cls, proteins: pa.Table, states: pa.Table | None) -> "Sequences":
        chunks = proteins["sequence"].chunks + (states["sequence"].chunks if states else [])
        numbers, distinct = codes(pa.chunked_array(chunks))
        return cls(distinct, numbers[: len(proteins)], numbers[len(proteins) :])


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
    proteins: pa.Table, sequences: Sequences, linkage: Linkage | None, *, by_sequence: bool
) -> Clusters:
    size, distinct = len(proteins), len(sequences.distinct)
    has_ids = "given" in proteins.column_names
    member, given = exploded(proteins["given"]) if has_ids else (np.arange(0), pa.array([], "str"))
    given_code, given_names = sorted_codes(given)

    # The nodes are the proteins, then the sequences, then the ids.
    edges = [(member, size + distinct + given_code)]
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
    unknown = unnamed[of_protein] if has_ids and not linkage else flags(np.arange(0), size)
    return Clusters(of_protein, of_sequence, names, unknown)


def _names_after_members(accessions: pa.ChunkedArray, given: pa.Array) -> pa.ChunkedArray:
    prefix = "linked_"
    while pc.any(pc.starts_with(given, prefix)).as_py():
        prefix += "_"
    return pc.binary_join_element_wise(prefix, accessions, "")
