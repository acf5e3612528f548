"""Metrics for the terms of an ontology. Each namespace is scored apart, as in CAFA."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Column,
    Ints,
    Mask,
    codes,
    distinct,
    exploded,
    first_rows,
    flags,
    numpy,
    paired,
    positions,
    whole,
)
from grimm.base.errors import GrimmError
from grimm.core.renumbering import current_numbers
from grimm.core.targets import with_ancestors
from grimm.core.version import Version
from grimm.evaluation.answers import LabelAnswers
from grimm.evaluation.metrics import Metrics
from grimm.evaluation.metrics.ranking import RULES, Sweep
from grimm.evaluation.predictions import Calls, Predictions
from grimm.evaluation.resampling import Floats, Scale, mean
from grimm.evaluation.results import Evaluation
from grimm.evaluation.target import Ontology
from grimm.protocols.partitions import TRAIN

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CELLS_AT_ONCE = 4_000_000
_NO_ROOTS = "no_roots_"
# In the check for leakage, a term is called from this share of its protein's highest score
# for any term that train lacks.
_CALLED_FROM = 0.5
_CAFA_SETTINGS = {
    None: "The settings are CAFA-evaluator's defaults; --cafa 5 gives that competition's.",
    5: "The settings are CAFA 5's: -prop fill -th_step 0.001 -max_terms 500.",
}


class Lineages:
    """Some labels, each with its ancestors. Terms are numbered among those that occur here."""

    def __init__(self, labels: pa.Array, ontology: Ontology, transfers: pa.Table) -> None:
        current = current_numbers(labels, transfers)
        self.known = positions(current, ontology.terms["term"]) >= 0
        alone = pa.ListArray.from_arrays(
            np.append(0, self.known.cumsum()), current.filter(self.known)
        )
        label, ancestors = exploded(with_ancestors(alone, ontology.parents))
        term, self.terms = codes(ancestors)
        offsets = np.searchsorted(label, np.arange(len(labels) + 1))
        self._lists = pa.LargeListArray.from_arrays(offsets, term)
        self.term = positions(current, self.terms)
        """Of each label."""
        self._ontology = ontology

    @cached_property
    def parents(self) -> pa.Array:
        """Each term's list of them."""
        edges = self._ontology.parents
        child, parent = (positions(edges[end], self.terms) for end in ("term", "parent"))
        order = np.argsort(child)
        offsets = np.searchsorted(child[order], np.arange(len(self.terms) + 1))
        return pa.LargeListArray.from_arrays(offsets, parent[order])

    def spread(self, label: Ints) -> tuple[Ints, Ints]:
        """For each term that these labels imply, the label's place and the term."""
        place, term = exploded(self._lists.take(label))
        return place, numpy(term)


