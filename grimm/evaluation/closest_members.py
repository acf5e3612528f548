"""For rows with several members: each member's closest one in train."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from grimm.base.arrays import TEXT, Column, Ints, Mask, flags, numpy, whole
from grimm.base.errors import CheckFailed
from grimm.core.imported import train_rows
from grimm.core.members import kinds_in
from grimm.core.members.several import Pool
from grimm.core.table import Values
from grimm.core.version import Version
from grimm.protocols.partitions import MIXED
from grimm.schemas.engine import Engine
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search, nearest


class Closest(NamedTuple):
    """For each fold and each mention in the pool, the closest member of a train row."""

    pool: Pool
    is_in_train: Mask
    similarity: Values
    """1 for the member itself, and 0 if it has no relative there or was not asked for."""
    row: Ints
    """A train row that has it."""
    engine: Engine

    def linked(self, recipe: Recipe) -> Mask:
        threshold = self.pool.kind.threshold(recipe)
        return self.similarity > threshold if threshold else self.is_in_train


def closest_members(
    cells: Column, molecule: str, asked: Mask, in_train: Mask, search: Search
) -> Iterator[Closest]:
    for pool in Pool.all_of(cells, kinds_in(molecule)):
        wanted = np.array([flags(pool.member[own], len(pool.values)) for own in asked[:, pool.row]])
        row = np.full(wanted.shape, -1)
        for fold, own in zip(row, in_train[:, pool.row], strict=True):
            fold[pool.member[own][::-1]] = pool.row[own][::-1]
        known = row >= 0
        hits, engine = nearest(pool.values, wanted & ~known, known, search, molecule=pool.kind.name)
        fold, query, target = (numpy(hits[name]) for name in ("fold", "query", "target"))
        similarity = known.astype(float)
        similarity[fold, query], row[fold, query] = numpy(hits["identity"]), row[fold, target]
        member = pool.member
        yield Closest(pool, known[:, member], similarity[:, member], row[:, member], engine)


def refuse_linked_members(
    trained: Version, version: Version, asked: Mask, search: Search, refusal: str
) -> None:
    """A mixed row needs one member that is new, and any other all that must be."""
    rows, in_train = train_rows(trained)
    size, members = len(version.table), version.record.members
    cells = pa.chunked_array([whole(t["sequence"]).cast(TEXT) for t in (version.table, rows)])
    in_train = in_train[: len(asked)]
    sides = np.hstack([asked, in_train & False]), np.hstack([asked & False, in_train])
    has_linked, has_new = np.zeros((2, *asked.shape), bool)
    for closest in closest_members(cells, version.record.molecule, *sides, search):
        pool, linked = closest.pool, closest.linked(version.record.recipe)
        own = pool.must_be_new(members) & (pool.row < size)
        has_linked |= [flags(pool.row[own & fold], size) for fold in linked]
        has_new |= [flags(pool.row[own & ~fold], size) for fold in linked]
    leaks = asked & np.where(version.partitions[: len(asked)] == MIXED, ~has_new, has_linked)
    if leaks.any():
        raise CheckFailed(
            f"{refusal}: {leaks.sum():,} held-out rows have members that are linked to its train, "
            f"such as {version.table['accession'][int(leaks.any(axis=0).argmax())]}"
        )
