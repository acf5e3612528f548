"""Clusters that are too large for the protocol: cut them, or say what holds them together."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, flags, numpy
from grimm.schemas.engine import Engine, Homology
from grimm.schemas.recipe import MOST_EXCLUDED, Recipe
from grimm.schemas.roles import Molecule, noun_of
from grimm.similarity import Search, crossing_links, exhaustive_seconds, single_linkage
from grimm.similarity.homologs import all_pairs_seconds, links_to_cut
from grimm.splitting.clusters import IDENTICAL, LinkGraph
from grimm.splitting.separator import separator

# A cluster is too large once it passes the protocol's size by this factor.
TOLERANCE = 1.1
# If the budget does not reach that size, the pieces may be larger, in steps of this factor.
RELAXATION = 1.5
# The estimated CPU seconds of alignment that a cut may take exhaustively, and that a note may take.
CUT_SECONDS, NOTE_SECONDS = 60, 10
# The most links among which a note looks for the bridges.
NOTE_LINKS = 500_000
# In a mutational scan, this share of a sample is this identical to one sequence, end to end.
SCAN_SHARE, SCAN_IDENTITY, SCAN_SAMPLE, SMALLEST_SCAN = 0.9, 0.8, 100, 20
NAMED = 5


@dataclass(frozen=True)
class LargeClusters:
    given: LinkGraph
    """Everything but the links by identity and homology."""
    graph: LinkGraph
    engine: Engine | None
    """What found the links by identity, if there are any."""
    homology: Homology | None
    recipe: Recipe
    molecule: Molecule
    search: Search
    find_folds: Callable[[], Ints]
    """Per sequence, a number for the folds that trained on it; -1 if no version placed it.

    What an earlier version placed cannot be excluded now.
    """
    cut_before: Mask
    """The proteins that the parent excluded as bridges."""

    def resolve(self) -> tuple[LinkGraph, list[str]]:
        """The graph to split by, and what a user should know of its large clusters."""
        if self._limit is None:
            return self.graph, []
        graph = self._cut() if self.recipe.max_excluded else self.graph
        notes, total = [], f"{self._total:,} {noun_of(self.molecule)}s"
        if excluded := int(graph.clusters.bridging.sum()):
            notes.append(
                f"Excluded {excluded:,} of {total} ({excluded / self._total:.1%}) "
                f"as bridges. The largest cluster holds {graph.clusters.sizes.max():,} instead of "
                f"{self.graph.clusters.sizes.max():,}."
            )
        if self._too_large(graph).any():
            largest = int(graph.clusters.sizes.max())
            share = f"{largest:,} of {total} ({largest / self._total:.0%})"
            problem = self.recipe.scheme.too_large(share, self.recipe)
            notes.append(f"{problem} {self._way_out()}")
        return graph, notes

    @cached_property
    def _total(self) -> int:
        return int(self.graph.clusters.placed.sum())

    @cached_property
    def _limit(self) -> int | None:
        return self.recipe.scheme.largest_cluster(self._total, self.recipe)

    def _too_large(self, graph: LinkGraph) -> Mask:
        return graph.clusters.sizes > TOLERANCE * (self._limit or math.inf)

    def _cut(self) -> LinkGraph:
        """Pieces as close to the limit as `max_excluded` allows."""
        budget = round(self.recipe.max_excluded * self._total, 6)
        # A bridge between clusters that different folds held out would put both in train.
        limit = self._limit or 0
        bridging = self._bridges_at(limit, keep_folds=True) if self._is_continued else self._bridges
        if self._proteins_with(bridging) > budget:
            bridging = self._bridges
        while self._proteins_with(bridging) > budget:
            if limit >= self.graph.clusters.sizes.max():
                return self.graph
            limit = math.ceil(RELAXATION * limit)
            bridging = self._bridges_at(limit)
        return self._with_all_links.without(bridging) if bridging.any() else self.graph

    @cached_property
    def _folds(self) -> Ints:
        return self.find_folds()

    @property
    def _is_continued(self) -> bool:
        return bool((self._folds >= 0).any())

    def _proteins_with(self, sequences: Mask) -> int:
        return int(sequences[self.graph.sequences.of_protein].sum())

    @cached_property
    def _to_cut(self) -> Mask:
        """The clusters that are too large, and those that the parent had cut."""
        clusters = self.graph.clusters
        chosen = self._too_large(self.graph) & ~self._scans
        return chosen | flags(clusters.of_protein[self.cut_before], len(chosen))

    @cached_property
    def _members(self) -> Ints:
        """The sequences of the clusters to cut."""
        cluster = self.graph.clusters.of_sequence
        return np.flatnonzero((cluster >= 0) & self._to_cut[cluster])

    @cached_property
    def _seconds(self) -> float:
        """What aligning all their pairs would take."""
        if self.engine is None or not len(self._members):
            return 0
        return exhaustive_seconds(self._texts, np.arange(len(self._texts)), molecule=self.molecule)

    @cached_property
    def _texts(self) -> pa.ChunkedArray:
        return self.graph.sequences.texts.take(self._members)

    @cached_property
    def _with_all_links(self) -> LinkGraph:
        """The graph's links only span each cluster, and a cut must break every one."""
        graph, members = self.graph, self._members

        def numbered(links: pa.Table) -> pa.Table:
            own = {name: numpy(links[name]) for name in links.column_names}
            return pa.table(own | {end: members[own[end]] for end in "ab"})

        if self.engine and self.recipe.identity and len(members):
            links, _ = crossing_links(
                self._texts,
                np.arange(len(members)),
                self.recipe.identity,
                self.search,
                exhaustive=self.engine.exhaustive or self._seconds <= CUT_SECONDS,
                molecule=self.molecule,
            )
            graph = graph.with_links(numbered(links))
        if self.homology and len(members):
            links = links_to_cut(self._texts, self.homology, self.search)
            graph = graph.with_homologs(numbered(links))
        return graph

    @cached_property
    def _node(self) -> Ints:
        """Each node, but a protein's sequence for the protein: the two go together."""
        first = self.graph.first_sequence
        others = np.arange(first, len(self.graph))
        return np.concatenate([first + self.graph.sequences.of_protein, others])

    @cached_property
    def _edges_to_cut(self) -> np.ndarray:
        graph = self._with_all_links
        roots = flags(graph.root[graph.first_sequence + self._members], len(graph))
        return graph.edges[roots[graph.root[graph.edges["a"]]]]

    @cached_property
    def _bridges(self) -> Mask:
        return self._bridges_at(self._limit or 0)

    def _bridges_at(self, limit: int, *, keep_folds: bool = False) -> Mask:
        """The sequences to take out for pieces of up to `limit` proteins."""
        graph, first = self._with_all_links, self.graph.first_sequence
        bridging = np.zeros(len(graph.sequences), bool)
        if not len(self._members):
            return bridging
        node, edges = self._node, self._edges_to_cut
        nodes, ends = np.unique(node[np.concatenate([edges["a"], edges["b"]])], return_inverse=True)
        a, b = np.split(ends, 2)
        weights = np.bincount(node[:first], minlength=len(graph))[nodes]
        folds = np.concatenate([self._folds, np.full(len(graph.ids), -1)])[nodes - first]
        removable = (weights > 0) & (weights <= limit) & (folds < 0)
        stay_out = removable & flags(node[:first][self.cut_before], len(graph))[nodes]
        colours = folds if keep_folds else np.full(len(nodes), -1)
        removed = separator(weights, a, b, removable, limit, stay_out, colours)
        bridging[nodes[removed] - first] = True
        return bridging

    @cached_property
    def _scans(self) -> Mask:
        """The large clusters that consist of variants of one sequence."""
        scans = self._too_large(self.graph)
        for cluster in np.flatnonzero(scans).tolist():
            scans[cluster] = self.engine is not None and self._is_scan(cluster)
        return scans

    def _is_scan(self, cluster: int) -> bool:
        members = np.flatnonzero(self.graph.clusters.of_sequence == cluster)
        if len(members) < SMALLEST_SCAN:
            return False
        sample = self.graph.sequences.texts.take(members[:: math.ceil(len(members) / SCAN_SAMPLE)])
        lengths, rows = numpy(pc.binary_length(sample)), np.arange(len(sample))
        middle = np.argsort(lengths, kind="stable")[len(sample) // 2]
        links, _ = crossing_links(
            sample,
            rows,
            SCAN_IDENTITY,
            self.search,
            exhaustive=True,
            queries=rows == middle,
            molecule=self.molecule,
        )
        shorter, longer = np.sort([lengths[numpy(links[end])] for end in "ab"], axis=0)
        variants = (shorter >= SCAN_IDENTITY * longer).sum()
        return bool(1 + variants >= SCAN_SHARE * len(sample))

    def _way_out(self) -> str:
        if self._scans[self.graph.clusters.sizes.argmax()]:
            return (
                "Its sequences are variants of one, as in a mutational scan, and no bound on "
                "identity can part them. To hold out positions, give --mutants COLUMN or "
                "--wild-type SEQUENCE."
            )
        seconds = self._seconds + (all_pairs_seconds(self._texts) if self.homology else 0)
        is_quick = seconds <= NOTE_SECONDS and len(self._edges_to_cut) <= NOTE_LINKS
        ways = [self._exclusion() if is_quick or self.recipe.max_excluded else self._most_linked()]
        tests_all = "test" in self.recipe.partitions
        if (is_quick or tests_all) and (higher := self._threshold()):
            result = "gives even folds" if tests_all else "leaves no cluster too large"
            ways.append(f"The lowest threshold that {result} is {higher:g}.")
        return " ".join(ways)

    def _exclusion(self) -> str:
        excluded = self._proteins_with(self._bridges)
        share = math.ceil(1000 * excluded / self._total) / 1000
        rest = self._with_all_links.without(self._bridges)
        if self._too_large(rest).any() or not self.recipe.max_excluded < share < MOST_EXCLUDED:
            new = " new" if self._is_continued else ""
            return f"Excluding a few{new} sequences does not cut it: --max-excluded cannot help."
        names = self._names(self._by_links(self._with_all_links, self._bridges))
        return f"It is held together by {names}; --max-excluded {share:g} cuts it there."

    def _most_linked(self) -> str:
        members = flags(self._members, len(self.graph.sequences))
        names = self._names(self._by_links(self.graph, members)[:NAMED])
        return (
            f"Its most linked sequences are {names}. "
            "--max-excluded SHARE finds those that hold it together, and leaves them out."
        )

    def _by_links(self, graph: LinkGraph, sequences: Mask) -> Ints:
        """These sequences, from the one with the most links down."""
        links = graph.edges[graph.edges["kind"] != IDENTICAL]
        ends = self._node[np.concatenate([links["a"], links["b"]])]
        degree = np.bincount(ends, minlength=len(graph))
        chosen = np.flatnonzero(sequences)
        return chosen[np.argsort(-degree[graph.first_sequence + chosen], kind="stable")]

    def _names(self, sequences: Ints) -> str:
        numbers = self.graph.sequences
        names = numbers.accessions.take(numbers.first_row[sequences[:NAMED]]).to_pylist()
        more = f" and {len(sequences) - NAMED:,} more" if len(sequences) > NAMED else ""
        return ", ".join(names) + more

    def _threshold(self) -> float | None:
        """The lowest identity, in steps of 0.05, at which no cluster is too large."""
        if self.recipe.identity is None or self.homology or self._too_large(self.given).any():
            return None
        graph = self.graph
        for threshold in (percent / 100 for percent in range(5, 100, 5)):
            # The links that are known may keep a cluster too large, which spares a search.
            if threshold <= self.recipe.identity or self._too_large(graph.above(threshold)).any():
                continue
            texts = graph.sequences.texts
            linkage = single_linkage(texts, threshold, self.search, molecule=self.molecule)
            if not self._too_large(graph := self.given.with_links(linkage.links)).any():
                return threshold
        return None
