"""The nearest train row of a row with several members: that of the highest mean similarity."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from grimm.base.arrays import Column, Mask, distinct, numpy
from grimm.core.members.several import Pool, Several
from grimm.schemas.engine import Engine
from grimm.similarity import members
from grimm.similarity.questions import related_pairs
from grimm.similarity.settings import Search

# Of a member's relatives in train, so many count. The others are taken to be unrelated.
CLOSEST = 5
_QUERIES_AT_ONCE = 2000
_NONE = np.arange(0), np.arange(0), np.zeros(0)


def nearest_rows(
    several: Several, cells: Column, queries: Mask, targets: Mask, search: Search
) -> tuple[pa.Table, Engine]:
    """As `nearest`. Two members of one kind may stand in either order."""
    pools, size, engine = Pool.all_of(cells, several), len(cells), members.ENGINE
    related = []
    for pool in pools:
        asked, known = (
            distinct(pool.member[rows[:, pool.row].any(axis=0)]) for rows in (queries, targets)
        )
        sides = pool.values.take(asked), pool.values.take(known)
        if pool.kind.is_aligned:
            pairs, engine = related_pairs(*sides, search, molecule=pool.kind.name)
            query, target, alike = (numpy(pairs[name]) for name in ("query", "target", "identity"))
        else:
            query, target, alike = map(
                np.concatenate, zip(_NONE, *pool.kind.related(*sides), strict=True)
            )
        related.append([asked[query], known[target], alike])
    mentions = np.bincount(np.concatenate([pool.row for pool in pools]), minlength=size)
    columns = list(range(len(several.kinds)))
    is_symmetric = len(columns) == 2 and len(pools) == 1
    found = [members.NEAREST.empty_table()]
    for fold, (asked, known) in enumerate(zip(queries, targets, strict=True)):
        to_members, to_rows = {}, {}
        for pool, pairs in zip(pools, related, strict=True):
            closest = _closest(pool, known, *pairs)
            for column in np.unique(pool.column).tolist():
                own = pool.column == column
                has = sparse.csr_array(
                    (np.ones(own.sum()), (pool.row[own], pool.member[own])),
                    (size, len(pool.values)),
                )
                to_members[column] = has @ closest
                to_rows[column] = (sparse.diags_array(known.astype(float)) @ has).T.tocsr()
        for rows in np.array_split(np.flatnonzero(asked), asked.sum() // _QUERIES_AT_ONCE + 1):
            straight: sparse.csr_array
            straight, *swapped = (
                sum(to_members[a][rows] @ to_rows[b] for a, b in zip(columns, order, strict=True))
                for order in (columns, columns[::-1])[: 1 + is_symmetric]
            )
            scores = (straight.maximum(swapped[0]) if swapped else straight).tocoo()
            query, target = rows[scores.row], scores.col
            mean = (scores.data / np.maximum(mentions[query], mentions[target])).round(9)
            # One key sorts by the mean, and then by the lowest row.
            best = np.full(size, -1)
            np.maximum.at(
                best, query, (mean * 1e9).round().astype(np.int64) * size + size - 1 - target
            )
            hit = rows[best[rows] >= 0]
            mean, rest = np.divmod(best[hit], size)
            table = [np.full(len(hit), fold), hit, size - 1 - rest, mean / 1e9, 0.0 * hit]
            found.append(pa.table(table, schema=members.NEAREST))
    return pa.concat_tables(found), engine


def _closest(
    pool: Pool, known: Mask, query: np.ndarray, target: np.ndarray, similarity: np.ndarray
) -> sparse.csr_array:
    size = len(pool.values)
    is_known = np.bincount(pool.member[known[pool.row]], minlength=size) > 0
    order = np.lexsort((target, query != target, -similarity, query))
    order = order[is_known[target[order]]]
    rank = np.arange(len(order)) - np.searchsorted(query[order], query[order])
    kept = order[rank < CLOSEST]
    return sparse.csr_array((similarity[kept], (query[kept], target[kept])), (size, size))
