"""Metrics for a numeric target."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from grimm.base.arrays import Ints, Mask, numpy
from grimm.base.errors import GrimmError
from grimm.evaluation.answers import ValueAnswers
from grimm.evaluation.metrics import Metrics
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.resampling import Floats, Scale, ratio
from grimm.evaluation.results import Points

POINTS = 300
_SCALES: dict[str, Scale] = {
    "spearman": "correlation",
    "pearson": "correlation",
    "rmse": "error",
    "mae": "error",
    "r2": "explained",
}


class NumberMetrics(Metrics):
    answers = ValueAnswers()
    titles: ClassVar = {
        "spearman": "Spearman",
        "pearson": "Pearson",
        "rmse": "RMSE",
        "mae": "MAE",
        "r2": "R²",
    }
    brief = tuple(titles)
    in_report, compared = ("rmse", "r2"), ("rmse",)
    ranked = "spearman"

    def _compare(self, predictions: Predictions) -> None:
        assert predictions.values is not None
        values = numpy(predictions.values)
        case = self.case_of_row
        row = np.flatnonzero(case >= 0)
        given = np.full(len(self.cases), np.nan)
        given[case[row]] = values[row]
        if not np.allclose(given[case[row]], values[row], 0, 0, equal_nan=True):
            twice = row[np.bincount(case[row])[case[row]] > 1][0]
            raise GrimmError(
                f"{predictions.source}: {predictions.ids[twice]} has several rows in one fold; "
                f"give one number for each {self.cases.target.noun}"
            )
        self.answered = ~np.isnan(given)
        # A protein without a number gets the worst rank, and the largest error in the range.
        self._true = true = numpy(self.cases.targets)
        both = np.concatenate([true, given[self.answered]])
        worst = np.where(true > np.median(true), both.min(), both.max())
        self._predicted = np.where(self.answered, given, worst)
        farthest = np.maximum(true - both.min(), both.max() - true)
        self._error = np.where(self.answered, np.abs(given - true), farthest)

    def figures(self, members: Mask) -> dict[str, Floats]:
        case = np.flatnonzero(members)
        true, predicted = self._true[case], self._predicted[case]
        size = self.jackknife.total(case)

        def average(values: Floats) -> Floats:
            return ratio(self.jackknife.total(case, values), size)

        def variance(values: Floats) -> Floats:
            found = average(values**2) - average(values) ** 2
            return np.where(found < 1e-12 * np.mean(values**2), 0, found)

        # Taking off the median keeps the sums of squares precise.
        x, y = true - np.median(true), predicted - np.median(predicted)
        squared_error = average(self._error[case] ** 2).clip(0)
        covariance = average(x * y) - average(x) * average(y)
        return {
            "spearman": np.where(size > 0, np.nan_to_num(self.ranked_figure(members)), np.nan),
            "pearson": _correlation(covariance, variance(x) * variance(y)),
            "rmse": np.sqrt(squared_error),
            "mae": average(self._error[case]),
            "r2": 1 - ratio(squared_error, variance(x)),
        }

    def ranked_figure(self, members: Mask) -> Floats:
        """Ranks are taken within each fold, since each fold has a model of its own."""
        return self._spearman(members, self._predicted[members], self.cases.fold[members])

    def pooled_figure(self, members: Mask) -> Floats:
        true = self._true[members]
        worst = np.where(true > np.median(true), -np.inf, np.inf)
        predicted = np.where(self.answered[members], self._predicted[members], worst)
        return self._spearman(members, predicted, np.zeros(len(true), np.int64))

    def _spearman(self, members: Mask, predicted: Floats, fold: Ints) -> Floats:
        x, y = _Places.of(self._true[members], fold), _Places.of(predicted, fold)

        def spearman(kept: Mask) -> float:
            a, b = x.centred_ranks(kept), y.centred_ranks(kept)
            if not a.any():
                return np.nan
            return float(np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), -1, 1)) if b.any() else 0.0

        return self.jackknife.samples(np.flatnonzero(members), spearman)

    @classmethod
    def scale(cls, metric: str) -> Scale | None:
        return _SCALES[metric]

    def details(self, members: Mask) -> dict[str, Any]:
        case = np.flatnonzero(members & self.answered)
        case = np.sort(np.random.RandomState(0).permutation(case)[:POINTS])
        true, predicted = self._true[case].tolist(), self._predicted[case].tolist()
        return {"points": Points(true=true, predicted=predicted)}


class _Places(NamedTuple):
    """The distinct values of each fold, numbered in rising order, fold after fold."""

    place: Ints
    fold_of_place: Ints

    @classmethod
    def of(cls, values: Floats, fold: Ints) -> "_Places":
        order = np.unique(values, return_inverse=True)[1]
        keys, place = np.unique(fold * len(values) + order, return_inverse=True)
        return cls(place, keys // len(values))

    def centred_ranks(self, kept: Mask) -> Floats:
        """As shares of the fold, from -0.5 to 0.5. Ties get their mean rank."""
        place, fold = self.place[kept], self.fold_of_place
        ties = np.bincount(place, minlength=len(fold))
        sizes = np.bincount(fold, ties)
        middle = sizes.cumsum() - sizes / 2
        return ((ties.cumsum() - ties / 2 - middle[fold]) / np.maximum(sizes[fold], 1))[place]


def _correlation(covariance: Floats, variances: Floats) -> Floats:
    """A constant has the correlation 0 with anything."""
    return np.where(variances == 0, 0, ratio(covariance, np.sqrt(variances))).clip(-1, 1)


METRICS = NumberMetrics
