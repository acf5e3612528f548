"""Alignments that were made before, looked up by their candidates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from grimm.similarity.pairs import (
    ALIGNMENT,
    NO_CANDIDATES,
    Array,
    ceiling_of,
    ends,
    pack,
    renumbered_candidates,
)

_SCORE_SHIFT = 32


@dataclass(frozen=True, eq=False)
class Aligned:
    candidates: Array  # sorted, each once
    results: Array  # the score, above the identical positions

    @classmethod
    def of(cls, alignments: Array) -> Self:
        candidates = pack(alignments["a"], alignments["b"], alignments["ceiling"])
        results = alignments["score"].astype(np.int64) << _SCORE_SHIFT | alignments["identical"]
        return cls._sorted(candidates, results)

    @classmethod
    def _sorted(cls, candidates: Array, results: Array) -> Self:
        order = np.argsort(candidates, kind="stable")  # quick on parts that are sorted already
        order = order[np.diff(candidates[order], prepend=-1) > 0]
        return cls(candidates[order], results[order])

    def __len__(self) -> int:
        return len(self.candidates)

    def union(self, *others: Self) -> Self:
        parts = [part for part in (self, *others) if len(part)] or [self]
        if len(parts) == 1:
            return parts[0]
        candidates = np.concatenate([part.candidates for part in parts])
        return self._sorted(candidates, np.concatenate([part.results for part in parts]))

    def renumbered(self, rows: Array) -> Self:
        """With `rows` for their numbers. A negative row drops its pairs."""
        if np.array_equal(rows, np.arange(len(rows))):
            return self
        a, b = ends(self.candidates)
        results = self.results[(rows[a] >= 0) & (rows[b] >= 0)]
        return self._sorted(renumbered_candidates(self.candidates, rows), results)

    def among(self, candidates: Array) -> tuple[Self, Array]:
        """The alignments of these sorted candidates, and the candidates that have none."""
        if not len(self):
            return self, candidates
        places = np.minimum(np.searchsorted(self.candidates, candidates), len(self) - 1)
        found = self.candidates[places] == candidates
        return type(self)(candidates[found], self.results[places[found]]), candidates[~found]

    def alignments(self) -> Array:
        alignments = np.zeros(len(self), ALIGNMENT)
        alignments["a"], alignments["b"] = ends(self.candidates)
        alignments["ceiling"] = ceiling_of(self.candidates)
        alignments["score"], alignments["identical"] = divmod(self.results, 2**_SCORE_SHIFT)
        return alignments


NOT_ALIGNED = Aligned(NO_CANDIDATES, np.empty(0, np.int64))
