"""Intervals from a jackknife over clusters.

The clusters are dealt into groups, and each resample leaves one group out. A bootstrap would lose
a third of the rare labels in every resample, and understate how much one large cluster weighs.

A row with several members has several clusters, and is left out with each of them. That adds up the
variances due to each member, but counts a row's own noise once for each. So further resamples leave
out rows at random, and their variance is taken off (Cameron, Gelbach and Miller 2011).

A figure is an array of *samples*: its value on all the data, and then on each resample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import scipy  # it loads `special` on first use, which predicting a baseline never comes to

from grimm.base.arrays import Ints, Mask, distinct_pairs, exploded, flags, paired
from grimm.core.counts import effective_number
from grimm.evaluation.results import Difference, Estimate

Floats = npt.NDArray[np.float64]
Scale = Literal["share", "correlation", "error", "explained"]
TAIL = 0.025
MAX_GROUPS = 1000
# Where rows have several members, the last resamples, so many, measure what was counted again.
REPEAT_GROUPS = 200
_TINY = 1e-12
_PRINTED = 0.0005


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to measure."""
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)


def mean(values: Floats) -> Floats:
    """Over the first axis, without the NaNs."""
    return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0).astype(np.float64))


@dataclass(frozen=True)
class KeyCounts:
    """Several counts of each key, with their samples.

    A group has few of the keys, so a resample lists only the keys whose counts it changes.
    """

    overall: Floats
    """One row for each kind of count, and one column for each key."""
    key: Ints
    group: Ints
    without_group: Floats
    """The counts of each `key` without its `group`."""
    groups: int

    def summed(self, term: Callable[..., Any]) -> Floats:
        """The samples of the sum over the keys of a `term`, which is given each kind of count."""
        overall = term(*self.overall).astype(np.float64)
        shifts = np.bincount(self.group, term(*self.without_group) - overall[self.key], self.groups)
        return overall.sum() + np.append(0, shifts[: self.groups])


class Combinations(NamedTuple):
    """The clusters that rows with several members have. Each pair is listed once."""

    combination: Ints
    cluster: Ints


