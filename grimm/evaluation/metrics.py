"""The metrics, as functions of the clusters' weights."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, codes, distinct, exploded, numpy, sorted_codes
from grimm.evaluation.resampling import Floats, Measure, ratio, summing
from grimm.evaluation.results import LEVELS
from grimm.sources.labels import COMPLETE_EC


@dataclass(frozen=True)
class Cases:
    """What is scored: one case for each fold and held-out protein."""

    partitions: tuple[str, ...]
    folds: int
    ec: bool
    partition: Ints
    fold: Ints
    """From 0, among the folds that are scored."""
    cluster: Ints
    labels: pa.Array
    identity: Floats | None = None
    """The highest to the fold's train."""
    novel: Mask | None = None
    """Whether the fold's train lacks one of its labels."""

    def __len__(self) -> int:
        return len(self.fold)

    @property
    def clusters(self) -> int:
        return int(self.cluster.max()) + 1


@dataclass(frozen=True)
class Calls:
    """One entry for each label that a model gives to a case."""

    case: Ints
    label: pa.Array
    confidence: Floats
    rank: Floats


class Outcomes:
    """A model's calls set against the true labels."""

    def __init__(self, cases: Cases, calls: Calls) -> None:
        self.cases = cases
        size = len(cases)
        true_case, true_names = exploded(cases.labels)
        numbers, names = sorted_codes(pa.chunked_array([true_names, calls.label]))
        true_label, called_label = numbers[: len(true_case)], numbers[len(true_case) :]
        self._width = len(names)
        complete = np.ones(len(names), bool)
        if cases.ec:  # a partial EC number counts at its levels, and is no call of a label
            complete = numpy(pc.match_substring_regex(names, f"^{COMPLETE_EC.pattern}$"))
        self._true = distinct(true_case * self._width + true_label)
        self._called = distinct((calls.case * self._width + called_label)[complete[called_label]])
        self._hit = np.intersect1d(self._true, self._called, assume_unique=True)
        self.true, self.called, self.hit = (
            np.bincount(keys // self._width, minlength=size)
            for keys in (self._true, self._called, self._hit)
        )
        self.answered = np.bincount(calls.case, minlength=size) > 0
        self.confidence = np.full(size, -np.inf)
        np.fmax.at(self.confidence, calls.case, calls.confidence)

        best = np.full(size, np.inf)
        np.minimum.at(best, calls.case, calls.rank)
        top = calls.rank == best[calls.case]
        top_calls = distinct((calls.case * self._width + called_label)[top]) // self._width
        self.tied = int((np.bincount(top_calls, minlength=size) > self.true).sum())
        fields = pc.split_pattern(names, ".")
        self.accuracy = {}
        for depth, level in list(enumerate(LEVELS, 1))[0 if cases.ec else -1 :]:
            cut = names if depth == 4 else pc.binary_join(pc.list_slice(fields, 0, depth), ".")
            prefix, _ = codes(cut)
            found = np.isin(
                true_case * self._width + prefix[true_label],
                (calls.case * self._width + prefix[called_label])[top],
            )
            self.accuracy[level] = np.bincount(true_case, found, size) / self.true
        self.accuracy["exact_match"] = (self.hit == self.true) & (self.hit == self.called)

    def by_partition(self) -> Measure:
        """Each metric, with the axes partition, fold and sample."""
        cases = self.cases
        group, groups = (
            cases.partition * cases.folds + cases.fold,
            len(cases.partitions) * cases.folds,
        )
        entries = [np.divmod(keys, self._width) for keys in (self._true, self._called, self._hit)]
        keys = [group[case] * self._width + label for case, label in entries]
        pairs = distinct(np.concatenate(keys))  # of a group and a label
        counters = [
            summing(np.searchsorted(pairs, key), cases.cluster[case], (len(pairs), cases.clusters))
            for key, (case, _) in zip(keys, entries, strict=True)
        ]
        over_labels = summing(pairs // self._width, np.arange(len(pairs)), (groups, len(pairs)))
        shape = groups, cases.clusters
        sizes = summing(group, cases.cluster, shape)
        right = {name: summing(group, cases.cluster, shape, v) for name, v in self.accuracy.items()}

        def measure(weights: Floats) -> dict[str, Floats]:
            true, called, hit = (counter @ weights for counter in counters)
            either = true + called
            precision, f1 = hit / np.maximum(called, 1), 2 * hit / np.maximum(either, 1)
            all_true, all_called, all_hit = (over_labels @ counts for counts in (true, called, hit))
            labels, size = over_labels @ np.minimum(either, 1), sizes @ weights
            recall = ratio(all_hit, all_true)
            figures = {
                "weighted_precision": ratio(over_labels @ (true * precision), all_true),
                "weighted_recall": recall,
                "weighted_f1": ratio(over_labels @ (true * f1), all_true),
                "micro_precision": np.where(size > 0, all_hit / np.maximum(all_called, 1), np.nan),
                "micro_recall": recall,
                "micro_f1": ratio(2 * all_hit, all_true + all_called),
                "macro_precision": ratio(over_labels @ precision, labels),
                "macro_recall": ratio(over_labels @ (hit / np.maximum(true, 1)), labels),
                "macro_f1": ratio(over_labels @ f1, labels),
                **{name: ratio(counter @ weights, size) for name, counter in right.items()},
            }
            return {name: v.reshape(-1, cases.folds, v.shape[1]) for name, v in figures.items()}

        return measure

    def novelty(self, tested: Mask, novel: Mask) -> Measure:
        """In each fold, the chance that a known case is more confident than a novel one."""
        cases, counters = self.cases, []
        for fold in range(cases.folds):
            sides = [tested & (cases.fold == fold) & side for side in (novel, ~novel)]
            steps = np.unique(self.confidence[sides[0]])
            # Odd places are the novel cases' scores, and even places the gaps around them.
            place = np.searchsorted(steps, self.confidence)
            place += np.searchsorted(steps, self.confidence, "right")
            shape = 2 * len(steps) + 1, cases.clusters
            counters.append([summing(place[side], cases.cluster[side], shape) for side in sides])

        def measure(weights: Floats) -> dict[str, Floats]:
            areas = []
            for pair in counters:
                new, known = (counter @ weights for counter in pair)
                ordered = (known * (new.cumsum(axis=0) - new / 2)).sum(axis=0)
                areas.append(ratio(ordered, new.sum(axis=0) * known.sum(axis=0)))
            return {"novelty_auroc": np.array(areas)}

        return measure
