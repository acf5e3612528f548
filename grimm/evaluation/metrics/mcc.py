"""Matthews' correlation coefficient, in Gorodkin's form for many classes."""

import numpy as np

from grimm.base.arrays import Ints, Mask, ranks
from grimm.evaluation.calls import Calls
from grimm.evaluation.resampling import Floats, Jackknife

_NO_CALL = -1


def chosen_class(calls: Calls, cases: int) -> Ints:
    """Each case's top call. Of tied ones it is the first by name, as in scikit-learn."""
    top = calls.where(calls.top(cases))
    order = np.lexsort((ranks(top.names)[top.label], top.protein))
    first = top.where(order[np.diff(top.protein[order], prepend=-1) > 0])
    chosen = np.full(cases, _NO_CALL)
    chosen[first.protein] = first.label
    return chosen


def of_two_classes(jackknife: Jackknife, case: Ints, first: Mask, right: Mask) -> Floats:
    """`first` tells the true class. Whatever is not `right` counts as a call of the other one."""
    size, total = jackknife.total(case), jackknife.total
    called_first = first == right
    true, called, both = (
        total(case, each[case]) for each in (first, called_first, first & called_first)
    )
    spread = true * (size - true) * called * (size - called)
    return (size * both - true * called) / np.sqrt(np.maximum(spread, 1))


def of_many_classes(jackknife: Jackknife, case: Ints, true: Calls, chosen: Ints) -> Floats:
    """`true` has the labels of these cases that can be called rightly.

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
