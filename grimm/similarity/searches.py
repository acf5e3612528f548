"""The three searches, each started from the most that the cache can give it."""

import numpy as np

from grimm.base.files import lock
from grimm.similarity import cache
from grimm.similarity.engines import Engine, sizes, work
from grimm.similarity.goals import Components, Goal, Nearest
from grimm.similarity.pairs import NO_PAIRS, Array
from grimm.similarity.sequences import Sequences
from grimm.similarity.settings import Search
from grimm.similarity.shards import Scope, renumber, run

QUERY, TARGET = 1, 2  # the bits of a sequence's role
# Up to this size, a search keeps every related pair, which answers any later question.
LISTED_SIZE = 10_000_000


def _facing(x: int, y: int) -> bool:
    return bool((x & QUERY and y & TARGET) or (x & TARGET and y & QUERY))


def _newly_facing(x: int, y: int) -> bool:
    """For kinds that hold today's role, and above it the role in an earlier search."""
    return _facing(x, y) and not _facing(x >> 2, y >> 2)


def _lists_pairs(sequences: Sequences, engine: Engine) -> bool:
    # What `seeded` proposes depends on the threshold.
    return engine.record.name != "seeded" and sizes(sequences).sum() <= LISTED_SIZE


def all_pairs(
    sequences: Sequences, queries: Array, targets: Array, engine: Engine, search: Search
) -> Array:
    """At least every related pair of a query and a target, itself included, each pair once."""
    size, everyone = sizes(sequences), np.ones(len(sequences), bool)
    listed = _lists_pairs(sequences, engine)
    if listed and work(size, queries, targets) > work(size, everyone, everyone) / 2:
        queries = targets = everyone  # for less than twice the cost, it serves every recipe
    roles = QUERY * queries + TARGET * targets
    folder = cache.folder(engine.record, "pairs")
    path = folder / f"{cache.key(sequences.digests, roles)}.npz"
    with lock(path):
        if entry := cache.read(path):
            return entry["pairs"]
        known, pairs, saving = np.zeros_like(roles), NO_PAIRS, 0.0
        for entry in cache.recent(folder):
            rows, old = sequences.find(entry["digests"]), np.zeros_like(roles)
            old[rows[rows >= 0]] = entry["roles"][rows >= 0]
            old &= roles
            if (cells := work(size, old & QUERY > 0, old & TARGET > 0)) > saving:
                known, pairs, saving = old, renumber(entry["pairs"], rows), cells
        facing = np.array([[_facing(x, y) for x in range(4)] for y in range(4)])
        pairs = pairs[facing[known[pairs["a"]], known[pairs["b"]]]]

        scope = Scope(4 * known + roles, _newly_facing, everyone)
        goal = Goal(sequences.lengths, np.arange(len(sequences)), 0.0)
        new = run(sequences, scope, goal, engine, search, "pairs")
        selves = _selves(sequences, (roles == QUERY | TARGET) & (known != roles))
        pairs = np.concatenate([pairs, new, selves])
        if (known != roles).any():
            cache.write(path, {"digests": sequences.digests, "roles": roles, "pairs": pairs})
        return pairs


def _selves(sequences: Sequences, chosen: Array) -> Array:
    if not chosen.any():
        return NO_PAIRS
    from grimm.similarity.align import align

    rows = np.flatnonzero(chosen)
    pairs = align(sequences, rows, rows, columns=True)
    pairs["identical"] = pairs["columns"] = sequences.lengths[rows]  # even with X at an end
    return pairs


def _components(sequences: Sequences, threshold: float) -> Components:
    return Components(sequences.lengths, np.arange(len(sequences)), threshold)


def components(
    sequences: Sequences, threshold: float, engine: Engine, search: Search
) -> tuple[Array, Array]:
    """Each sequence's single-linkage cluster, and links that span the clusters."""
    goal, everyone = _components(sequences, threshold), np.ones(len(sequences), bool)
    if _lists_pairs(sequences, engine):
        links = goal.add(all_pairs(sequences, everyone, everyone, engine, search))
        return goal.groups, links
    folder = cache.folder(engine.record, "links")
    path = folder / f"{cache.key(sequences.digests, np.array(threshold))}.npz"
    with lock(path):
        if entry := cache.read(path):
            return entry["clusters"], entry["links"]
        known, unsettled, regions = [NO_PAIRS], everyone, np.zeros(len(sequences), int)
        for entry in cache.recent(folder):
            rows = sequences.find(entry["digests"])
            clusters = np.full(len(sequences), -1)
            clusters[rows[rows >= 0]] = entry["clusters"][rows >= 0]
            if entry["threshold"] >= threshold:  # its links hold here too
                known.append(goal.add(renumber(entry["links"], rows)))
            elif (clusters >= 0).all() and len(np.unique(clusters)) > len(np.unique(regions)):
                regions = clusters  # no link here leaves a cluster of a lower threshold
            if entry["threshold"] == threshold:
                unsettled = min(unsettled, _unsettled(clusters, goal.groups), key=np.count_nonzero)

        scope = Scope(unsettled, lambda x, y: bool(x or y), regions)
        # Checkpoints hold the links found since, so they fit only the same starting point.
        first = np.unique(goal.groups, return_index=True, return_inverse=True)
        name = f"links {threshold} {cache.key(first[1][first[2]])}"
        links = np.concatenate([*known, run(sequences, scope, goal, engine, search, name)])
        entry = {"digests": sequences.digests, "clusters": goal.groups, "links": links}
        cache.write(path, entry | {"threshold": np.array(threshold)})
        return goal.groups, links


def _unsettled(old_clusters: Array, groups: Array) -> Array:
    """The sequences to search again: the new ones, and those that a deletion cut off.

    Two of the others are either joined already, or were in different clusters and have no link.
    """
    order = np.lexsort((groups, np.bincount(groups)[groups]))
    largest_piece = np.full(old_clusters.max(initial=0) + 2, -1)
    last = len(order) - 1 - np.unique(old_clusters[order][::-1], return_index=True)[1]
    largest_piece[old_clusters[order[last]]] = groups[order[last]]
    return (old_clusters < 0) | (groups != largest_piece[old_clusters])


def in_any_fold(masks: Array) -> Array:
    return np.logical_or.reduce(masks)


def best_pairs(
    sequences: Sequences, queries: Array, targets: Array, engine: Engine, search: Search
) -> Array:
    """At least the pairs of highest identity for each fold and query."""
    is_query, is_target = in_any_fold(queries), in_any_fold(targets)
    if _lists_pairs(sequences, engine):
        return all_pairs(sequences, is_query, is_target, engine, search)
    name = cache.key(sequences.digests, queries, targets)
    path = cache.folder(engine.record, "nearest") / f"{name}.npz"
    with lock(path):
        if entry := cache.read(path):
            return entry["pairs"]
        # Sequences that are queries and targets in the same folds do not face each other.
        roles = np.packbits(np.concatenate([queries, targets]), axis=0)
        groups = np.unique(roles, axis=1, return_inverse=True)[1]
        both = in_any_fold(queries & targets)
        groups[both] = len(groups) + np.flatnonzero(both)
        goal = Nearest(sequences.lengths, groups, 0.0, targets, np.where(queries, 0.0, np.inf))
        selves = goal.add(_selves(sequences, both))
        scope = Scope(QUERY * is_query + TARGET * is_target, _facing, np.zeros(len(sequences), int))
        pairs = np.concatenate(
            [selves, goal.add(run(sequences, scope, goal, engine, search, name))]
        )
        cache.write(path, {"pairs": pairs})
        return pairs
