"""CAFA's measures (Radivojac et al. 2013, doi:10.1038/nmeth.2340), which try every threshold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from grimm.base.arrays import Ints, Mask
from grimm.evaluation.metrics.ranking import f1, thinned
from grimm.evaluation.resampling import Floats, Jackknife, ratio
from grimm.evaluation.results import PrecisionRecall

# These are CAFA-evaluator's to the last bit, so that the figures equal its own. Some lie just
# above their decimal: a score of 0.06 does not reach the sixth.
THRESHOLDS = np.arange(0.01, 1, 0.01)


def thresholds_reached(score: Floats) -> Ints:
    return np.searchsorted(THRESHOLDS, score, "right")


@dataclass(frozen=True)
class Sweep:
    """How each case's calls grow as the threshold falls. An entry is one case at one step."""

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
        steps, kept = len(THRESHOLDS), reached > 0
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
        return cls(true, takes_part, row + first, step, *added)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of consecutive runs of cases."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def curves(self, jackknife: Jackknife, members: Mask) -> dict[str, Floats]:
        """The samples of each figure at each threshold, from the highest down."""
        counted, entry = np.flatnonzero(members & self.takes_part), members[self.case]
        case, step, hit = self.case[entry], self.step[entry], self.hit[entry]
        size = jackknife.total(counted)

        def running(added: Floats | Mask) -> Floats:
            return jackknife.totals(case, step, len(THRESHOLDS), added).cumsum(axis=0)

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
            jackknife.totals(self.case[entry], self.step[entry], len(THRESHOLDS), added[entry])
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
