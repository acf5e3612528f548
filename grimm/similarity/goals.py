"""What a search is for. A goal says which pairs can still matter, so that the rest go unaligned."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grimm.similarity.pairs import Array, identity


@dataclass
class Goal:
    """Every related pair."""

    lengths: Array
    groups: Array  # no pair inside a group matters
    threshold: float  # nor does one at or below this identity

    def take(self, rows: Array) -> Self:
        """A copy for a search among `rows` alone."""
        return replace(self, lengths=self.lengths[rows], groups=self.groups[rows])

    def floors(self, a: Array, b: Array) -> Array:
        """The identity below which each pair does not matter."""
        return np.where(self.groups[a] == self.groups[b], np.inf, self.threshold)

    def add(self, pairs: Array) -> Array:
        """Take in related pairs, and return those worth keeping."""
        return pairs


class Components(Goal):
    """Links that span the single-linkage clusters, which `groups` grow into."""

    def add(self, pairs: Array) -> Array:
        # Boruvka's algorithm: each group takes its best link to another, until none is left.
        identities = identity(pairs, self.lengths)
        pairs = pairs[np.argsort(-identities, kind="stable")[: (identities > self.threshold).sum()]]
        kept = [pairs[:0]]
        while len(pairs := pairs[self.groups[pairs["a"]] != self.groups[pairs["b"]]]):
            ends = np.stack([self.groups[pairs["a"]], self.groups[pairs["b"]]], axis=1).ravel()
            group, end = np.unique(ends, return_index=True)
            kept.append(pairs[np.unique(end // 2)])
            parent = np.arange(self.groups.max() + 1)
            parent[group] = ends[end ^ 1]
            roots = group[(parent[parent[group]] == group) & (group < parent[group])]
            parent[roots] = roots
            while (parent != (parent := parent[parent])).any():
                pass
            self.groups = parent[self.groups]
        return np.concatenate(kept)


@dataclass
class Nearest(Goal):
    """In each fold, the targets of highest identity to each query."""

    targets: Array  # (folds, sequences)
    best: Array  # the same shape: a query's highest identity so far, and infinity for the others

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), targets=self.targets[:, rows], best=self.best[:, rows])

    def floors(self, a: Array, b: Array) -> Array:
        floors = np.full(len(a), np.inf)
        for targets, best in zip(self.targets, self.best, strict=True):
            np.minimum(floors, best[a], out=floors, where=targets[b])
            np.minimum(floors, best[b], out=floors, where=targets[a])
        return floors

    def add(self, pairs: Array) -> Array:
        a, b, identities = pairs["a"], pairs["b"], identity(pairs, self.lengths)
        for targets, best in zip(self.targets, self.best, strict=True):
            np.maximum.at(best, a, identities * targets[b])
            np.maximum.at(best, b, identities * targets[a])
        return pairs[identities >= self.floors(a, b)]
