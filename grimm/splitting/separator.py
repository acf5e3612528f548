"""Few nodes whose removal leaves a graph in pieces of limited size.

Finding the fewest is NP-hard. This finds dense communities (Louvain: Blondel et al. 2008), removes
nodes until no edge joins two of them, and puts back every node that fits (Braunstein et al. 2016).
It computes in integers and draws its own random numbers, so it gives the same on every machine.
"""

import heapq
from collections import Counter
from collections.abc import Callable

import numpy as np

from grimm.base.arrays import Ints, Mask, components, distinct_pairs, flags, random_keys

# The best of several tries is taken, as many as fit into this number of edges in all.
TRIES, EDGES_IN_ALL = 12, 150_000
# Communities are found on about this many edges at most, each of which takes some 400 bytes.
MOST_EDGES = 2_000_000
# A piece that passes the limit by this factor is as good as one within it.
SLACK = 1.05

Neighbours = list[dict[int, int]]


def separator(
    weights: Ints, a: Ints, b: Ints, removable: Mask, limit: int, stay_out: Mask, colours: Ints
) -> Mask:
    """Nodes of little weight, without which the edges `a`-`b` join no piece past `limit`.

    Only bridges are removed: nodes with edges to two of the pieces that remain. A piece that no
    bridges hold together can therefore pass the limit. `stay_out` are removed while they bridge.
    Nodes of different `colours` are kept in different pieces; -1 is no colour.
    """
    fixed = ~removable[a] & ~removable[b]
    roots, node = np.unique(components(len(weights), a[fixed], b[fixed]), return_inverse=True)
    a, b = np.sort([node[a], node[b]], axis=0)
    a, b = distinct_pairs(a[a != b], b[a != b])
    weights = np.bincount(node, weights).astype(np.int64)
    graph = _Graph(weights, _colour_of(node, colours), a, b, removable[roots], limit)
    stay_out = stay_out[roots]

    def attempt(seed: int) -> Mask:
        removed = graph.cover(graph.communities(seed), stay_out)
        removed = graph.put_back(
            removed, ~stay_out, lambda met, size: len(set(met) - {-1}) < 2 and size <= limit
        )
        return graph.put_back(removed, removed, lambda met, size: len(met) < 2)

    def cost(removed: Mask) -> tuple[int, int]:
        largest = np.bincount(graph.pieces(removed), graph.weights).max()
        return max(int(largest), int(SLACK * limit)), int(graph.weights[removed].sum())

    tries = np.clip(EDGES_IN_ALL // max(len(a), 1), 1, TRIES)
    return min(map(attempt, range(tries)), key=cost)[node]


class _Graph:
    def __init__(
        self, weights: Ints, colours: Ints, a: Ints, b: Ints, removable: Mask, limit: int
    ) -> None:
        self.colours = colours
        self.weights, self.a, self.b, self.removable, self.limit = weights, a, b, removable, limit
        self.sampled = _sampled(len(weights), a, b)
        self.neighbours = _neighbours(len(weights), *self.sampled)

    def communities(self, seed: int) -> Ints:
        """Merge nodes, then the merged nodes, while that raises the modularity."""
        community, neighbours = np.arange(len(self.weights)), self.neighbours
        degrees = np.array([len(others) for others in neighbours])
        while True:
            weights = np.bincount(community, self.weights).astype(np.int64)
            degree = np.bincount(community, degrees).astype(np.int64)
            order = np.argsort(random_keys(len(weights), seed, draw=0))
            # Coloured nodes stay where they are, so no community gets two colours.
            order = order[_colour_of(community, self.colours)[order] < 0]
            merged = _merge(
                neighbours, weights.tolist(), degree.tolist(), self.limit, order.tolist()
            )
            names, numbers = np.unique(merged, return_inverse=True)
            if len(names) == len(merged):
                return community
            community = numbers[community]
            neighbours = _neighbours(len(names), *(community[end] for end in self.sampled))

    def cover(self, community: Ints, removed: Mask) -> Mask:
        """Remove more nodes until no edge joins two communities; those with the most go first."""
        across = (community[self.a] != community[self.b]) & ~removed[self.a] & ~removed[self.b]
        left = _neighbours(len(community), self.a[across], self.b[across])
        weights = self.weights.tolist()

        def priority(node: int) -> tuple[float, int]:
            return -len(left[node]) / max(weights[node], 1), node

        removed = removed.copy()
        queue = sorted(priority(node) for node in np.flatnonzero(self.removable).tolist())
        while queue:
            stated, node = heapq.heappop(queue)
            if stated != priority(node)[0]:
                heapq.heappush(queue, priority(node))
            elif left[node]:
                removed[node] = True
                for other in left[node]:
                    del left[other][node]
        return removed

    def pieces(self, removed: Mask) -> Ints:
        intact = ~removed[self.a] & ~removed[self.b]
        return components(len(removed), self.a[intact], self.b[intact])

    def put_back(
        self, removed: Mask, may_return: Mask, fits: Callable[[list[int], int], bool]
    ) -> Mask:
        """Restore each node that `fits`, given the colours of its pieces and their joint size.

        Those that make the smallest piece come first.
        """
        piece = self.pieces(removed)
        size, parent = np.bincount(piece, self.weights, len(piece)).tolist(), piece.tolist()
        colour = _colour_of(piece, self.colours).tolist()
        out = set(np.flatnonzero(removed).tolist())
        touched = removed[self.a] | removed[self.b]
        neighbours = _neighbours(len(removed), self.a[touched], self.b[touched])

        def root(node: int) -> int:
            while parent[node] != node:
                parent[node] = parent[parent[node]]
                node = parent[node]
            return node

        queue = [(0, node) for node in np.flatnonzero(removed & may_return).tolist()]
        while queue:
            stated, node = heapq.heappop(queue)
            pieces = {root(other) for other in neighbours[node] if other not in out}
            joined = size[node] + sum(size[each] for each in pieces)
            met = [colour[each] for each in pieces]
            if stated < joined:
                heapq.heappush(queue, (joined, node))
            elif fits(met, joined):
                out.remove(node)
                size[node], colour[node] = joined, max(met, default=-1)
                for each in pieces:
                    parent[each] = node
        return flags(np.array(sorted(out), int), len(removed))


def _colour_of(group: Ints, colours: Ints) -> Ints:
    """A colour of each group's nodes, if they have any."""
    of_group = np.full(group.max(initial=-1) + 1, -1)
    np.maximum.at(of_group, group, colours)
    return of_group


def _sampled(size: int, a: Ints, b: Ints) -> tuple[Ints, Ints]:
    """Fewer edges where they are dense. A node with few keeps them all."""
    if len(a) <= MOST_EDGES:
        return a, b
    degree = (np.bincount(a, minlength=size) + np.bincount(b, minlength=size)).astype(np.uint64)
    lots = random_keys(len(a), 0, draw=1) % np.minimum(degree[a], degree[b])
    kept = lots < max(MOST_EDGES // size, 1)
    return a[kept], b[kept]


def _neighbours(size: int, a: Ints, b: Ints) -> Neighbours:
    """Each node's other nodes, with the number of edges to each."""
    neighbours: Neighbours = [{} for _ in range(size)]
    edges, counts = np.unique(np.concatenate([a * size + b, b * size + a]), return_counts=True)
    for one, other, count in np.stack([*np.divmod(edges, size), counts], 1).tolist():
        if one != other:
            neighbours[one][other] = count
    return neighbours


def _merge(
    neighbours: Neighbours, weights: list[int], degrees: list[int], limit: int, order: list[int]
) -> list[int]:
    """Move each node to the community where it raises the modularity most, until none moves."""
    community = list(range(len(weights)))
    weight_of, degree_of, all_degrees = weights.copy(), degrees.copy(), sum(degrees)
    moved = True
    while moved:
        moved = False
        for node in order:
            old, weight, degree = community[node], weights[node], degrees[node]
            weight_of[old] -= weight
            degree_of[old] -= degree
            edges = Counter({old: 0})
            for other, count in neighbours[node].items():
                edges[community[other]] += count
            gains = {
                each: count * all_degrees - degree * degree_of[each]
                for each, count in edges.items()
                if each == old or weight_of[each] + weight <= limit
            }
            community[node] = new = max(gains, key=gains.__getitem__)
            weight_of[new] += weight
            degree_of[new] += degree
            moved |= new != old
    return community
