"""Metrics of how well scores order the true before the false."""

import numpy as np

from grimm.base.arrays import Ints, Mask
from grimm.evaluation.calls import Calls
from grimm.evaluation.resampling import Floats, Jackknife, ratio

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
