"""From scores to calls. A fold's threshold is tuned on that fold's validation, never on test."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, flags, positions
from grimm.evaluation.cases import Cases
from grimm.evaluation.predictions import Calls
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import Threshold

DEFAULT = 0.5


@dataclass(frozen=True)
class ManyClasses:
    """Every protein has a label, so its top call always counts. Others must reach the threshold."""

    cases: Cases
    candidates: Calls
    top: Mask

    @property
    def default(self) -> float | None:
        return DEFAULT if self.candidates.are_probabilities else None

    def tuned(self, validation: Mask) -> float | None:
        """The threshold with the best micro F1. With one class each, MCC takes the top call."""
        if self.cases.target.one_class_each:
            return None
        chosen = validation[self.candidates.protein]
        calls, top, true = self.candidates.where(chosen), self.top[chosen], self.cases.true
        right = calls.among(true)
        cuts, passing, hits = cuts_of(calls.score[~top], right[~top])
        labels = validation[true.protein].sum() + top.sum()
        best = int(np.argmax((right[top].sum() + hits) / (labels + passing)))
        return float(cuts[best]) if best else None

    def calls(self, threshold: Floats) -> Calls:
        candidates = self.candidates
        return candidates.where(self.top | (candidates.score >= threshold[candidates.protein]))


@dataclass(frozen=True)
class TwoClasses:
    """A protein is positive from the threshold on, and negative below it."""

    cases: Cases
    candidates: Calls
    positive: str

    @cached_property
    def _labels(self) -> tuple[Ints, Calls]:
        """The numbers of the negative and the positive class, and calls that name them both."""
        classes = self.cases.target.names
        classes = classes.take(pc.sort_indices(pc.equal(classes, self.positive)))
        names = pc.unique(pa.concat_arrays([self.candidates.names, classes]))
        return positions(classes, names), replace(self.candidates, names=names)

    @cached_property
    def score(self) -> Floats:
        """For the positive class; NaN for a case without a score."""
        (negative, positive), calls = self._labels
        scores = np.full((2, len(self.cases)), np.nan)
        for row, label in zip(scores, (negative, positive), strict=True):
            row[calls.protein[calls.label == label]] = calls.score[calls.label == label]
        against, own = scores
        if calls.are_probabilities:
            return np.where(np.isnan(own), 1 - against, own)
        return np.where(np.isnan(scores).all(axis=0), np.nan, np.nansum([own, -against], axis=0))

    @cached_property
    def is_positive(self) -> Mask:
        true = self.cases.true
        (_, positive), _ = self._labels
        return flags(true.protein[true.label == positive], len(self.cases))

    @property
    def default(self) -> float:
        return DEFAULT if self.candidates.are_probabilities else 0.0

    def tuned(self, validation: Mask) -> float | None:
        """The threshold with the best MCC, and of several the nearest to the default."""
        scored = validation & ~np.isnan(self.score)
        cuts, passing, hits = cuts_of(self.score[scored], self.is_positive[scored])
        cuts[0] = np.nextafter(max(self.score[scored].max(), self.default), np.inf)
        size, true, called = scored.sum(), hits[-1], passing.astype(np.float64)
        spread = called * (size - called) * true * (size - true)
        mcc = (size * hits - true * called) / np.sqrt(np.maximum(spread, 1))
        best = cuts[np.isclose(mcc, mcc.max(), 0, 1e-12)]
        if not spread.any():  # one class or one score tells nothing about a threshold
            return self.default
        return float(best[np.abs(best - self.default).argmin()])

    def calls(self, threshold: Floats) -> Calls:
        case = np.flatnonzero(~np.isnan(self.score))
        labels, calls = self._labels
        label = labels[(self.score[case] >= threshold[case]).astype(int)]
        return Calls(case, label, calls.names, self.score[case])


def fold_thresholds(rule: ManyClasses | TwoClasses, given: float | None) -> list[Threshold]:
    cases, found = rule.cases, []
    scored = cases.members("validation") & flags(rule.candidates.protein, len(cases))
    for place, fold in enumerate(cases.folds.tolist()):
        in_fold = cases.fold == place
        if given is not None:
            found.append(Threshold(fold=fold, value=given, source="given"))
        elif (scored & in_fold).any():
            value = rule.tuned(cases.members("validation") & in_fold)
            found.append(Threshold(fold=fold, value=value, source="validation"))
        else:
            found.append(Threshold(fold=fold, value=rule.default, source="default"))
    return found


def cuts_of(score: Floats, right: Mask) -> tuple[Floats, Ints, Ints]:
    """Falling thresholds midway between scores; how many scores pass each, and how many rightly."""
    steps, step = np.unique(-score, return_inverse=True)
    cuts = np.append(steps[:-1] / 2 + steps[1:] / 2, steps[-1:])
    cuts = np.where(np.isfinite(cuts), cuts, np.nan_to_num(steps))
    passing, hits = (np.bincount(s, minlength=len(steps)).cumsum() for s in (step, step[right]))
    return np.append(np.inf, -cuts), np.append(0, passing), np.append(0, hits)
