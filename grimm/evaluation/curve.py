"""R(δ): micro F1 against the distance from train.

Micro F1 is a ratio of sums over proteins, so it means the same in a bin of any size.
"""

import numpy as np

from grimm.base.arrays import Ints, Mask, distinct
from grimm.evaluation.metrics import Outcomes
from grimm.evaluation.resampling import Floats, estimate, mean, ratio, summing
from grimm.evaluation.results import Curve, Stratum

BINS = 10
EDGES = np.arange(BINS + 1) / BINS
SWEEP = (0.9, 0.7, 0.5, 0.3)


def identity_bins(identity: Floats) -> Ints:
    """Bins from low identity to high. Each includes its upper edge, as a version's bound does."""
    return np.searchsorted(EDGES[1:-1], identity)


class Profile:
    def __init__(self, outcomes: Outcomes, identity: Floats, tested: Mask) -> None:
        self._bin, self._cluster = identity_bins(identity[tested]), outcomes.cases.cluster[tested]
        self._counters = {
            name: summing(self._bin, self._cluster, (BINS, outcomes.cases.clusters), counts[tested])
            for name, counts in (
                ("bin_right", 2 * outcomes.hit),
                ("bin_total", outcomes.true + outcomes.called),
            )
        }

    def measure(self, weights: Floats) -> dict[str, Floats]:
        return {name: counter @ weights for name, counter in self._counters.items()}

    def curve(self, samples: dict[str, Floats], floor: float) -> Curve:
        right, total = samples["bin_right"], samples["bin_total"]

        def stratum(first: int, end: int) -> Stratum:
            members = self._cluster[(self._bin >= first) & (self._bin < end)]
            clusters = len(distinct(members))
            scores = ratio(right[first:end].sum(axis=0), total[first:end].sum(axis=0))
            return Stratum(
                identity_over=EDGES[first],
                identity_up_to=EDGES[end],
                pairs=len(members),
                clusters=clusters,
                micro_f1=estimate(scores[None], clusters) if clusters else None,
            )

        # Where the best monotone fit crosses the floor, so that one thin bin cannot decide.
        surplus = np.cumsum(np.append(0, right[:, 0] - floor * total[:, 0]))
        crossing = int(surplus.round(9).argmin())
        return Curve(
            bins=[stratum(first, first + 1) for first in reversed(range(BINS))],
            area=estimate(mean(ratio(right, total))[None], len(distinct(self._cluster))),
            floor=floor,
            under_floor_below=EDGES[crossing] if crossing else None,
            sweep=[stratum(0, round(threshold * BINS)) for threshold in SWEEP],
        )