@dataclass(frozen=True)
class Jackknife:
    group: Ints
    """Of each case. The groups serve all folds, since the folds' test sets overlap."""
    groups: int
    several: pa.Array | None = None
    """If cases have several groups, `group` is a place in this array of lists of them."""

    @classmethod
    def without_resamples(cls, cases: int) -> Self:
        return cls(np.zeros(cases, np.int64), 0)

    @classmethod
    def dealt(
        cls, cluster: Ints, resamples: int, seed: int, combinations: Combinations | None = None
    ) -> Self:
        """With `combinations`, each case's `cluster` is one of those."""
        clusters = int((combinations.cluster if combinations else cluster).max()) + 1
        groups = min(clusters, resamples, MAX_GROUPS)
        if groups < 2:
            return cls.without_resamples(len(cluster))
        random = np.random.RandomState(seed)  # unlike Generator, its stream is frozen
        group = random.permutation(clusters) % groups
        if combinations is None:
            return cls(group[cluster], groups)
        owner, listed = distinct_pairs(combinations.combination, group[combinations.cluster])
        again = owner[1:][np.diff(owner) == 0]
        repeats = groups + random.permutation(len(again)) % REPEAT_GROUPS
        owner, listed = distinct_pairs(np.append(owner, again), np.append(listed, repeats))
        lists = pa.LargeListArray.from_arrays(np.append(0, np.bincount(owner).cumsum()), listed)
        return cls(cluster, groups + REPEAT_GROUPS, lists)

    def groups_of(self, case: Ints) -> tuple[Ints, Ints]:
        """Pairs of a place in `case` and a group with which that case is left out."""
        if self.several is None:
            return np.arange(len(case)), self.group[case]
        place, group = exploded(self.several.take(self.group[case]))
        return place, group.to_numpy()

    def samples(self, case: Ints, figure: Callable[[Mask], float]) -> Floats:
        """Of a figure that is no sum. It is told which of the cases are kept."""
        place, group = self.groups_of(case)
        samples = np.full(self.groups + 1, figure(np.ones(len(case), bool)))
        for left_out in np.unique(group) if self.groups else []:
            samples[left_out + 1] = figure(~flags(place[group == left_out], len(case)))
        return samples

    def totals(self, case: Ints, key: Ints | int, keys: int, value: Any = None) -> Floats:
        """For each key, the samples of the sum of its entries' values, which default to 1."""
        width = self.groups + 1
        # Column 0 is for all the data, and each group has the column after its number.
        if self.several is not None:
            place, group = self.groups_of(case)
            key = np.broadcast_to(key, len(case))
            weight = np.ones(len(case)) if value is None else value
            left_out = np.bincount(key[place] * width + group + 1, weight[place], keys * width)
            overall = np.bincount(key, weight, keys).astype(np.float64)
            return overall[:, None] - left_out.reshape(keys, width)
        column = self.group[case] + 1 if self.groups else np.zeros(len(case), np.int64)
        cell = key * width + column
        sums = np.bincount(cell, value, keys * width).reshape(keys, width).astype(np.float64)
        if self.groups:
            np.subtract(sums.sum(axis=1, keepdims=True), sums, out=sums)
        return sums

    def total(self, case: Ints, value: Any = None) -> Floats:
        return self.totals(case, 0, 1, value)[0]

    def counts(self, cases: Sequence[Ints], keys: Sequence[Ints], width: int) -> KeyCounts:
        """Each kind of count has its entries' cases and keys. The keys are under `width`."""
        overall = np.array([np.bincount(each, minlength=width) for each in keys], np.float64)
        places, groups = zip(*map(self.groups_of, cases), strict=True)
        keys = [each[place] for each, place in zip(keys, places, strict=True)]
        key, group = np.concatenate(keys), np.concatenate(groups)
        pair = paired(key, group)
        entry = np.zeros(pair.max(initial=-1) + 1, np.int64)
        entry[pair] = np.arange(len(pair))
        pairs = np.split(pair, np.cumsum([len(each) for each in keys[:-1]]))
        in_group = np.array([np.bincount(each, minlength=len(entry)) for each in pairs])
        without_group = overall[:, key[entry]] - in_group
        return KeyCounts(overall, key[entry], group[entry], without_group, self.groups)


class Size(NamedTuple):
    """How much evidence a figure rests on."""

    clusters: int
    effective: float
    """Kish's count: how many equally large clusters would weigh the same."""
    members: float | None = None
    """Where rows have several, how many clusters a case has on average."""
    combinations: float = 1
    """And Kish's count of their combinations."""

    @classmethod
    def of(
        cls, cluster: Ints, fold: Ints | None = None, combinations: Combinations | None = None
    ) -> "Size":
        """With `fold`, each fold weighs the same, as in a mean over folds."""
        weight = None if fold is None else 1 / np.bincount(fold)[fold]
        return cls.weighed(cluster, weight, combinations)

    @classmethod
    def weighed(
        cls, cluster: Ints, weight: Floats | None, combinations: Combinations | None = None
    ) -> "Size":
        shares = np.bincount(cluster, weight)
        if not shares.any():
            return cls(0, 0.0)
        kish = effective_number(shares, shares.sum())
        if not combinations:
            return cls(int(np.count_nonzero(shares)), kish)
        used = combinations.combination < len(shares)
        members = np.bincount(combinations.cluster[used], shares[combinations.combination[used]])
        effective = effective_number(members, shares.sum())
        return cls(int(np.count_nonzero(members)), effective, members.sum() / shares.sum(), kish)


class _Error(NamedTuple):
    standard: float
    freedom: float
    weight: float
    """Of one more cluster."""

    @property
    def quantile(self) -> float:
        """How many standard errors a 95% interval reaches to each side."""
        return float(scipy.special.stdtrit(self.freedom, 1 - TAIL))


