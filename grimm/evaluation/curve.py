"""R(δ): the ranked metric against the distance from train."""

import numpy as np

from grimm.base.arrays import Ints, Mask
from grimm.evaluation.metrics import Metrics
from grimm.evaluation.resampling import Floats, estimate, mean
from grimm.evaluation.results import MIN_CLUSTERS, Curve, Stratum

BINS = 10
EDGES = np.arange(BINS + 1) / BINS
SWEEP = (0.9, 0.7, 0.5, 0.3)


def identity_bins(identity: Floats) -> Ints:
    """Bins from low identity to high. Each includes its upper edge, as a version's bound does."""
    return np.searchsorted(EDGES[1:-1], identity)


def curve(metrics: Metrics, tested: Mask, floor: float) -> Curve | None:
    cases = metrics.cases
    if cases.identity is None:
        return None
    identity, scale = cases.identity(), metrics.scale(metrics.ranked)

    def stratum(over: float, up_to: float, members: Mask) -> tuple[Stratum, Floats]:
        size = cases.size(members)
        samples = metrics.ranked_figure(members) if size.clusters else np.array([np.nan])
        fields = {
            "identity_over": over,
            "identity_up_to": up_to,
            "pairs": members.sum(),
            "coverage": metrics.answered[members].mean() if size.clusters else None,
            "clusters": size.clusters,
            "enough": size.clusters >= MIN_CLUSTERS and not np.isnan(samples[0]),
            metrics.ranked: estimate(samples[None], size, scale),
        }
        return Stratum.model_validate(fields), samples

    bin_of = np.where(tested & (identity > 0), identity_bins(identity), -1)
    bins = {n: stratum(EDGES[n], EDGES[n + 1], bin_of == n) for n in range(BINS)}
    counted = [number for number, (each, _) in bins.items() if each.enough]
    area = None
    if counted:
        members = np.isin(bin_of, counted)
        samples = mean(np.array([bins[number][1] for number in counted]))
        area = estimate(samples[None], cases.size(members, bin_of), scale)
    return Curve(
        bins=[each for each, _ in reversed(bins.values())],
        no_relative=stratum(0, 0, tested & (identity == 0))[0],
        area=area,
        floor=floor,
        under_floor_below=_crossing([bins[number][0] for number in counted], floor),
        sweep=[stratum(0, limit, tested & (identity <= limit))[0] for limit in SWEEP],
    )


def _crossing(bins: list[Stratum], floor: float) -> float | None:
    """The identity at which a monotone fit of the bins crosses the floor.

    A flat curve crosses by noise alone. So a bin below that identity must lie under the floor
    with its whole interval, and a bin above it must lie over the floor with its whole interval.
    """
    scores = [each.score for each in bins if each.score]
    surplus = [
        each.clusters * (score.value - floor) for each, score in zip(bins, scores, strict=True)
    ]
    below = int(np.cumsum([0, *surplus]).round(9).argmin())
    under = any(score.high is not None and score.high < floor for score in scores[:below])
    over = any(score.low is not None and score.low > floor for score in scores[below:])
    return bins[below - 1].identity_up_to if under and over else None
