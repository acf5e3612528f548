"""The cluster bootstrap. Every figure is a function of sums over clusters, so a resample is a
column of weights and a batch of them is one sparse product."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtr, stdtrit

from grimm.base.arrays import Ints
from grimm.evaluation.results import Difference, Estimate

Floats = npt.NDArray[np.float64]
Measure = Callable[[Floats], Mapping[str, Floats]]
TAIL = 0.025
FEW_CLUSTERS = 50
_BATCH_CELLS = 1_000_000


def summing(row: Ints, column: Ints, shape: tuple[int, int], value: Any = 1.0) -> csr_array:
    """The matrix that adds each entry's `value`, times its column's weight, to its row."""
    values = np.broadcast_to(np.asarray(value, np.float64), len(row))
    kept = values != 0
    return csr_array((values[kept], (row[kept], column[kept])), shape)


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to measure."""
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)


def mean(values: Floats) -> Floats:
    """Over the first axis, without the NaNs."""
    return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0).astype(np.float64))


def resampled(
    measures: list[Measure], clusters: int, resamples: int, seed: int
) -> dict[str, Floats]:
    """Each figure on the data as it is and then on each resample, along the last axis.

    One draw of clusters serves all folds, since their test sets overlap.
    """
    random = np.random.RandomState(seed)  # unlike Generator, its stream is frozen
    step = max(16, _BATCH_CELLS // max(clusters, 10_000))
    batches = []
    for start in range(0, resamples + 1, step):
        draws = [
            np.bincount(random.randint(clusters, size=clusters, dtype=np.int32), minlength=clusters)
            if number
            else np.ones(clusters)
            for number in range(start, min(start + step, resamples + 1))
        ]
        weights = np.ascontiguousarray(np.array(draws, np.float64).T)
        batches.append({name: v for measure in measures for name, v in measure(weights).items()})
    return {name: np.concatenate([b[name] for b in batches], axis=-1) for name in batches[0]}


def _errors(samples: Floats, clusters: int) -> Floats:
    """The resamples about their own mean.

    A resample lacks some labels, which raises the averages over labels, so plain percentiles
    could lie beside the estimate.
    """
    draws = samples[1:][~np.isnan(samples[1:])]
    return draws - draws.mean() if clusters > 1 and len(draws) > 1 else draws[:0]


def _summary(by_fold: Floats, clusters: int) -> tuple[dict[str, Any], Floats]:
    samples, folds = mean(by_fold), by_fold[:, 0][~np.isnan(by_fold[:, 0])]
    errors = _errors(samples, clusters)
    low = high = None
    if len(errors):
        bounds = np.quantile(errors, [TAIL, 1 - TAIL])
        if clusters < FEW_CLUSTERS:  # their spread is itself uncertain, as in Student's t
            bounds *= np.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, TAIL) / ndtri(TAIL)
        low, high = samples[0] + bounds
    spread = folds.std(ddof=1) if len(folds) > 1 else None
    return {"value": samples[0], "spread": spread, "low": low, "high": high}, errors


def estimate(by_fold: Floats, clusters: int) -> Estimate:
    """A figure from 0 to 1, given for each fold and sample."""
    figures, errors = _summary(by_fold, clusters)
    if len(errors):
        # No resample of all right, or all wrong, varies: the exact binomial bound applies.
        doubt = 1 - TAIL ** (1 / clusters)
        figures["low"] = 1 - doubt if figures["value"] == 1 else max(figures["low"], 0)
        figures["high"] = doubt if figures["value"] == 0 else min(figures["high"], 1)
    return Estimate(**figures)


def difference(by_fold: Floats, clusters: int) -> Difference | None:
    if np.isnan(by_fold[:, 0]).all():
        return None
    figures, errors = _summary(by_fold, clusters)
    size = abs(figures["value"])
    if not len(errors):
        return Difference(**figures, p_value=None)
    p_value = ((np.abs(errors) >= size - 1e-12).sum() + 1) / (len(errors) + 1)
    if errors.std() < 1e-12 and size > 1e-12:  # all clusters agree, which tells nothing of spread
        figures |= {"low": None, "high": None}
    elif clusters < FEW_CLUSTERS and size > 1e-12:
        spread = errors.std() * np.sqrt(clusters / (clusters - 1))
        p_value = max(p_value, 2 * stdtr(clusters - 1, -size / spread))
    # No test can be surer than that every cluster came out on the same side.
    return Difference(**figures, p_value=max(p_value, 0.5 ** (clusters - 1)))
