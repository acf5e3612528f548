"""Choose each row's side by the recipe's conditions, and exclude what is linked across sides.

Only direct links count. The clusters are formed afterwards, of the rows that are left, so that each
lies on one side, as under any other protocol.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Ints, Mask, flags, numpy
from grimm.base.errors import GrimmError
from grimm.core.conditions import meets
from grimm.core.trained import TrainedOn
from grimm.protocols.partitions import (
    EXCLUDED,
    PARTITIONS,
    TEST,
    TRAIN,
    VALIDATION,
    Partitions,
    for_tuning,
    held_out,
)
from grimm.schemas.engine import Engine
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search, nearest, single_linkage
from grimm.splitting.assign import Linked
from grimm.splitting.clusters import BY_ID, GIVEN, IDENTICAL, LinkGraph
from grimm.splitting.past import Past
from grimm.splitting.selection import Selected


def link_by_rule(
    selected: Selected,
    given: LinkGraph,
    recipe: Recipe,
    search: Search,
    past: Past | None,
    *,
    needs_test: bool,
) -> Linked:
    """`given` has every link but those by identity."""
    place, nouns = selected.source.place, f"{selected.noun}s"
    wanted, notes = wanted_sides(selected, recipe)
    trained, validated = _earlier(selected, given, past)
    links = _DirectLinks(given, recipe.identity, search, selected.molecule)
    while True:
        chosen, left_out = _chosen(wanted, links, trained, validated, recipe, selected.noun)
        graph, engine, missed = links.among(chosen, trained)
        # The search for clusters can find a link that the one for neighbours passed over.
        if not len(missed):
            break
        links = replace(links, missed=np.concatenate([links.missed, missed]))
    notes += [
        f"Excluded {rows.sum():,} of {len(rows):,} {nouns}: {reason}."
        for reason, rows in left_out.items()
        if rows.any()
    ]
    notes += on_empty_sides(place, wanted, chosen, recipe, notes, needs_test=needs_test)
    return Linked(selected, graph, past, engine, notes, chosen=chosen, left_out=left_out)


def on_empty_sides(
    place: str,
    wanted: Partitions,
    chosen: Partitions,
    recipe: Recipe,
    notes: list[str],
    *,
    needs_test: bool,
    is_aligned: bool = True,
) -> Iterator[str]:
    """A warning for each side that may be empty. Any other is an error, which quotes `notes`."""
    asked = [TRAIN, TEST] if recipe.validation_where is None else [TRAIN, TEST, VALIDATION]
    for part in (part for part in asked if not (chosen == part).any()):
        problem = f"{PARTITIONS[part]} is empty."
        if part != TRAIN and not needs_test:
            yield f"Warning: {problem}"
            continue
        if (wanted == part).any() and recipe.identity and is_aligned:
            notes = [*notes, "To part close relatives, such as variants, give --identity none."]
        raise GrimmError(" ".join([f"{place}: {problem}", *notes]).removesuffix("."))


def wanted_sides(selected: Selected, recipe: Recipe) -> tuple[Partitions, list[str]]:
    """The side that the conditions give each row. One that meets both is a test row."""
    table = selected.source.take(np.flatnonzero(selected.kept))
    wanted, notes = np.full(len(table), TRAIN, np.int8), []
    for part, condition in ((TEST, recipe.test_where), (VALIDATION, recipe.validation_where)):
        if condition is None:
            continue
        answer = meets(table, condition, f"{PARTITIONS[part]}_where")
        met = numpy(answer.fill_null(False))
        note = (
            f"The condition for {PARTITIONS[part]}, `{' '.join(condition.split())}`, holds for "
            f"{met.sum():,} of {len(table):,} {selected.noun}s."
        )
        if both := (met & (wanted == TEST)).sum():
            note += f" {both:,} of them meet that for test too, which comes first."
        if answer.null_count:
            note += f" For {answer.null_count:,} it is NULL, which counts as false."
        wanted[met & (wanted == TRAIN)] = part
        notes.append(note)
    return wanted, notes


@dataclass(frozen=True)
class _Group:
    rows: Mask
    former: Mask
    """By number, the sequences that it had in earlier versions."""


def _earlier(selected: Selected, given: LinkGraph, past: Past | None) -> tuple[_Group, _Group]:
    """What earlier versions trained on, and what they validated on."""
    sequences = given.sequences
    if past is None:
        nothing = _Group(np.zeros(len(selected.table), bool), np.zeros(len(sequences), bool))
        return nothing, nothing
    roles = np.vstack([past.partitions == TRAIN, for_tuning(past.partitions)])
    secondaries = selected.side_tables["secondaries"]
    rows = TrainedOn(past.states, roles, selected.proteins, secondaries).accession
    former = [flags(sequences.of_state[states], len(sequences)) for states in roles]
    trained, validated = (
        _Group(named | had[sequences.of_protein], had)
        for named, had in zip(rows, former, strict=True)
    )
    return trained, validated


@dataclass(frozen=True)
class _DirectLinks:
    given: LinkGraph
    identity: float | None
    search: Search
    molecule: str
    missed: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """Pairs of linked sequences that the search for neighbours does not report."""

    def to(self, group: _Group, asked: Mask) -> Mask:
        """Those of the `asked` rows that have a link to a member of `group`."""
        graph, sequences = self.given, self.given.sequences
        size, number = graph.first_sequence, sequences.of_protein
        inside = np.concatenate([group.rows, group.former, np.zeros(len(graph.ids), bool)])
        a, b, kind = (graph.edges[key] for key in ("a", "b", "kind"))
        # A cluster id links all that have it.
        inside[b[(kind == BY_ID) & inside[a]]] = True
        is_link = (kind == BY_ID) | (kind == GIVEN)
        linked = flags(np.append(a[is_link & inside[b]], b[is_link & inside[a]]), len(graph))[:size]

        targets = group.former | flags(number[group.rows], len(sequences))
        near = targets.copy()
        for one, other in (self.missed.T, self.missed.T[::-1]):
            near[one[targets[other]]] = True
        # Among variants one target settles all, where finding the nearest would align every pair.
        for some in (targets & (np.cumsum(targets) == 1), targets):
            queries = flags(number[asked & ~linked], len(sequences)) & ~near
            if self.identity and queries.any() and some.any():
                hits, _ = nearest(
                    sequences.texts, queries[None], some[None], self.search, molecule=self.molecule
                )
                near[numpy(hits["query"])[numpy(hits["identity"]) > self.identity]] = True
        return np.asarray(asked & (linked | near[number]))

    def among(self, chosen: Partitions, trained: _Group) -> tuple[LinkGraph, Engine | None, Ints]:
        """The graph of the rows that are left and all that was trained on, the engine that searched
        it, and its links between two sides."""
        graph, sequences = self.given, self.given.sequences
        side = np.where(trained.rows, TRAIN, chosen)
        is_left = side != EXCLUDED
        side_of_sequence = np.where(trained.former, TRAIN, EXCLUDED)
        side_of_sequence[sequences.of_protein[is_left]] = side[is_left]
        # A given link or id at a sequence is a past entry's, and binds only if that was trained on.
        binds = np.concatenate([is_left, trained.former, np.ones(len(graph.ids), bool)])
        edges = graph.edges
        edges = edges[(binds[edges["a"]] & binds[edges["b"]]) | (edges["kind"] == IDENTICAL)]
        graph = replace(graph, edges=edges, needs_id=False)
        left = np.flatnonzero(side_of_sequence != EXCLUDED)
        if not (self.identity and len(left)):
            return graph, None, self.missed[:0]
        texts = sequences.texts.take(left)
        linkage = single_linkage(texts, self.identity, self.search, molecule=self.molecule)
        a, b = (left[numpy(linkage.links[end])] for end in "ab")
        links = pa.table({"a": a, "b": b, "identity": linkage.links["identity"]})
        crossing = np.column_stack([a, b])[side_of_sequence[a] != side_of_sequence[b]]
        return graph.with_links(links), linkage.engine, crossing


def _chosen(
    wanted: Partitions,
    links: _DirectLinks,
    trained: _Group,
    validated: _Group,
    recipe: Recipe,
    noun: str,
) -> tuple[Partitions, dict[str, Mask]]:
    """Each row's side, and the excluded rows by reason. An excluded row excludes no other."""
    chosen, left_out = wanted.copy(), {}

    def exclude(reason: str, rows: Mask) -> None:
        left_out[reason] = rows
        chosen[rows] = EXCLUDED

    if not recipe.identity:
        exclude("it has no cluster", links.given.clusters.unknown)
    exclude("an earlier version trained on it", held_out(chosen) & trained.rows)
    exclude(f"it is linked to a {noun} that was trained on", links.to(trained, held_out(chosen)))
    exclude("it served as validation", (chosen == TEST) & validated.rows)
    exclude(
        f"it is linked to a {noun} that served as validation", links.to(validated, chosen == TEST)
    )
    order = [TRAIN, VALIDATION, TEST] if recipe.keep == "train" else [TEST, VALIDATION, TRAIN]
    # Without a condition of its own, validation is yet to be taken from train.
    shared = recipe.validation_where is None and recipe.validation > 0
    for rank, part in enumerate(order[:-1]):
        kept = _Group(chosen == part, np.zeros_like(trained.former))
        name = "train or validation" if part == TRAIN and shared else PARTITIONS[part]
        exclude(f"it is linked to {name}", links.to(kept, np.isin(chosen, order[rank + 1 :])))
    return chosen, left_out