class OntologyMetrics(Metrics):
    answers = LabelAnswers()
    titles: ClassVar = {
        "micro_fmax": "micro Fmax",
        "fmax": "Fmax",
        "smin": "Smin",
        "coverage": "coverage",
        "weighted_fmax": "weighted Fmax",
        "weighted_smin": "weighted Smin",
        "weighted_coverage": "weighted coverage",
        "rejected": "rejected as novel",
    }
    brief = ("fmax", "weighted_fmax", "rejected")
    in_report = ("rejected",)
    ranked = "micro_fmax"

    def _compare(self, predictions: Predictions) -> None:
        cases, ontology = self.cases, self.cases.target.ontology
        assert ontology is not None
        calls = cases.calls(predictions, self.case_of_row)
        if ((calls.score < 0) | (calls.score > 1)).any():
            raise GrimmError(f"{predictions.source}: CAFA's measures need scores from 0 to 1")
        lineages = Lineages(calls.names, ontology, cases.target.transfers)
        if not lineages.known[cases.true.label].any():
            raise GrimmError(f"{cases.target.place}: none of its labels is a term of the ontology")
        self._skipped = int((~lineages.known[calls.label]).sum())
        calls = calls.where(lineages.known[calls.label])
        row = positions(lineages.terms, ontology.terms["term"])
        namespace, names = codes(ontology.terms["namespace"].take(row))
        self._rules = RULES[self.options.cafa]
        if self._rules.max_terms:
            calls = _first_terms(calls, lineages.term, namespace, self._rules.max_terms)
        self.answered = flags(calls.protein, len(cases))
        self.confidence = calls.confidence(len(cases))
        self._lucky = 0
        if cases.unseen is not None and not self.options.zero_shot:
            calls = self._without_lucky_calls(calls, cases.true.where(cases.unseen))

        weights = {"": np.ones((len(cases.folds), len(row)))}
        has_parent = positions(lineages.terms, ontology.parents["term"]) >= 0
        weights[_NO_ROOTS] = weights[""] * has_parent
        if (information := self._weights(ontology, lineages.terms)) is not None:
            weights["weighted_"] = information
        parts: dict[tuple[str, str], list[Sweep]] = {}
        for first, is_true, reached in self._matrices(calls, lineages):
            case, term = np.nonzero(is_true | (reached > 0))
            for number, name in enumerate(names.to_pylist()):
                ours = namespace[term] == number
                cell = case[ours], term[ours]
                right, steps = is_true[cell], reached[cell].astype(np.int64)
                # CAFA-evaluator also counts a case whose terms weigh nothing, such as a root alone.
                annotated = np.bincount(cell[0], right, len(is_true)) > 0
                for prefix, by_fold in weights.items():
                    weight = by_fold[cases.fold[first + cell[0]], cell[1]]
                    true = np.bincount(cell[0], weight * right, len(is_true)).astype(np.float64)
                    takes_part = None if prefix == _NO_ROOTS else annotated
                    sweep = Sweep.of(
                        self._rules.steps, true, cell[0], steps, right, weight, first, takes_part
                    )
                    parts.setdefault((name, prefix), []).append(sweep)
        self._sweeps = {key: Sweep.joined(parts.pop(key)) for key in sorted(parts)}
        self._without_roots = [self._sweeps.pop((name, _NO_ROOTS)) for name in names.to_pylist()]

    def _without_lucky_calls(self, calls: Calls, unseen: Calls) -> Calls:
        """`unseen` are the true terms that train lacks. In test2, calling one earns nothing."""
        cases = self.cases
        is_unseen = np.zeros((len(cases.folds), len(calls.names)), bool)
        is_unseen[cases.fold[unseen.protein], unseen.label] = True
        guesses = calls.where(is_unseen[cases.fold[calls.protein], calls.label])
        least = _CALLED_FROM * guesses.confidence(len(cases))[guesses.protein]
        self.calls = guesses.where(~(guesses.score < least) & (guesses.score != 0))
        barred = unseen.of(cases.open_set)
        self._lucky = int(barred.among(self.calls).sum())
        return calls.where(~calls.among(barred))

    def _matrices(self, calls: Calls, lineages: Lineages) -> Iterator[tuple[int, Mask, Ints]]:
        """For runs of cases, by case and term: whether it is true, and the thresholds reached.

        A term takes the highest score of itself and its descendants, unless the rules say `fill`.
        """
        size, terms, true = len(self.cases), len(lineages.terms), self.cases.true
        calls = calls.where(np.argsort(calls.protein, kind="stable"))
        reached = self._rules.reached(np.nan_to_num(calls.score, nan=1)).astype(np.int16)
        step = max(1, _CELLS_AT_ONCE // max(terms, 10 * self._rules.steps))
        for first in range(0, size, step):
            shape = min(step, size - first), terms
            is_true, highest = np.zeros(shape, bool), np.zeros(shape, np.int16)
            run = slice(*np.searchsorted(true.protein, [first, first + step]))
            place, term = lineages.spread(true.label[run])
            is_true[true.protein[run][place] - first, term] = True
            run = slice(*np.searchsorted(calls.protein, [first, first + step]))
            start = (calls.protein[run] - first) * terms
            if self._rules.fill:
                scored = calls.score[run] != 0
                cell = (start + lineages.term[calls.label[run]])[scored]
                _fill(highest.reshape(-1), cell, reached[run][scored], lineages.parents)
            else:
                place, term = lineages.spread(calls.label[run])
                np.maximum.at(highest.reshape(-1), start[place] + term, reached[run][place])
            yield first, is_true, highest

    def _weights(self, ontology: Ontology, terms: pa.Array) -> Floats | None:
        """For each fold and term."""
        cases = self.cases
        if ontology.weights is not None:
            row = positions(terms, ontology.weights["term"])
            weights = np.append(numpy(ontology.weights["weight"]), 0)[row]
            return np.tile(weights, (len(cases.folds), 1))
        if cases.trained is None:
            return None
        return information_accretion(
            cases.trained, cases.folds, terms, ontology, cases.target.transfers
        )

    def figures(self, members: Mask) -> dict[str, Floats]:
        figures = {
            f"{namespace}.{prefix}{name}": samples
            for (namespace, prefix), sweep in self._sweeps.items()
            for name, samples in sweep.figures(self.jackknife, members).items()
        }
        means = {
            name: mean(np.array(found))
            for name in ("fmax", "weighted_fmax")
            if (found := [each for key, each in figures.items() if key.endswith(f".{name}")])
        }
        return {self.ranked: self.ranked_figure(members)} | means | figures

    def ranked_figure(self, members: Mask) -> Floats:
        """The best F1 over all calls but the roots.

        CAFA's Fmax is a mean over proteins, which a model can raise without skill: it calls only
        the root for some proteins, for precision, and every term for the others, for recall.
        """
        counts = [sweep.counts(self.jackknife, members) for sweep in self._without_roots]
        hits, total = np.sum(counts, axis=0)
        best = (2 * hits / np.maximum(total, 1)).max(axis=0)
        return np.where(self.jackknife.total(np.flatnonzero(members)) > 0, best, np.nan)

    @classmethod
    def scale(cls, metric: str) -> Scale | None:
        return None if metric.endswith("smin") else "share"

    def details(self, members: Mask) -> dict[str, Any]:
        curves = [
            sweep.precision_recall(namespace, members)
            for (namespace, prefix), sweep in self._sweeps.items()
            if not prefix and sweep.true[members].any()
        ]
        return {"precision_recall": curves, "skipped_labels": self._skipped, "lucky": self._lucky}

    @classmethod
    def notes(cls, evaluation: Evaluation) -> list[str]:
        return [_CAFA_SETTINGS[evaluation.cafa_edition]]


def _first_terms(calls: Calls, term_of_label: Ints, namespace: Ints, limit: int) -> Calls:
    """CAFA-evaluator reads a protein's lines in a namespace until it has over `limit` terms."""
    term = term_of_label[calls.label]
    scored = np.flatnonzero(calls.score != 0)
    is_new = flags(scored[first_rows(paired(calls.protein[scored], term[scored]))], len(calls))
    group = paired(calls.protein, namespace[term])
    order = np.argsort(group, kind="stable")
    before = is_new[order].cumsum() - is_new[order]
    before -= before[first_rows(group[order])][group[order]]
    return calls.where(flags(order[before <= limit], len(calls)))


def _fill(highest: Ints, cell: Ints, reached: Ints, parents: pa.Array) -> None:
    """In a flat matrix of cases and terms, a term without a score takes its children's highest."""
    has_own = flags(cell, len(highest))
    while len(cell):
        np.maximum.at(highest, cell, reached)
        cell = distinct(cell)
        term = cell % len(parents)
        place, parent = exploded(parents.take(term))
        above = (cell - term)[place] + numpy(parent)
        cell, reached = above[~has_own[above]], highest[cell][place][~has_own[above]]


def information_accretion(
    trained: Version, folds: Ints, terms: pa.Array, ontology: Ontology, transfers: pa.Table
) -> Floats:
    """For each fold and term, -log2 of the share of train with all its parents that has the term.

    `terms` must hold each term's ancestors. As in CAFA 5, one made-up protein has every term.
    """
    labels = whole(trained.proteins["labels"])
    of_protein, _ = codes(pc.binary_join(labels, ";"))  # many proteins have the same terms
    lists = labels.take(first_rows(of_protein))
    in_train = trained.partitions[folds - 1] == TRAIN
    copies = np.array([np.bincount(of_protein, fold) for fold in in_train])
    has = _has_terms(lists, terms, ontology, transfers)

    child, parent = (positions(ontology.parents[end], terms) for end in ("term", "parent"))
    child, parent = child[child >= 0], parent[child >= 0]
    parents_of = _pattern(parent, child, (len(terms), len(terms)))
    parents = parents_of.sum(axis=0)
    with_term = copies @ has
    with_parents = with_term @ parents_of  # right for the terms that have one parent
    several = np.flatnonzero(parents > 1)
    shared = has @ parents_of[:, several]
    shared.data = (shared.data == parents[several][shared.indices]).astype(np.float64)
    with_parents[:, several] = copies @ shared
    return np.where(parents > 0, np.log2((with_parents + 1) / (with_term + 1)), 0)


def _has_terms(
    lists: Column, terms: pa.Array, ontology: Ontology, transfers: pa.Table
) -> "csr_array":
    given = Calls.from_lists(lists, np.ones(len(lists)))
    lineages = Lineages(given.names, ontology, transfers)
    place, term = lineages.spread(given.label)
    term = positions(lineages.terms, terms)[term]
    return _pattern(given.protein[place][term >= 0], term[term >= 0], (len(lists), len(terms)))


def _pattern(row: Ints, column: Ints, shape: tuple[int, int]) -> "csr_array":
    """The matrix with a 1 in these cells."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(row), bool), (row, column)), shape).astype(np.float64)


METRICS = OntologyMetrics
