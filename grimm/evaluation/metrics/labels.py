"""Metrics for EC numbers and other classes, with one or several to a protein."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from grimm.base.arrays import Ints, Mask, codes, distinct, flags, numpy, positions, ranks
from grimm.base.ec_numbers import COMPLETE_EC
from grimm.base.errors import GrimmError
from grimm.core.renumbering import current_numbers
from grimm.evaluation.answers import LabelAnswers
from grimm.evaluation.guesses import needs_threshold
from grimm.evaluation.metrics import Metrics, ranking
from grimm.evaluation.metrics.ranking import DEFAULTS, Sweep
from grimm.evaluation.metrics.thresholds import ManyClasses, TwoClasses, fold_thresholds
from grimm.evaluation.predictions import Calls, Predictions
from grimm.evaluation.resampling import Floats, Jackknife, KeyCounts, Scale, ratio
from grimm.evaluation.results import LEVELS, ClassScore, PrecisionRecall, SupportScore

SHOWN_CLASSES = 20
_NO_CALL = -1


class LabelMetrics(Metrics):
    answers = LabelAnswers()
    titles: ClassVar = {
        **{
            f"{average}_{name.lower()}": f"{average} {name}"
            for average in ("micro", "weighted", "macro")
            for name in ("precision", "recall", "F1")
        },
        **{name: f"accuracy, level {level}" for level, name in enumerate(LEVELS[:3], 1)},
        "accuracy": "accuracy, whole label",
        **{f"care_{name}": f"CARE's accuracy, level {n}" for n, name in enumerate(LEVELS, 1)},
        "exact_match": "exact set of labels",
        "mcc": "MCC",
        "auroc": "AUROC",
        "auprc": "AUPRC",
        "fmax": "Fmax",
        "rejected": "rejected as novel",
    }
    brief = (
        *("micro_precision", "micro_recall", "micro_f1", "weighted_f1"),
        *("accuracy_level_3", "accuracy", "auroc", "auprc", "fmax", "rejected"),
    )
    in_report, compared = ("weighted_f1", "rejected"), ("accuracy", "auroc")
    takes_threshold = True
    calls: Calls
    _rule: ManyClasses | TwoClasses | None = None
    _sweep: Sweep | None = None

    def _compare(self, predictions: Predictions) -> None:
        cases, size = self.cases, len(self.cases)
        self.ranked = "mcc" if cases.target.one_class_each else "micro_f1"
        given = _once_each(cases.calls(predictions, self.case_of_row))
        self.confidence = given.confidence(size)
        complete = np.ones(len(given.names), bool)
        if cases.target.is_ec:  # a partial EC number counts at its levels, and is no call
            complete = numpy(pc.match_substring_regex(given.names, f"^{COMPLETE_EC.pattern}$"))
            given = _most_specific(given, complete)
        is_top, is_call = given.top(size), complete[given.label]
        top, self.calls = given.where(is_top), given.where(is_call)
        if self.options.threshold is not None or needs_threshold(
            predictions, self.calls, size, cases.target
        ):
            self._apply_thresholds(is_top[is_call], predictions)
            top = self.calls if isinstance(self._rule, TwoClasses) else top
        elif predictions.label_scores:
            scored = cases.calls(
                replace(predictions, calls=predictions.label_scores), self.case_of_row
            )
            self._rule = self._rule_for(scored, scored.top(size), predictions.label_scores.names)
        self.answered = flags(top.protein, size)

        # Unless the model is zero-shot, a right call of a label that train lacks is luck.
        true = cases.true
        barred = np.zeros(len(true), bool)
        if cases.unseen is not None and not self.options.zero_shot:
            barred = cases.unseen & cases.open_set[true.protein]
        self._barred, found = true.where(barred), true.among(self.calls)
        self._lucky, self._hits = int((found & barred).sum()), true.where(found & ~barred)
        self._true, self._called, self._hit = (
            np.bincount(each.protein, minlength=size) for each in (true, self.calls, self._hits)
        )
        if cases.target.one_class_each:
            self._chosen = _chosen_class(self.calls, size)
            self._earnable = true.where(~barred)
        self._tied = int((np.bincount(top.protein, minlength=size) > self._true).sum())
        self._per_case = _accuracies(true, top, size, cases.target.is_ec, barred)
        self._per_case["exact_match"] = (self._hit == self._true) & (self._hit == self._called)
        if isinstance(self._rule, ManyClasses) and self._rule.candidates.are_probabilities:
            scored = self._rule.candidates
            right, reached = scored.among(true.where(~barred)), DEFAULTS.reached(scored.score)
            counts = self._true.astype(np.float64)
            self._sweep = Sweep.of(
                DEFAULTS.steps, counts, scored.protein, reached, right, np.ones(len(scored))
            )

    def _rule_for(self, scored: Calls, is_top: Mask, named: pa.Array) -> ManyClasses | TwoClasses:
        """`named` are the labels that the model scores."""
        target = self.cases.target
        if target.is_binary and (positions(named, target.names) >= 0).all():
            positive = named[0].as_py() if len(named) == 1 else target.usual_positive
            return TwoClasses(self.cases, scored, positive or target.rarer_class)
        kept = ~(scored.are_probabilities & (scored.score == 0))
        return ManyClasses(self.cases, scored.where(kept), is_top[kept])

    def _apply_thresholds(self, is_top: Mask, predictions: Predictions) -> None:
        cases, candidates = self.cases, self.calls
        if np.isnan(candidates.score).any():
            raise GrimmError(f"{predictions.source}: a threshold needs a score for every label")
        assert predictions.calls is not None
        named = predictions.calls.names
        rule = self._rule_for(candidates, is_top, named)
        if isinstance(rule, TwoClasses):
            one_each = len(distinct(candidates.protein)) == len(candidates)
            if one_each and len(named) == 2 and not predictions.is_matrix:
                raise GrimmError(
                    f"{predictions.source}: a threshold needs the score of one class, not a score "
                    "beside each call; give that column with --column"
                )
            self.confidence = None
        self._rule = rule
        self.thresholds = self.thresholds or fold_thresholds(rule, self.options.threshold)
        by_default = any(each.source == "default" for each in self.thresholds)
        if by_default and isinstance(rule, TwoClasses) and not candidates.are_probabilities:
            score = rule.score[~np.isnan(rule.score)]
            if len(score) and (score.min() >= 0 or score.max() < 0):
                raise GrimmError(
                    f"{predictions.source}: its scores are neither probabilities nor on both sides "
                    "of 0; predict validation too, or give --threshold"
                )
        by_fold = [np.inf if each.value is None else each.value for each in self.thresholds]
        self.calls = rule.calls(np.array(by_fold)[cases.fold])

    def figures(self, members: Mask) -> dict[str, Floats]:
        case, total = np.flatnonzero(members), self.jackknife.total
        all_true, all_called, all_hit = (
            total(case, count[case]) for count in (self._true, self._called, self._hit)
        )
        summed = self._by_label(members).summed
        size, labels = total(case), summed(lambda true, called, _: true + called > 0)
        recall = ratio(all_hit, all_true)
        return {
            "micro_precision": np.where(size > 0, all_hit / np.maximum(all_called, 1), np.nan),
            "micro_recall": recall,
            "micro_f1": ratio(2 * all_hit, all_true + all_called),
            "weighted_precision": ratio(summed(_weighted(_precision)), all_true),
            "weighted_recall": recall,
            "weighted_f1": ratio(summed(_weighted(_f1)), all_true),
            "macro_precision": ratio(summed(_precision), labels),
            "macro_recall": ratio(summed(_recall), labels),
            "macro_f1": ratio(summed(_f1), labels),
            **{name: ratio(total(case, v[case]), size) for name, v in self._per_case.items()},
            "mcc": np.where(size > 0, self._mcc(members), np.nan),
            **self._ranking_figures(members),
        }

    def _mcc(self, members: Mask) -> Floats:
        case, target, total = np.flatnonzero(members), self.cases.target, self.jackknife.total
        if not target.one_class_each:
            # Gorodkin's form over all calls, in which "no call" is one more class.
            summed, size = self._by_label(members).summed, total(case)
            true, called, hit = (
                total(case, n[case]) for n in (self._true, self._called, self._hit)
            )
            silent = total(case, self._called[case] == 0)
            true_spread = size * true - summed(lambda true, *_: true**2)
            call_spread = size * (called + silent) - summed(lambda _, called, __: called**2)
            covariance = size * hit - summed(lambda true, called, _: true * called)
            return covariance / np.sqrt(np.maximum(true_spread * (call_spread - silent**2), 1))
        earnable = self._earnable.of(members)
        if not target.is_binary:
            return _mcc_of_many_classes(self.jackknife, case, earnable, self._chosen)
        first = flags(self.cases.true.protein[self.cases.true.label == 0], len(members))
        right = flags(
            earnable.protein[earnable.label == self._chosen[earnable.protein]], len(first)
        )
        return _mcc_of_two_classes(self.jackknife, case, first, right)

    def _by_label(self, members: Mask) -> KeyCounts:
        """How often each label is true, called and both."""
        sides = [each.of(members) for each in (self.cases.true, self.calls, self._hits)]
        cases, labels = [side.protein for side in sides], [side.label for side in sides]
        return self.jackknife.counts(cases, labels, len(self.calls.names))

    def _ranking_figures(self, members: Mask) -> dict[str, Floats]:
        if isinstance(self._rule, TwoClasses):
            return ranking.binary_figures(*self._binary_counts(self._rule, self.jackknife, members))
        if self._rule is None:
            return {}
        true, scored = (each.of(members) for each in (self.cases.true, self._rule.candidates))
        scored = scored.where(~scored.among(self._barred))
        areas = ranking.macro_areas(true, scored, int(members.sum()), members & ~self.has_row)
        figures = dict(zip(("auroc", "auprc"), map(self._without_resamples, areas), strict=True))
        if self._sweep:
            figures["fmax"] = self._sweep.figures(self.jackknife, members)["fmax"]
        return figures

    def _without_resamples(self, value: float) -> Floats:
        return np.append(value, np.full(self.jackknife.groups, np.nan))

    def _binary_counts(
        self, rule: TwoClasses, jackknife: Jackknife, members: Mask
    ) -> tuple[Floats, Floats]:
        score, positive = rule.score[members], rule.is_positive[members]
        score = ranking.worst_where_absent(score, positive, np.isnan(score))
        return ranking.counts_by_score(jackknife, np.flatnonzero(members), score, positive)

    def ranked_figure(self, members: Mask) -> Floats:
        if self.ranked == "mcc":  # among cases of one class, every model would get 0
            true = self.cases.true.of(members)
            counts = self.jackknife.counts([true.protein], [true.label], len(true.names))
            return np.where(counts.summed(lambda n: n > 0) > 1, self._mcc(members), np.nan)
        case, total = np.flatnonzero(members), self.jackknife.total
        given = self._true[case] + self._called[case]
        return ratio(total(case, 2 * self._hit[case]), total(case, given))

    @classmethod
    def scale(cls, metric: str) -> Scale | None:
        if metric == "fmax":
            return None
        return "correlation" if metric == "mcc" else "share"

    def details(self, members: Mask) -> dict[str, Any]:
        true, called, hit = self._by_label(members).overall
        names = self.calls.names.to_pylist()
        frequent = sorted(np.flatnonzero(true), key=lambda n: (-true[n], names[n]))[:SHOWN_CLASSES]
        f1 = _f1(true, called, hit)
        rule = self._rule
        if isinstance(rule, TwoClasses):
            plain = Jackknife.without_resamples(len(members))
            counts = self._binary_counts(rule, plain, members)
            precision, recall = (
                ranking.thinned(e[:, 0]) for e in ranking.precision_and_recall(*counts)
            )
            curve = PrecisionRecall(name=rule.positive, precision=precision, recall=recall)
        elif self._sweep:
            curve = self._sweep.precision_recall("", members)
        else:
            precision, recall = [hit.sum() / max(called.sum(), 1)], [hit.sum() / true.sum()]
            curve = PrecisionRecall(name="", precision=precision, recall=recall)
        return {
            "tied": self._tied,
            "lucky": self._lucky,
            "positive": rule.positive if isinstance(rule, TwoClasses) else None,
            "precision_recall": [curve],
            "by_class": [ClassScore(label=names[n], pairs=true[n], f1=f1[n]) for n in frequent],
            "by_support": self._by_support(members),
        }

    def _by_support(self, members: Mask) -> list[SupportScore]:
        """Micro F1 of the labels that have 0, 1, 2 to 3, 4 to 7 ... proteins in train."""
        cases = self.cases
        if cases.trained is None:
            return []
        known, counts = cases.support
        label = positions(known, current_numbers(self.calls.names, cases.target.transfers))
        support = np.zeros((len(cases.folds), len(self.calls.names)), int)
        support[:, label[label >= 0]] = counts[:, label >= 0]
        bin_of = np.frexp(support)[1]  # the number of binary digits
        sides = [each.of(members) for each in (cases.true, self.calls, self._hits)]
        bins = [bin_of[cases.fold[side.protein], side.label] for side in sides]
        true, called, hit = (np.bincount(each, minlength=bin_of.max() + 1) for each in bins)
        return [
            SupportScore(
                train_from=2**number // 2,
                train_to=2**number - 1,
                labels=len(distinct(sides[0].label[bins[0] == number])),
                pairs=true[number],
                micro_f1=2 * hit[number] / (true[number] + called[number]),
            )
            for number in np.flatnonzero(true).tolist()
        ]


def _precision(true: Floats, called: Floats, hit: Floats) -> Floats:
    return hit / np.maximum(called, 1)


def _recall(true: Floats, called: Floats, hit: Floats) -> Floats:
    return hit / np.maximum(true, 1)


def _f1(true: Floats, called: Floats, hit: Floats) -> Floats:
    return 2 * hit / np.maximum(true + called, 1)


def _weighted(figure: Callable[..., Floats]) -> Callable[..., Floats]:
    return lambda true, called, hit: true * figure(true, called, hit)


def _once_each(calls: Calls) -> Calls:
    """A label that is given to a protein twice keeps its better place."""
    keys = calls.protein * len(calls.names) + calls.label
    if len(distinct(keys)) == len(keys):
        return calls
    order = np.lexsort((-calls.score if calls.rank is None else calls.rank, keys))
    return calls.where(order[np.diff(keys[order], prepend=-1) > 0])


def _most_specific(calls: Calls, complete: Mask) -> Calls:
    """Without the partial EC numbers that another call of the same protein goes on from."""
    if complete[calls.label].all():
        return calls
    stems = pc.replace_substring_regex(calls.names, r"(\.(-|n)?)+$", "")
    depth = pc.count_substring(stems, ".").to_numpy() + 1
    implied, width = np.zeros(len(calls), bool), len(stems)
    stem = positions(stems, stems)[calls.label]
    for level in (1, 2, 3):
        parent = np.where(depth > level, positions(_cut(stems, level), stems), -1)[calls.label]
        parents = (calls.protein * width + parent)[parent >= 0]
        implied |= np.isin(calls.protein * width + stem, parents)
    return calls.where(~implied)


def _accuracies(true: Calls, top: Calls, size: int, ec: bool, barred: Mask) -> dict[str, Floats]:
    """For each case, the share of its true labels that its top calls match.

    Where more calls tie than there are true labels, CARE counts them all. GRIMM gives what a
    random choice among them would get. The true labels that are `barred` have no whole match.
    """
    labels, tied = (np.bincount(each.protein, minlength=size) for each in (true, top))
    calls, drawn = tied[true.protein], labels[true.protein]
    by_level = _matches_by_level(true, top, labels) if ec else {4: true.among(top).astype(int)}
    by_level[4][barred] = 0  # level 4 is the whole label
    figures = {}
    for level, matches in by_level.items():
        name, chance = LEVELS[level - 1], _chance_of_a_match(matches, calls, drawn)
        figures[name] = np.bincount(true.protein, chance, size) / labels
        if ec:
            figures[f"care_{name}"] = np.bincount(true.protein, matches > 0, size) / labels
    return figures


def _matches_by_level(true: Calls, top: Calls, labels: Ints) -> dict[int, Ints]:
    """For each true EC number, how many of its case's top calls agree with it up to each level.

    `true` is in the order of the cases, and `labels` counts its entries for each.
    """
    # Each call is paired with each of the few true numbers of its case.
    pairs, ends = labels[top.protein], labels.cumsum()[top.protein]
    entry = np.arange(pairs.sum()) + (ends - pairs.cumsum()).repeat(pairs)
    called, wanted = top.label.repeat(pairs), true.label[entry]
    matches: dict[int, Ints] = {}
    for level in (1, 2, 3, 4):
        prefix, _ = codes(top.names if level == 4 else _cut(top.names, level))
        matches[level] = np.bincount(entry[prefix[called] == prefix[wanted]], minlength=len(true))
    return matches


def _cut(names: pa.Array, level: int) -> pa.Array:
    return pc.binary_join(pc.list_slice(pc.split_pattern(names, "."), 0, level), ".")


def _chance_of_a_match(matches: Ints, calls: Ints, drawn: Ints) -> Floats:
    """That `drawn` of the calls, taken at random, hold one of the `matches`."""
    chance = (matches > 0).astype(np.float64)
    doubtful = np.flatnonzero((matches > 0) & (calls - matches >= drawn))
    calls, others, drawn = calls[doubtful], (calls - matches)[doubtful], drawn[doubtful]
    ways = [
        scipy.special.gammaln(n + 1) - scipy.special.gammaln(n - drawn + 1) for n in (others, calls)
    ]
    chance[doubtful] = (1 - np.exp(ways[0] - ways[1])).round(10)
    return chance


def _chosen_class(calls: Calls, cases: int) -> Ints:
    """Each case's top call. Of tied ones it is the first by name, as in scikit-learn."""
    top = calls.where(calls.top(cases))
    order = np.lexsort((ranks(top.names)[top.label], top.protein))
    first = top.where(order[np.diff(top.protein[order], prepend=-1) > 0])
    chosen = np.full(cases, _NO_CALL)
    chosen[first.protein] = first.label
    return chosen


