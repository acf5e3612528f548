"""Put clusters in groups so that many rows have all their members in one, by simulated annealing.

Each group gets its share of those rows, and the input's mix of strata. The moves are accepted by
threshold and drawn from a generator of our own, so every machine gives the same groups.
"""

from typing import Any

import numba
import numpy as np

from grimm.base.arrays import Ints, Mask, components, distinct_pairs
from grimm.protocols.protocol import Members

# The weights of a group's size and of its mix, against rows that are kept. They rise to these while
# the search cools. `benchmarks/pairs.py` prints what they give.
SIZE_WEIGHT, MIX_WEIGHT = 60.0, 40.0
# Each cluster is offered this many moves, or fewer if that would visit more rows than the limit.
SWEEPS, FEWEST_SWEEPS, VISITS = 1500, 150, 100_000_000
NO_GROUP = -1


def grouped(members: Members, allowed: Mask, shares: dict[int, float], seed: int) -> Ints:
    """Each cluster's group, among those `allowed` to it; NO_GROUP if there is none.

    `shares` has each group's rank and share. A member that need not be new may be in a group of
    lower rank than its row.
    """
    row, cluster, _, stratum, _ = members
    # Clusters that only a few rows tie to each other move as one, so none of those rows is lost.
    first = cluster[np.searchsorted(row, row)]
    root = components(len(allowed), first, cluster)
    rows = np.bincount(root[cluster[np.unique(row, return_index=True)[1]]], minlength=len(root))
    together = np.ones_like(allowed)
    np.logical_and.at(together, root, allowed)
    is_small = (rows <= max(2, min(shares.values()) * len(stratum) / 10)) & together.any(axis=1)
    heads, node = np.unique(
        np.where(is_small[root], root, np.arange(len(root))), return_inverse=True
    )
    allowed = np.where(is_small[root, None], together[root], allowed)[heads]
    return _annealed(members._replace(cluster=node[cluster]), allowed, shares, seed)[node]


def _annealed(members: Members, allowed: Mask, shares: dict[int, float], seed: int) -> Ints:
    row, cluster, must_be_new, stratum, _ = members
    # A member that need not be new has a number past all clusters', so it is last in its row.
    owner, listed = distinct_pairs(row, cluster + len(allowed) * ~must_be_new)
    clusters_of = np.searchsorted(owner, np.arange(len(stratum) + 1)), listed
    cluster, row = distinct_pairs(cluster, row)
    rows_of = np.searchsorted(cluster, np.arange(len(allowed) + 1)), row
    sweeps = int(np.clip(VISITS // max(len(row), 1), FEWEST_SWEEPS, SWEEPS))
    mix = np.bincount(stratum) / len(stratum)
    # Numba checks a signed index for being negative, each time.
    lists = (
        each.astype(np.uint32) for each in (*clusters_of, *rows_of, stratum, np.array([*shares]))
    )
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64) | np.uint64(1)
    arguments: Any = (*lists, allowed, np.array([*shares.values()]), mix, sweeps, start)
    return _anneal(*arguments)


@numba.njit(cache=True)
def _random(state: Ints) -> float:
    """From 0 to below 1, by xorshift."""
    state[0] ^= state[0] << np.uint64(13)
    state[0] ^= state[0] >> np.uint64(7)
    state[0] ^= state[0] << np.uint64(17)
    return float(state[0] >> np.uint64(11)) / 2.0**53


@numba.njit(cache=True)
def _cost(counts: Ints, shares: np.ndarray, mix: np.ndarray, rows: int, weight: float) -> float:
    kept, off, empty = rows - counts[-1].sum(), 0.0, 0
    for group in range(len(shares)):
        size, share = counts[group].sum(), shares[group]
        empty += size == 0
        excess = size - share * kept
        off += SIZE_WEIGHT * excess * excess / share
        for stratum in range(len(mix)):
            excess = (counts[group, stratum] - mix[stratum] * size) / share
            off += MIX_WEIGHT * excess * excess
    # Among few rows, an empty group would be the best balanced.
    return float(weight * off / max(kept, rows / 100) - kept + empty * 1e4 * rows)


@numba.njit(cache=True)
def _place(
    placed: Ints, rows: Ints, row_start: Ints, clusters: Ints, group: Ints, rank: Ints
) -> None:
    """Write the group that each of the rows is kept in, or the number of groups if it is lost."""
    for number in range(len(rows)):
        place, stop = row_start[rows[number]], row_start[rows[number] + np.uint32(1)]
        own = group[clusters[place]] if place < stop else NO_GROUP
        fits = own != NO_GROUP
        while (place := place + np.uint32(1)) < stop:
            member = clusters[place]
            if member < len(group):
                fits &= group[member] == own
            else:
                fits &= rank[group[member - len(group)]] <= rank[own]
        placed[number] = own if fits else len(rank)


@numba.njit(cache=True, nogil=True)
def _anneal(
    row_start: Ints,
    clusters: Ints,
    cluster_start: Ints,
    rows: Ints,
    stratum: Ints,
    rank: Ints,
    allowed: Mask,
    shares: np.ndarray,
    mix: np.ndarray,
    sweeps: int,
    state: Ints,
) -> Ints:
    groups = len(shares)
    group = np.full(len(allowed), NO_GROUP)
    for cluster in range(len(allowed)):
        chances = np.cumsum(allowed[cluster] * np.sqrt(shares))
        if chances[-1] > 0:
            group[cluster] = (chances <= _random(state) * chances[-1]).sum()
    placed, every = np.zeros(len(stratum), np.uint32), np.arange(len(stratum), dtype=np.uint32)
    _place(placed, every, row_start, clusters, group, rank)
    # The last line counts the rows that are lost.
    counts, proposed = np.zeros((groups + 1, len(mix)), np.int64), placed.copy()
    for row in every:
        counts[placed[row], stratum[row]] += 1

    free = np.flatnonzero(allowed.sum(axis=1) > 1)
    moved, hottest = counts.copy(), len(rows) / len(allowed)
    for sweep in range(sweeps):
        left = max(1 - 1.05 * sweep / sweeps, 0.0)
        weight = 0.02 + 0.98 * (1 - left) * (1 - left) * (1 - left)
        cost = _cost(counts, shares, mix, len(stratum), weight)
        for number in range(len(free)):
            cluster = int(free[number])
            old = group[cluster]
            new = (old + 1 + int(_random(state) * (groups - 1))) % groups
            if not allowed[cluster, new]:
                continue
            own = rows[cluster_start[cluster] : cluster_start[cluster + 1]]
            group[cluster] = new
            _place(proposed, own, row_start, clusters, group, rank)
            for cell in range(counts.size):  # Numba's `moved[:] = counts` is far slower
                moved.flat[cell] = counts.flat[cell]
            for place in range(len(own)):
                row = own[place]
                moved[placed[row], stratum[row]] -= 1
                moved[proposed[place], stratum[row]] += 1
            after = _cost(moved, shares, mix, len(stratum), weight)
            if after - cost < hottest * left * left * _random(state):
                cost, counts, moved = after, moved, counts
                for place in range(len(own)):
                    placed[own[place]] = proposed[place]
            else:
                group[cluster] = old
    return group
