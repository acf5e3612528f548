"""What a search is for. A goal says which candidates can still matter, so the rest go unaligned."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from grimm.base.arrays import components, flags
from grimm.similarity.pairs import (
    FULL,
    NO_ALIGNMENTS,
    Array,
    ceiling_of,
    ends,
    from_level,
    identity,
    level_of,
    slack_factor,
)
from grimm.similarity.sequences import Sequences

# To tune these two, which change no cluster or neighbour, run benchmarks/constants.py.
FEW = 200  # candidates, which are aligned at once rather than in rounds
SMALLEST_BATCH = 20_000  # candidates, up to which several levels are settled together


@dataclass
class Goal:
    """Every related pair of sequences from different groups."""

    lengths: Array
    groups: Array
    needs_columns: ClassVar[bool] = True

    def take(self, rows: Array) -> Self:
        """A copy for a search among `rows` alone."""
        return replace(self, lengths=self.lengths[rows], groups=self.groups[rows])

    @property
    def lowest_level(self) -> int:
        """No candidate below it is wanted."""
        return 0

    def wants(self, candidates: Array) -> Array:
        a, b = ends(candidates)
        return np.asarray(self.groups[a] != self.groups[b])

    def likeliest(self, candidates: Array) -> Array:
        """Which candidates to align first, because their results may spare the others."""
        return np.ones(len(candidates), bool)

    def add(self, related: Array) -> Array:
        """Take in alignments of related pairs, and return those worth keeping."""
        return related


@dataclass
class Facing(Goal):
    """Every related pair of a query and a target."""

    queries: Array
    targets: Array

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), queries=self.queries[rows], targets=self.targets[rows])

    def wants(self, candidates: Array) -> Array:
        a, b = ends(candidates)
        return np.asarray((self.queries[a] & self.targets[b]) | (self.targets[a] & self.queries[b]))


@dataclass
class AllLinks(Goal):
    """Every related pair from different groups with an identity above a threshold."""

    threshold: float
    slack: float  # see `engines.slack`; a short sequence gets more
    needs_columns = False

    @cached_property
    def _floors(self) -> Array:
        floors = (self.threshold - self.slack * slack_factor(self.lengths)) * FULL - 1
        return np.clip(floors, -1, FULL).astype(np.int32)

    @property
    def lowest_level(self) -> int:
        return int(level_of(self._floors.clip(0).min(initial=FULL)))

    def wants(self, candidates: Array) -> Array:
        a, b = ends(candidates)
        reaches = ceiling_of(candidates) > np.minimum(self._floors[a], self._floors[b])
        return np.asarray(reaches & (self.groups[a] != self.groups[b]))

    def add(self, related: Array) -> Array:
        return np.asarray(related[identity(related, self.lengths) > self.threshold])


class SpanningLinks(AllLinks):
    """Links that span the single-linkage clusters, which `groups` grow into."""

    @classmethod
    def of(cls, lengths: Array, threshold: float, slack: float) -> Self:
        """With each sequence in a group of its own."""
        return cls(lengths, np.arange(len(lengths)), threshold, slack)

    def likeliest(self, candidates: Array) -> Array:
        return self._best_of_each_group(*ends(candidates), ceiling_of(candidates))

    def add(self, related: Array) -> Array:
        # Boruvka's algorithm: each group takes its best link to another, until none is left.
        links, kept = super().add(related), [NO_ALIGNMENTS]
        while len(links := links[self.groups[links["a"]] != self.groups[links["b"]]]):
            heights = (identity(links, self.lengths) * FULL).astype(np.int64)
            best = links[self._best_of_each_group(links["a"], links["b"], heights)]
            joined = components(
                self.groups.max() + 1, self.groups[best["a"]], self.groups[best["b"]]
            )
            self.groups = joined[self.groups]
            kept.append(best)
        return np.concatenate(kept)

    def _best_of_each_group(self, a: Array, b: Array, heights: Array) -> Array:
        """No two pairs rank the same, so the chosen ones form no cycle."""
        ranks = heights * len(a) + np.arange(len(a))
        best = np.full(self.groups.max() + 1, -1)
        for end in (a, b):
            np.maximum.at(best, self.groups[end], ranks)
        chosen = np.zeros(len(a), bool)
        chosen[best[best >= 0] % len(a)] = True
        return chosen


@dataclass
class FirstLinks(AllLinks):
    """One link for each `unlinked` sequence, to a `fixed` one. Each of the two fills a block."""

    fixed: Array
    unlinked: Array

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), fixed=self.fixed[rows], unlinked=self.unlinked[rows])

    def wants(self, candidates: Array) -> Array:
        a, b = ends(candidates)
        return np.asarray(super().wants(candidates) & (self.unlinked[a] | self.unlinked[b]))

    def likeliest(self, candidates: Array) -> Array:
        return self._best_of_each(*ends(candidates), ceiling_of(candidates))

    def add(self, related: Array) -> Array:
        links = super().add(related)
        links = links[self._best_of_each(links["a"], links["b"], identity(links, self.lengths))]
        self.unlinked[links["a"]] = self.unlinked[links["b"]] = False
        return np.asarray(links)

    def _best_of_each(self, a: Array, b: Array, heights: Array) -> Array:
        order = np.argsort(-heights, kind="stable")
        _, first = np.unique(np.where(self.unlinked[a], a, b)[order], return_index=True)
        return flags(order[first], len(a))


@dataclass(frozen=True)
class Shard:
    """All pairs between two blocks of sequences, or within one. A block is in order of length."""

    sequences: Sequences
    second: int  # where the second block begins; 0 if there is one block
    goal: Goal
    threads: int
    # Takes the share of the work that is done. A shard on a cluster has none.
    on_progress: Callable[[float], None] | None = None
    part: int = 0  # of the prefilter's work on these pairs

    def report(self, share: float) -> None:
        if self.on_progress:
            self.on_progress(share)

    @property
    def first_end(self) -> int:
        return self.second or len(self.sequences)


def settle(
    goal: Goal,
    candidates: Array,
    relate: Callable[[Array], Array],
    on_progress: Callable[[int], object] = lambda _: None,
) -> Array:
    """Align candidates until the goal wants no more, and return what it kept.

    They must be sorted by level. The highest go first, since their results spare the most.
    """
    left = candidates[from_level(candidates, goal.lowest_level) :]
    kept = [NO_ALIGNMENTS]
    while before := len(left):
        batch: list[Array] = []
        while len(left) and sum(map(len, batch)) < SMALLEST_BATCH:
            left, level = np.split(left, [from_level(left, int(level_of(left[-1])))])
            batch.append(level[goal.wants(level)])
        kept.append(_in_rounds(goal, np.sort(np.concatenate(batch), kind="stable"), relate))
        on_progress(before - len(left))
    return np.concatenate(kept)


def _in_rounds(goal: Goal, candidates: Array, relate: Callable[[Array], Array]) -> Array:
    """Align the likeliest candidates, then those that are still wanted, and so on."""
    kept, spared_many = [NO_ALIGNMENTS], True
    while len(candidates):
        chosen = goal.likeliest(candidates) | (len(candidates) <= FEW)
        if not spared_many:  # the last round ruled out few candidates, so take half of the rest
            ceilings = ceiling_of(candidates)
            chosen[np.argsort(-ceilings, kind="stable")[: len(ceilings) // 2]] = True
        kept.append(goal.add(relate(candidates[chosen])))
        rest = candidates[~chosen]
        candidates = rest[goal.wants(rest)]
        spared_many = len(rest) - len(candidates) > chosen.sum() / 2
    return np.concatenate(kept)
