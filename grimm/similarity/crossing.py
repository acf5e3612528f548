"""A second opinion on a split: links across its partitions, found without cache or index."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, flags, numpy
from grimm.core.members import member_kind
from grimm.schemas.engine import Engine
from grimm.similarity import members
from grimm.similarity.engines import Builtin, Prefilter, Seeded, choose, slack, work
from grimm.similarity.goals import AllLinks
from grimm.similarity.molecules import RULE, molecule_named
from grimm.similarity.pairs import Array, both_ways, ends, identity
from grimm.similarity.sequences import Sequences, by_input_rows, distinct_sequences
from grimm.similarity.settings import Search
from grimm.similarity.shards import Scope, search_directly
from grimm.similarity.workers import running

# Of one core with AVX2: `engines.work` of a table, over the CPU seconds that
# benchmarks/constants.py gives for it with --engine builtin.
CELLS_PER_SECOND = 1.2e10
MORE_SLACK = 1.5  # a second opinion trusts the likely ceilings less than the first did
ABSENT, SEVERAL = -1, -2  # a distinct sequence's group in a fold, if its rows have none or several


@dataclass
class Crossing(AllLinks):
    """Links that some fold has in two groups."""

    places: Array  # (folds, sequences)

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), places=self.places[:, rows])

    def wants(self, candidates: Array) -> Array:
        wanted = super().wants(candidates)
        a, b = ends(candidates[wanted])
        wanted[wanted] = _apart(self.places, a, b)
        return wanted


def crossing_links(
    sequences: Column,
    groups: Array,
    threshold: float,
    search: Search,
    *,
    exhaustive: bool,
    queries: Array | None = None,
    molecule: str = "protein",
    rule: int = RULE,
) -> tuple[pa.Table, Engine]:
    """The pairs linked at `threshold` that some fold puts in different groups.

    `groups` has a row for each fold, and is negative where a sequence takes no part. With a mask of
    `queries`, only their pairs are searched. Columns: a and b (input rows, a < b) and identity.
    """
    groups = np.maximum(np.atleast_2d(groups), ABSENT)
    if not (kind := member_kind(molecule)).is_aligned:
        return members.crossing(kind, sequences, groups, threshold), members.ENGINE
    unique, rows = distinct_sequences(sequences, molecule_named(molecule, rule))
    prefilter: Prefilter
    if exhaustive:
        prefilter = Builtin()
    elif search.engine in (None, "seeded"):
        prefilter = Seeded(unique.molecule.patterns.thorough())
    else:
        prefilter = choose(search.engine, work(unique), unique.molecule)
    places = _places(groups, rows, len(unique))
    # Sequences that are together in every fold need no look at all.
    together = np.unique(places, axis=1, return_inverse=True)[1].ravel()
    # A sequence whose rows lie in several groups is apart from every other, and from itself.
    divided = np.flatnonzero((places == SEVERAL).any(axis=0))
    together[divided] = len(unique) + divided
    margin = MORE_SLACK * slack(prefilter.record, threshold)
    goal = Crossing(unique.lengths, together, threshold, margin, places)
    scope = _scope(unique, rows, groups, queries)
    with running(search, None) as runner:
        links = both_ways(search_directly(unique, scope, goal, prefilter, runner))

    pairs = {
        "a": np.concatenate([links["a"], divided]),
        "b": np.concatenate([links["b"], divided]),
        "identity": np.concatenate([identity(links, unique.lengths), np.ones(len(divided))]),
    }
    table = by_input_rows(pa.table(pairs), rows, rows)
    a, b = numpy(table["a"]), numpy(table["b"])
    asked = True if queries is None else queries[a] | queries[b]
    return table.filter((a < b) & _apart(groups, a, b) & asked), replace(
        prefilter.record, rule=rule
    )


def exhaustive_seconds(
    sequences: Column, groups: Array, *, queries: Array | None = None, molecule: str = "protein"
) -> float:
    """The CPU seconds that an exhaustive `crossing_links` takes, estimated from the input alone."""
    if not member_kind(molecule).is_aligned:
        return 0
    unique, rows = distinct_sequences(sequences, molecule_named(molecule))
    scope = _scope(unique, rows, np.atleast_2d(groups), queries)
    return work(unique, scope.queries, scope.targets) / CELLS_PER_SECOND


def _scope(unique: Sequences, rows: Array, groups: Array, queries: Array | None) -> Scope:
    present = (groups >= 0).any(axis=0)
    asked = present if queries is None else present & queries
    return Scope(flags(rows[asked], len(unique)), flags(rows[present], len(unique)))


def _places(groups: Array, rows: Array, count: int) -> Array:
    places = np.full((len(groups), count), ABSENT)
    for place, group in zip(places, groups, strict=True):
        np.maximum.at(place, rows, group)
        place[rows[(group >= 0) & (group != place[rows])]] = SEVERAL
    return places


def _apart(places: Array, a: Array, b: Array) -> Array:
    apart = np.zeros(len(a), bool)
    for place in places:
        x, y = place[a], place[b]
        apart |= (x != ABSENT) & (y != ABSENT) & ((x != y) | (x == SEVERAL))
    return apart
