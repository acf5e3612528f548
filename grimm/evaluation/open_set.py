"""Labels that train lacks: whether a model knows that it does not know them, or has seen them."""

import numpy as np
import scipy

from grimm.base.arrays import Ints, Mask, distinct_pairs, flags, paired
from grimm.base.errors import CheckFailed
from grimm.evaluation.cases import Cases
from grimm.evaluation.metrics import Metrics, ranking
from grimm.evaluation.metrics.thresholds import cuts_of
from grimm.evaluation.predictions import Calls
from grimm.evaluation.resampling import Floats, Size, estimate, ratio
from grimm.evaluation.results import Estimate, Threshold

TUNED_ON = ("validation", "validation2")


def novelty_auroc(metrics: Metrics, tested: Mask) -> Estimate | None:
    """The chance that a test case with known labels is more confident than a novel one."""
    cases, confidence, novel = metrics.cases, metrics.confidence, metrics.cases.novel
    if novel is None or confidence is None or not np.isfinite(confidence).any():
        return None
    doubt = ranking.worst_where_absent(-confidence, novel, ~metrics.has_row)
    weight, areas = np.zeros(len(cases)), []
    for fold in range(len(cases.folds)):
        case = np.flatnonzero(tested & (cases.fold == fold))
        weight[case] = _like_with_like(cases, case, novel[case])
        case = case[weight[case] > 0]
        counts = ranking.counts_by_score(
            metrics.jackknife, case, doubt[case], novel[case], weight[case]
        )
        areas.append(ranking.auroc(*counts))
    # An AUROC is only as sure as the fewer of the novel and the known cases.
    sizes = [
        Size.weighed(cases.cluster, weight * side, cases.combinations) for side in (novel, ~novel)
    ]
    return estimate(np.array(areas), min(sizes, key=lambda size: size.effective), "share")


def _like_with_like(cases: Cases, case: Ints, novel: Mask) -> Floats:
    """Weights under which the novel and the known cases have the same sizes of clusters.

    A split puts whole families among the novel cases, and small clusters among the known. So each
    cluster weighs the other side's share among those of its size. Where a protocol divides
    clusters, both their whole size and that of their tested part must agree.
    """
    assert cases.cluster_size is not None
    cluster = cases.cluster[case]
    tested = np.bincount(cluster)[cluster]
    alike = paired(cases.cluster_size[case], tested)
    novel_share = (np.bincount(alike, novel) / np.bincount(alike))[alike]
    return np.where(novel, 1 - novel_share, novel_share) / tested


def rejection_thresholds(metrics: Metrics) -> list[Threshold]:
    """For each fold, the least confidence that keeps most known cases and fewest novel ones."""
    cases, confidence, novel = metrics.cases, metrics.confidence, metrics.cases.novel
    if novel is None or confidence is None:
        return []
    found = []
    for place, fold in enumerate(cases.folds.tolist()):
        closed, open_set = (cases.members(name) & (cases.fold == place) for name in TUNED_ON)
        both = closed | open_set
        scored, known = both & np.isfinite(confidence), both & ~novel
        if all((side & metrics.has_row).any() for side in (closed, open_set)) and scored.any():
            cuts, kept, rightly = cuts_of(confidence[scored], known[scored])
            # Youden's J, times the sizes of both sides.
            gain = rightly * (both & novel).sum() - (kept - rightly) * known.sum()
            best = len(gain) - 1 - gain[:0:-1].argmax()
            found.append(Threshold(fold=fold, value=cuts[best], source="validation"))
    return found


def rejected(metrics: Metrics, members: Mask, threshold: Threshold) -> Floats:
    """The samples of the share under the threshold. A case without a row goes the wrong way."""
    novel, total, case = metrics.cases.novel, metrics.jackknife.total, np.flatnonzero(members)
    assert novel is not None and metrics.confidence is not None and threshold.value is not None
    under = np.where(metrics.has_row, metrics.confidence < threshold.value, ~novel)
    return ratio(total(case, under[case]), total(case))


# How rarely guessing must do as well before the predictions are refused.
BEYOND_CHANCE = 1e-4


def refuse_unseen_labels(source: str, cases: Cases, calls: Calls) -> None:
    """A model cannot name a label that it never saw, except by chance."""
    if cases.unseen is None or not cases.unseen.any():
        return
    by_fold = [_hits(cases, calls, cases.fold == fold) for fold in range(len(cases.folds))]
    observed, expected, proteins = np.array(by_fold).T
    in_all_folds = observed.sum(), expected.sum()
    # Under guessing, the clusters that are named rightly are at most as spread as a Poisson count.
    for right, by_chance in [*zip(observed, expected, strict=True), in_all_folds]:
        if right > by_chance and scipy.special.gammainc(right, by_chance) < BEYOND_CHANCE:
            worst = int(np.argmax(observed - expected))
            raise CheckFailed(
                f"{source}: this looks like leakage. In fold {cases.folds[worst]}, "
                f"{proteins[worst]:,.0f} {cases.target.noun}s are rightly given a label that the "
                "fold's train lacks, which chance does not explain. Train one model on each fold's "
                "train alone. If the model can name labels that it never saw, say so with "
                "--zero-shot"
            )


def _hits(cases: Cases, calls: Calls, members: Mask) -> tuple[float, float, int]:
    """Right calls of unseen labels: in clusters, as guessing would give them, and in proteins."""
    true = cases.true.where(np.asarray(cases.unseen) & members[cases.true.protein])
    if not len(true):
        return 0, 0, 0
    width, size = len(calls.names), len(cases)
    novel, unseen = flags(true.protein, size), flags(true.label, width)
    guesses = calls.where(novel[calls.protein] & unseen[calls.label])
    case, label = distinct_pairs(guesses.protein, guesses.label)
    right = flags(true.protein[true.among(guesses)], size)
    weight = novel / np.bincount(cases.cluster, novel).clip(1)[cases.cluster]

    # Chance is the better of two ways to guess: labels at random, or the model's calls shuffled.
    pairs = np.bincount(case, minlength=size) * np.bincount(true.protein, minlength=size)
    # These sums do without `@`, which would leave BLAS's threads spinning on every core.
    at_random = (weight * np.minimum(1, pairs / unseen.sum())).sum()
    called = np.bincount(label, weight[case], width)
    shuffled = (called[true.label] * weight[true.protein]).sum() / weight.sum()
    return weight[right].sum(), max(at_random, shuffled), int(right.sum())
