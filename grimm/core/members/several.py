"""Rows with several members, or with one that is no sequence.

Such a row's `sequence` holds its members' cells, joined by "|", and its record's `molecule` names
their kinds: "row of protein, smiles". So it is stored, compared and continued like any other row.
Its `cluster` lists the clusters of the members that must be new: "protein:12 smiles:3".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Column,
    Ints,
    Mask,
    codes,
    exploded,
    numpy,
    paired,
    sorted_codes,
    whole,
)
from grimm.base.strands import comparable
from grimm.core.members.kind import MemberKind
from grimm.schemas.roles import Member

SEPARATOR = "|"
NO_CLUSTER = "none"
# Splitting copies the text.
_ROWS_AT_ONCE = 100_000


class Several(MemberKind):
    nouns = "rows"

    def __init__(self, name: str, kinds: Sequence[MemberKind]) -> None:
        self.name, self.kinds = name, kinds


@dataclass(frozen=True)
class Pool:
    """The members of one kind, in whichever column. The arrays have an entry for each mention."""

    kind: MemberKind
    values: pa.Array
    """The distinct members, sorted."""
    row: Ints
    column: Ints
    member: Ints

    @classmethod
    def all_of(cls, cells: Column, several: Several) -> list[Self]:
        pools = []
        for kind in dict.fromkeys(several.kinds):
            rows, columns, members, values = [], [], [], [pa.array([], TEXT)]
            own = [column for column, each in enumerate(several.kinds) if each is kind]
            for column, start in product(own, range(0, len(cells), _ROWS_AT_ONCE)):
                parts = pc.split_pattern(cells[start : start + _ROWS_AT_ONCE], SEPARATOR)
                row, mentioned = kind.members(pc.list_element(parts, column))
                number, distinct = codes(mentioned)
                rows.append(start + row)
                columns.append(np.full(len(row), column))
                members.append(number + sum(map(len, values)))
                values.append(whole(comparable(distinct, kind.name)).cast(TEXT))
            number, distinct = sorted_codes(pa.concat_arrays(values))
            member = number[np.concatenate(members)].astype(np.int64)
            pools.append(cls(kind, distinct, np.concatenate(rows), np.concatenate(columns), member))
        return pools

    def must_be_new(self, members: Sequence[Member]) -> Mask:
        return np.array([member.new for member in members])[self.column]


def in_any_order(cells: Column, several: Several) -> Ints:
    """A number for each row, the same if two have the same members in whichever columns."""
    number: Ints = np.zeros(len(cells), np.int64)
    for kind in dict.fromkeys(several.kinds):
        own = [column for column, each in enumerate(several.kinds) if each is kind]
        parts = (pc.list_element(pc.split_pattern(cells, SEPARATOR), column) for column in own)
        members = pa.concat_arrays([whole(comparable(part, kind.name)) for part in parts])
        for member in np.sort(codes(members)[0].reshape(len(own), -1), axis=0):
            number = paired(number, member)
    return number


def cluster_cells(row: Ints, names: pa.Array, rows: int) -> pa.Array:
    """Each row's `cluster`, from pairs of a row and a cluster's name, in the order of the rows."""
    lists = pa.ListArray.from_arrays(np.searchsorted(row, np.arange(rows + 1)), names)
    joined = pc.binary_join(lists, " ")
    return pc.if_else(pc.equal(joined, ""), NO_CLUSTER, joined)


def member_clusters(cells: Column) -> tuple[Ints, Ints]:
    """From the rows' `cluster`: pairs of a row and a cluster's number."""
    row, names = exploded(pc.split_pattern(cells, " "))
    is_one = numpy(pc.not_equal(names, NO_CLUSTER))
    return row[is_one], codes(names.filter(is_one))[0]
