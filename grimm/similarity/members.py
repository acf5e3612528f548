"""The same questions for the kinds of member that are not aligned, but list their related pairs."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, Ints, Mask, components, first_rows, sorted_codes
from grimm.core.members.kind import MemberKind, Related
from grimm.schemas.engine import Engine
from grimm.similarity.molecules import RULE

ENGINE = Engine("builtin", "1", exhaustive=True, rule=RULE)
_LINKS = pa.schema({"a": pa.int64(), "b": pa.int64(), "identity": pa.float64()})
NEAREST = pa.schema(
    dict.fromkeys(["fold", "query", "target"], pa.int64())
    | dict.fromkeys(["identity", "bits"], pa.float64())
)


def _links(kind: MemberKind, values: pa.Array, threshold: float) -> Iterator[Related]:
    for block in kind.related(values, values):
        linked = (block.similarity > threshold) & (block.query < block.target)
        yield Related(block.query[linked], block.target[linked], block.similarity[linked])


def linkage(kind: MemberKind, members: Column, threshold: float) -> tuple[Ints, pa.Table]:
    """Each member's cluster, and no links: a version keeps only those of single sequences."""
    number, values = sorted_codes(members)
    root: Ints = np.arange(len(values))
    for a, b, _ in _links(kind, values, threshold):
        root = components(len(values), root[a], root[b])[root]
    return np.unique(root, return_inverse=True)[1][number], _LINKS.empty_table()


def nearest(kind: MemberKind, members: Column, queries: Mask, targets: Mask) -> pa.Table:
    found = [NEAREST.empty_table()]
    for fold, (asked, known) in enumerate(zip(queries, targets, strict=True)):
        (query, asked_values), (target, known_values) = (
            sorted_codes(members.filter(mask)) for mask in (asked, known)
        )
        target_row = np.flatnonzero(known)[first_rows(target)]
        best, similarity = np.full(len(asked_values), -1), np.zeros(len(asked_values))
        for block in kind.related(asked_values, known_values):
            order = np.lexsort((target_row[block.target], -block.similarity))
            answered, first = np.unique(block.query[order], return_index=True)
            best[answered] = target_row[block.target[order[first]]]
            similarity[answered] = block.similarity[order[first]]
        hit = best[query] >= 0
        rows, query = np.flatnonzero(asked)[hit], query[hit]
        columns = [np.full(len(rows), fold), rows, best[query], similarity[query], 0.0 * rows]
        found.append(pa.table(columns, schema=NEAREST))
    return pa.concat_tables(found)


def crossing(kind: MemberKind, members: Column, groups: Ints, threshold: float) -> pa.Table:
    """A pair of rows for each two linked members that some fold has in different groups."""
    number, values = sorted_codes(members)
    found = [_LINKS.empty_table()]
    # Of the rows of each member, one in its lowest group and one in its highest, fold by fold.
    ends = []
    for group in groups:
        order = np.argsort(group, kind="stable")
        order = order[group[order] >= 0]
        low, high = np.full((2, len(values)), -1)
        low[number[order[::-1]]], high[number[order]] = order[::-1], order
        ends.append((group, low, high))
    own = np.arange(len(values))
    for a, b, similarity in (
        Related(own, own, np.ones(len(own))),
        *_links(kind, values, threshold),
    ):
        for group, low, high in ends:
            for x, y in ((low[a], high[b]), (high[a], low[b])):
                apart = (x >= 0) & (y >= 0) & (group[x] != group[y])
                pair = np.sort([x[apart], y[apart]], axis=0)
                found.append(pa.table([*pair, similarity[apart]], schema=_LINKS))
    return pa.concat_tables(found).group_by(_LINKS.names).aggregate([])
