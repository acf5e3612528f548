"""Metrics that try every threshold on the scores.

They are the areas under curves, and CAFA's (Radivojac et al. 2013, doi:10.1038/nmeth.2340).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from grimm.base.arrays import Ints, Mask
from grimm.evaluation.predictions import Calls
from grimm.evaluation.resampling import Floats, Jackknife, ratio
from grimm.evaluation.results import PrecisionRecall

CURVE_POINTS = 50


def worst_where_absent(score: Floats, positive: Mask, absent: Mask) -> Floats:
    """An absent positive comes after all others and an absent negative before, so none gains."""
    place = np.unique(score, return_inverse=True)[1].astype(np.float64)
    return np.where(absent, np.where(positive, -np.inf, np.inf), place)


def counts_by_score(
    jackknife: Jackknife, case: Ints, score: Floats, positive: Mask, weight: Floats | None = None
) -> tuple[Floats, Floats]:
    """The samples of the numbers of positives and of negatives, from the highest score down."""
    steps = np.unique(-score[positive])
    # Odd places are the positives' scores, and even places the gaps around them.
    place = np.searchsorted(steps, -score) + np.searchsorted(steps, -score, "right")
    weight = np.ones(len(case)) if weight is None else weight
    positives, negatives = (
        jackknife.totals(case[side], place[side], 2 * len(steps) + 1, weight[side])
        for side in (positive, ~positive)
    )
    return positives, negatives


def auroc(positives: Floats, negatives: Floats) -> Floats:
    ordered = (negatives * (positives.cumsum(axis=0) - positives / 2)).sum(axis=0)
    return ratio(ordered, positives.sum(axis=0) * negatives.sum(axis=0))


def precision_and_recall(positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """At each positive's score."""
    hits, called = positives.cumsum(axis=0)[1::2], (positives + negatives).cumsum(axis=0)[1::2]
    return hits / np.maximum(called, 1), ratio(hits, positives.sum(axis=0))


def f1(precision: Floats, recall: Floats) -> Floats:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-300)


def binary_figures(positives: Floats, negatives: Floats) -> dict[str, Floats]:
    precision, recall = precision_and_recall(positives, negatives)
    total = positives.sum(axis=0)
    return {
        "auroc": auroc(positives, negatives),
        "auprc": ratio((precision * positives[1::2]).sum(axis=0), total),
        "fmax": np.where(total > 0, f1(precision, recall).max(axis=0, initial=0), np.nan),
    }


def macro_areas(true: Calls, scored: Calls, cases: int, absent: Mask) -> tuple[float, float]:
    """AUROC and AUPRC of each true label against the rest, averaged over those labels.

    A label without a score comes last. For a case that is `absent`, each wrong label comes first.
    """
    width = len(scored.names)
    positives = np.bincount(true.label, minlength=width)
    scored = scored.where(positives[scored.label] > 0)
    steps, step = np.unique(scored.score, return_inverse=True)
    hit = scored.among(true)

    # A label and a score make one number, so that one sorted array serves all labels.
    span = len(steps) + 1
    place = scored.label * span + step + 1
    unscored = true.label[~true.among(scored.where(hit))]
    right, wrong = np.sort(np.append(place[hit], unscored * span)), np.sort(place[~hit])
    label = right // span
    negatives = cases - positives[label]
    first = absent.sum() - np.bincount(true.label[absent[true.protein]], minlength=width)[label]
    end = np.searchsorted(wrong, (label + 1) * span)
    above = first + end - np.searchsorted(wrong, right, "right")
    reached = np.where(right % span, first + end - np.searchsorted(wrong, right), negatives)
    found = np.searchsorted(right, (label + 1) * span) - np.searchsorted(right, right)

    share = (negatives > 0) / positives[label]
    if not share.any():
        return np.nan, np.nan
    ordered = 1 - (above + reached) / 2 / np.maximum(negatives, 1)
    return np.average(ordered, weights=share), np.average(found / (found + reached), weights=share)


def thinned(values: Floats) -> list[float]:
    """Enough of a curve's points to draw it."""
    kept = np.linspace(0, len(values) - 1, min(len(values), CURVE_POINTS)).round().astype(int)
    return [round(value, 4) for value in values[kept].tolist()]


class Rules(NamedTuple):
    """The options of CAFA-evaluator that change its figures."""

    steps: int
    """How many thresholds there are."""
    fill: bool = False
    """Whether a term keeps a score of its own, even if a descendant has a higher one."""
    max_terms: int | None = None

    def reached(self, score: Floats) -> Ints:
        """How many thresholds each score reaches."""
        # These are CAFA-evaluator's to the last bit, so that the figures equal its own. Some lie
        # just above their decimal: a score of 0.06 does not reach the sixth of 99.
        step = 1 / (self.steps + 1)
        return np.searchsorted(np.arange(step, 1, step), score, "right")


