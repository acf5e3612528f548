"""The accuracy of each protein's top call, whole and at the levels of an EC number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from grimm.base.arrays import Ints, Mask, codes, positions
from grimm.evaluation.calls import Calls
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import LEVELS


def most_specific(calls: Calls, complete: Mask) -> Calls:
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


def accuracies(true: Calls, top: Calls, size: int, ec: bool, barred: Mask) -> dict[str, Floats]:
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