def _mcc_of_two_classes(jackknife: Jackknife, case: Ints, first: Mask, right: Mask) -> Floats:
    """`first` tells the true class. Whatever is not `right` counts as a call of the other one."""
    size, total = jackknife.total(case), jackknife.total
    called_first = first == right
    true, called, both = (
        total(case, each[case]) for each in (first, called_first, first & called_first)
    )
    spread = true * (size - true) * called * (size - called)
    return (size * both - true * called) / np.sqrt(np.maximum(spread, 1))


def _mcc_of_many_classes(jackknife: Jackknife, case: Ints, true: Calls, chosen: Ints) -> Floats:
    """In Gorodkin's form. `true` has the labels of these cases that can be called rightly.

    A case without a call gets the worst that any call could do to each term of the formula. Were
    "no call" a class of its own, a model would gain by leaving out the cases that it doubts.
    """
    total, width = jackknife.total, max(len(true.names), int(chosen.max()) + 1) + 1
    silent, spoken = case[chosen[case] == _NO_CALL], case[chosen[case] != _NO_CALL]
    # The wrong call that costs most is that of the commonest other class.
    commonest, next_commonest = np.argsort(-np.bincount(true.label, minlength=width))[:2]
    worst = np.full(len(chosen), commonest)
    worst[true.protein[true.label == commonest]] = next_commonest
    summed = jackknife.counts(
        [true.protein, spoken, silent], [true.label, chosen[spoken], worst[silent]], width
    ).summed
    size, missing = total(case), total(silent)
    hits = total(true.protein, chosen[true.protein] == true.label)
    covariance = size * hits - summed(lambda true, called, worst: true * (called + worst))

    # The calls are most spread if the missing ones all differ, and least if they join the majority.
    majority = total(spoken, chosen[spoken] == np.bincount(chosen[spoken], minlength=1).argmax())
    added = np.where(covariance > 0, missing, missing * (2 * majority + missing))
    call_spread = size**2 - summed(lambda _, called, __: called**2) - added
    true_spread = size * np.maximum(size, total(true.protein)) - summed(lambda true, *_: true**2)
    return (covariance / np.sqrt(np.maximum(true_spread * call_spread, 1))).clip(-1, 1)


METRICS = LabelMetrics