DEFAULTS = Rules(99)
# By the number of the competition.
RULES = {None: DEFAULTS, 5: Rules(999, fill=True, max_terms=500)}


@dataclass(frozen=True)
class Sweep:
    """How each case's calls grow as the threshold falls. An entry is one case at one step."""

    steps: int
    true: Floats
    """Each case's number of true labels, or their weight."""
    takes_part: Mask
    case: Ints
    step: Ints
    """From 0, for the highest threshold."""
    called: Floats
    hit: Floats
    precision: Floats
    covered: Mask
    """Like the three above, this is what the step adds."""

    @classmethod
    def of(
        cls,
        steps: int,
        true: Floats,
        case: Ints,
        reached: Ints,
        right: Mask,
        weight: Floats,
        first: int = 0,
        takes_part: Mask | None = None,
    ) -> Self:
        """From distinct calls and the thresholds that they reach. `case` counts from `first`.

        By default, the cases that take part are those with a true label of some weight.
        """
        takes_part = true > 0 if takes_part is None else takes_part
        kept = reached > 0
        cell = (case * steps + steps - reached)[kept]
        called, hit = (
            np.bincount(cell, value[kept], len(true) * steps).reshape(-1, steps).astype(np.float64)
            for value in (weight, weight * right)
        )
        row, step = np.nonzero((called > 0) & takes_part[:, None])
        precision = hit.cumsum(axis=1)[row, step] / called.cumsum(axis=1)[row, step]
        is_first = np.diff(row, prepend=-1) > 0
        gain = np.where(is_first, precision, np.diff(precision, prepend=0))
        added = called[row, step], hit[row, step], gain, is_first
        return cls(steps, true, takes_part, row + first, step, *added)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of consecutive runs of cases."""
        steps, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(steps[0], *map(np.concatenate, columns))

    def curves(self, jackknife: Jackknife, members: Mask) -> dict[str, Floats]:
        """The samples of each figure at each threshold, from the highest down."""
        counted, entry = np.flatnonzero(members & self.takes_part), members[self.case]
        case, step, hit = self.case[entry], self.step[entry], self.hit[entry]
        size = jackknife.total(counted)

        def running(added: Floats | Mask) -> Floats:
            return jackknife.totals(case, step, self.steps, added).cumsum(axis=0)

        covered, hits = running(self.covered[entry]), running(hit)
        wrong = running(self.called[entry]) - hits
        missed = jackknife.total(counted, self.true[counted]) - hits
        return {
            "precision": running(self.precision[entry]).clip(0) / np.maximum(covered, 1),
            "recall": ratio(running(hit / np.where(hit > 0, self.true[case], 1)), size).clip(0),
            "distance": ratio(np.hypot(wrong, missed), size),
            "coverage": ratio(covered, size),
        }

    def counts(self, jackknife: Jackknife, members: Mask) -> tuple[Floats, Floats]:
        """At each threshold, the samples of the right calls, and of calls plus true labels."""
        counted, entry = np.flatnonzero(members), members[self.case]
        hits, called = (
            jackknife.totals(self.case[entry], self.step[entry], self.steps, added[entry])
            for added in (self.hit, self.called)
        )
        true = jackknife.total(counted, self.true[counted])
        return hits.cumsum(axis=0), called.cumsum(axis=0) + true

    def figures(self, jackknife: Jackknife, members: Mask) -> dict[str, Floats]:
        curves = self.curves(jackknife, members)
        coverage = curves["coverage"]
        # A threshold without calls is skipped, unless there are no calls at all.
        tried = (coverage > 0) | ~(coverage[-1] > 0)
        return {
            "fmax": f1(curves["precision"], curves["recall"]).max(axis=0),
            "smin": np.where(tried, curves["distance"], np.inf).min(axis=0),
            "coverage": coverage[-1],
        }

    def precision_recall(self, name: str, members: Mask) -> PrecisionRecall:
        curves = self.curves(Jackknife.without_resamples(len(members)), members)
        precision, recall = curves["precision"][:, 0], curves["recall"][:, 0]
        new = (np.diff(precision, prepend=0) != 0) | (np.diff(recall, prepend=0) != 0)
        new &= curves["coverage"][:, 0] > 0
        return PrecisionRecall(
            name=name, precision=thinned(precision[new]), recall=thinned(recall[new])
        )
