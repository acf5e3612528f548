"""The goal of a search for each query's nearest target, in up to 64 folds at once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grimm.similarity.goals import Goal
from grimm.similarity.kernels.lanes import kernel, lowest_bit
from grimm.similarity.pairs import CEILING_BITS, FULL, ROW_BITS, Array, credited_identity, pack


@dataclass
class NearestTargets(Goal):
    query_in: Array  # a bit for each fold
    target_in: Array
    best: Array  # (sequences, folds): the highest identity so far, as a ceiling rounded down
    any_will_do: bool  # if so, every related target counts as identical
    needs_columns = False

    @classmethod
    def of(cls, lengths: Array, queries: Array, targets: Array, any_will_do: bool) -> Self:
        """From masks of shape (folds, sequences)."""
        query_in, target_in = np.zeros((2, len(lengths)), np.uint64)
        for fold in range(len(queries)):
            query_in[queries[fold]] |= np.uint64(1 << fold)
            target_in[targets[fold]] |= np.uint64(1 << fold)
        best = np.zeros((len(lengths), len(queries)), np.uint16)
        return cls(lengths, np.arange(len(lengths)), query_in, target_in, best, any_will_do)

    def take(self, rows: Array) -> Self:
        query_in, target_in, best = self.query_in[rows], self.target_in[rows], self.best[rows]
        return replace(super().take(rows), query_in=query_in, target_in=target_in, best=best)

    def wants(self, candidates: Array) -> Array:
        return self._reach(candidates, self.best)

    def likeliest(self, candidates: Array) -> Array:
        highest = self.best.copy()
        _raise(candidates, self.query_in, self.target_in, highest)
        return self._reach(candidates, highest, once=True)

    def add(self, related: Array) -> Array:
        pairs = self._by_height(related)
        _raise(pairs, self.query_in, self.target_in, self.best)
        return np.asarray(related[self._reach(pairs, self.best)])

    def best_in(self, fold: int, related: Array) -> Array:
        """The pairs that are as good as a query's best in this fold."""
        alone = replace(self, query_in=self.query_in & np.uint64(1 << fold))
        return np.asarray(related[alone.wants(self._by_height(related))])

    def _by_height(self, related: Array) -> Array:
        heights = (credited_identity(related, self.lengths) * FULL).astype(np.int64)
        return pack(related["a"], related["b"], FULL if self.any_will_do else heights)

    def _reach(self, pairs: Array, heights: Array, once: bool = False) -> Array:
        reached = np.zeros(len(pairs), bool)
        _reach(pairs, self.query_in.copy(), self.target_in, heights, once, reached)
        return reached


@kernel
def _raise(pairs: Array, query_in: Array, target_in: Array, heights: Array) -> None:
    """Raise the height of each query in each fold to that of its highest pair with a target."""
    for pair in pairs:
        a, b = pair >> (CEILING_BITS + ROW_BITS), (pair >> CEILING_BITS) & ((1 << ROW_BITS) - 1)
        for query, target in ((a, b), (b, a)):
            folds = query_in[query] & target_in[target]
            while folds:
                fold = lowest_bit(folds)
                heights[query, fold] = max(heights[query, fold], pair & FULL)
                folds &= folds - np.uint64(1)


@kernel
def _reach(
    pairs: Array, query_in: Array, target_in: Array, heights: Array, once: bool, reached: Array
) -> None:
    """Mark the pairs that reach a query's height in some fold: all, or only the first to do so."""
    for i, pair in enumerate(pairs):
        a, b = pair >> (CEILING_BITS + ROW_BITS), (pair >> CEILING_BITS) & ((1 << ROW_BITS) - 1)
        for query, target in ((a, b), (b, a)):
            folds = query_in[query] & target_in[target]
            while folds:
                fold = lowest_bit(folds)
                if pair & FULL >= heights[query, fold]:
                    reached[i] = True
                    if once:
                        query_in[query] ^= np.uint64(1) << np.uint64(fold)
                folds &= folds - np.uint64(1)