def _error(samples: Floats, size: Size) -> _Error | None:
    shifts = samples[1:] - samples[0]
    shifts, repeats = np.split(shifts, [-REPEAT_GROUPS if size.members else len(shifts)])
    units = min(size.clusters, len(shifts))
    if units < 2 or np.isnan(samples).any():
        return None
    variance, weight = (shifts**2).sum() * (units - 1) / units, 1 / size.effective
    members, repeated = size.members or 1, (repeats**2).sum()
    if members > 1 and min(repeated, variance) > _TINY**2:
        # By chance the difference can be tiny. It is at least the mean variance of one member.
        variance = max(variance - repeated, variance / members)
        # A cluster weighs only as far as its rows are right or wrong together.
        weight = min(weight, variance / (repeated / (members - 1)) / size.combinations)
    freedom = max(1.0, min(units, size.effective / members) - 1)
    return _Error(float(np.sqrt(variance)), freedom, weight)


def _share_bounds(value: float, error: _Error) -> tuple[float, float]:
    """Korn and Graubard's (1998): the exact binomial interval at the effective sample size."""
    variance = (error.standard * error.quantile / scipy.special.ndtri(1 - TAIL)) ** 2
    # The exact interval allows for one more trial that goes the other way. Where clusters are
    # uneven, that trial is a large cluster, much as in Fay and Feuer (1997).
    weight = error.weight
    if error.standard > _TINY and 0 < value < 1:
        weight = max(weight, variance / (value * (1 - value)))

    def lower_bound(share: float) -> float:
        if share < _TINY:
            return 0.0
        trials = share * (1 - share + weight) / (variance + share * weight**2)
        trials, centre = trials * (1 + 2 * weight) - 1, share / (1 + weight)
        if trials < _TINY:  # the variance is too large for any bound
            return 0.0
        return float(scipy.special.betaincinv(trials * centre, trials * (1 - centre), TAIL))

    return lower_bound(value), 1 - lower_bound(1 - value)


def _bounds(value: float, error: _Error, size: Size, scale: Scale) -> tuple[float, float] | None:
    if scale == "share":
        return _share_bounds(min(max(value, 0), 1), error)
    if scale == "correlation":
        low, high = _share_bounds((1 + value) / 2, error._replace(standard=error.standard / 2))
        # The whole range says nothing. It comes where one cluster holds all the variation.
        return (2 * low - 1, 2 * high - 1) if high - low < 1 - _PRINTED else None
    # Student's interval for the logarithm of an error, or of the share that is not explained.
    # Errors are skewed, so it too is widened by the weight of one more cluster.
    loss = value if scale == "error" else 1 - value
    if min(loss, error.standard) < _TINY:  # all clusters agree, which tells nothing of the spread
        return None
    # The skew can also hide how much a member weighs, so its weight is taken halfway to the most.
    weight = np.sqrt(error.weight / size.effective)
    factor = np.exp(min(error.quantile * error.standard / loss + weight, 50))
    low, high = loss / factor, loss * factor
    return (low, high) if scale == "error" else (1 - high, 1 - low)


def _spread(by_fold: Floats) -> float | None:
    values = by_fold[:, 0][~np.isnan(by_fold[:, 0])]
    return float(values.std(ddof=1)) if len(values) > 1 else None


def estimate(by_fold: Floats, size: Size, scale: Scale | None) -> Estimate | None:
    """From each fold's samples. A figure without a `scale` gets no interval."""
    samples = mean(by_fold)
    if np.isnan(samples[0]):
        return None
    error = _error(samples, size)
    bounds = _bounds(samples[0], error, size, scale) if error and scale else None
    low, high = bounds or (None, None)
    return Estimate(value=samples[0], spread=_spread(by_fold), low=low, high=high)


def difference(by_fold: Floats, size: Size) -> Difference | None:
    """From each fold's samples of one figure minus another."""
    samples = mean(by_fold)
    value, error = samples[0], _error(samples, size)
    if np.isnan(value):
        return None
    low = high = p_value = None
    if error:
        p_value = float(abs(value) < _TINY)
        if error.standard > _TINY:
            reach = error.quantile * error.standard
            low, high = value - reach, value + reach
            p_value = 2 * scipy.special.stdtr(error.freedom, -abs(value) / error.standard)
        # No test can be surer than that every cluster came out on the same side.
        p_value = max(p_value, 0.5 ** (size.clusters - 1))
    return Difference(value=value, spread=_spread(by_fold), low=low, high=high, p_value=p_value)
