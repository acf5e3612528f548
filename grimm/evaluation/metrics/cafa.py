"""CAFA's measures (Radivojac et al. 2013, doi:10.1038/nmeth.2340), which try every threshold."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from grimm.base.arrays import Ints, Mask
from grimm.evaluation.metrics.ranking import f1, thinned
from grimm.evaluation.resampling import Floats, Jackknife, ratio
from grimm.evaluation.results import PrecisionRecall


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
