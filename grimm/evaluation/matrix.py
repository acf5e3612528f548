"""Predictions that score every label: a matrix of proteins and labels."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from grimm.base.ec_numbers import FOUR_FIELDS
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.evaluation.calls import Calls
from grimm.evaluation.columns import candidates, holds_numbers, listed
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target

# Of a larger matrix, only each row's highest scores are kept. The rest count as the lowest.
MAX_CELLS = 10_000_000
MIN_KEPT = 20
_ROUNDED_ONE = 1.05
_PREFIX = re.compile(r"(?i)^(p|prob|proba|probability|score|logit|pred|class|label|ec)[\s_:.-]+")


def label_named(written: str, target: Target) -> str | None:
    """The label that a column's name stands for, also with a prefix as in `prob_Nucleus`."""
    for name in (written, _PREFIX.sub("", written)):
        if target.is_ec and FOUR_FIELDS.fullmatch(name):
            return name
        if target.prefix and re.fullmatch(rf"{re.escape(target.prefix)}[:_]\w+", name):
            return name.replace("_", ":", 1)
        if found := target.spelt(name):
            return found
    return None


def table_matrix(table: Table, target: Target) -> Calls | None:
    """None unless two columns, or one of a binary task, are named after labels."""
    names = candidates(table)
    labels = {name: label for name in names if (label := label_named(name, target))}
    fewest = 1 if target.is_binary else 2
    if len(labels) < fewest or not holds_numbers(table, next(iter(labels))):
        return None
    columns = [table.numbers(name) for name in labels]
    others = [name for name in names if name not in labels and holds_numbers(table, name)]
    ignored = []
    for name in others:
        # A class that the truth lacks is a wrong call. Only its cells tell it from other columns.
        if not (target.is_ec or target.prefix) and _completes(columns, table.numbers(name)):
            labels[name] = name
            log.warning(
                "%s: taking '%s' for a class that the truth lacks", table.place, labels[name]
            )
        else:
            ignored.append(name)
    if ignored:
        log.info("%s: no labels, and ignored: %s", table.place, listed(ignored))
    columns += [table.numbers(name) for name in list(labels)[len(columns) :]]
    return matrix_calls(str(table.place), np.array(columns).T, list(labels.values()))


def _completes(columns: list[Floats], other: Floats) -> bool:
    """Whether `other` is a probability beside `columns`, and not merely the highest of them."""
    in_range = all(((each >= 0) & (each <= 1)).all() for each in (*columns, other))
    total = np.sum(columns, axis=0)
    if total.max() <= _ROUNDED_ONE < (total + other).max():  # the classes leave it no room
        return False
    return in_range and bool((other < np.max(columns, axis=0)).any()) and len(columns) > 1


def matrix_calls(source: str, scores: Floats, labels: Sequence[str]) -> Calls:
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise GrimmError(f"{source}: two columns are for the label '{twice}'")
    kept = ~np.isnan(scores)
    if not kept.any():
        raise GrimmError(f"{source}: every score is missing")
    most = max(MIN_KEPT, MAX_CELLS // len(scores))
    if len(labels) > most:
        log.info("%s: keeping the %s highest scores of each row", source, most)
        for start in range(0, len(scores), 1000):
            part = np.nan_to_num(scores[start : start + 1000], nan=-np.inf)
            highest = np.zeros(part.shape, bool)
            np.put_along_axis(highest, np.argpartition(part, -most)[:, -most:], True, axis=1)
            kept[start : start + 1000] &= highest
    row, label = np.nonzero(kept)
    return Calls(row, label, pa.array(labels, pa.string()), scores[kept].astype(np.float64))
