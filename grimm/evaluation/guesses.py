"""Every guess about a table of predictions: what its columns hold, and what its scores mean."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, codes, flags, paired, positions
from grimm.base.cells import BLANKS, is_blank, text_cells, trimmed
from grimm.base.column_names import CLUSTER_COLUMNS, column_name, folded
from grimm.base.ec_numbers import FOUR_FIELDS
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.core.targets.class_names import are_flags
from grimm.core.targets.ec import ABSTENTIONS
from grimm.core.version import Version
from grimm.evaluation.predictions import NO_FOLD, Calls, Predictions
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target
from grimm.protocols.partitions import TEST
from grimm.schemas.recipe import MAX_FOLDS
from grimm.sources.accessions import accessions_of, normalised

TRUE_COLUMNS = [
    folded(f"{kind} {noun}")
    for kind in ("true", "actual", "gold", "ground truth")
    for noun in ("EC number", "EC numbers", "EC", "ECs", "labels", "label", "")
] + ["truth", "ytrue", "ectrue", "labeltrue"]
FOLD_COLUMNS = ("fold", "folds", "foldid", "foldnumber", "cvfold", "split")
_NEVER_PREDICTED = ("sequence", "rank", *FOLD_COLUMNS, *TRUE_COLUMNS)
FOLD = re.compile(r"(?:(?:fold|split)[ _-]?)?(\d{1,9})(?:\.0+)?", re.IGNORECASE | re.ASCII)


def first_named(table: Table, keys: Sequence[str]) -> str | None:
    """Of these folded names or usual columns, the first that the table has."""
    return next(filter(None, map(table.without([table.roles.id]).meant, keys)), None)


def carried_columns(table: Table) -> list[str]:
    """In a table that GRIMM wrote, the user's columns that only came along."""
    own = table.own_columns()
    return table.names[table.names.index(own[-1]) + 1 :] if own else []


def candidates(table: Table) -> list[str]:
    """The columns that could hold a model's output."""
    return [name for name in table.others if column_name(name) not in _NEVER_PREDICTED]


def fold_numbers(table: Table) -> Ints:
    column = first_named(table, FOLD_COLUMNS)
    if column is None:
        return np.full(len(table), NO_FOLD)
    number, cells = codes(table.text(column))
    matches = [FOLD.fullmatch(cell) for cell in cells.to_pylist()]
    if folded(column) == "split" and not any(matches):  # it names partitions
        return np.full(len(table), NO_FOLD)
    folds = np.array([int(match[1]) if match else 0 for match in matches])[number]
    table.refuse(
        pa.array((folds < 1) | (folds > MAX_FOLDS)),
        lambda row: (
            f"the fold {cells[number[row]].as_py()[:60]!r} is not a number from 1 to {MAX_FOLDS}; "
            "folds count from 1, like split_1"
        ),
    )
    return folds


def holds_numbers(table: Table, column: str) -> bool:
    """Whether any of its first 1,000 cells is a number."""
    cells = replace(table, cells=table.cells.select([column])[:1000]).text(column)
    return bool(pc.any(pc.match_substring_regex(cells, r"(?i)^-?\d*[.,]?\d+(e.?\d+)?%?$")).as_py())


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name[:30]}'" for name in names[:15])


_ROUNDED_ONE = 1.05
_SCORE_PREFIX = "p|prob|proba|probability|score|logit"
_PREDICTED = rf"{_SCORE_PREFIX}|pred|predicted|prediction"
_AFFIX = re.compile(rf"(?i)^({_PREDICTED}|class|label|ec)[\s_:.-]+|[\s_:.-]+({_PREDICTED})$")


def label_named(written: str, target: Target) -> str | None:
    """The label that a column's name stands for, also in `prob_Nucleus` or `Nucleus_pred`."""
    for name in (written, _AFFIX.sub("", written, count=1)):
        if target.is_ec and FOUR_FIELDS.fullmatch(name):
            return name
        if target.prefix and re.fullmatch(rf"{re.escape(target.prefix)}[:_]\w+", name):
            return name.replace("_", ":", 1)
        if found := target.spelt(name):
            return found
    return None


def task_column(table: Table, task: str) -> str | None:
    named = [n for n in table.others if n != task and _AFFIX.sub("", n, count=1) == task]
    plain = table.find(task)
    return _of_the_model(table, named, plain) if named else plain


def _of_the_model(table: Table, marked: list[str], plain: str | None) -> str:
    """Of one label's columns: scores go before 0 and 1, and `pred_toxic` before `toxic` itself."""
    is_flag = partial(_holds_flags, table)
    rivals = [name for name in marked if not is_flag(name)]
    rivals = rivals or ([plain] if plain and not is_flag(plain) else marked)
    if len(rivals) > 1:
        raise GrimmError(f"{table.place}: which of {listed(rivals)} is predicted? Keep only one")
    return rivals[0]


def _holds_flags(table: Table, column: str) -> bool:
    cells = pc.unique(table.text(column))
    return are_flags(cells.filter(~is_blank(cells)).to_pylist())


def refuse_true_flags(table: Table, columns: Sequence[str]) -> None:
    """Columns of 0 and 1 may be the truth, if each has a twin such as `toxic_esm` for `toxic`."""
    first, unread = columns[0], set(candidates(table)) - set(columns)
    for twin in sorted(unread):
        before, found, after = twin.partition(first)
        is_apart = found and not (before[-1:].isalnum() or after[:1].isalnum())
        if (
            is_apart
            and all(before + name + after in unread for name in columns)
            and holds_numbers(table, twin)
            and all(_holds_flags(table, name) for name in columns)
        ):
            raise GrimmError(
                f"{table.place}: which of {listed([first, twin])} is predicted? Name that one "
                f"'pred_{first}'"
            )


def _label_columns(table: Table, target: Target) -> tuple[dict[str, str], list[str]]:
    """One column for each label that has any, with that label; and the other candidates."""
    of_label: dict[str | None, list[str]] = defaultdict(list)
    for name in candidates(table):
        of_label[label_named(name, target)].append(name)
    others = of_label.pop(None, [])
    labels: dict[str, str] = {}
    for label, names in of_label.items():
        plain = [name for name in names if _AFFIX.search(name) is None]
        marked = [name for name in names if name not in plain]
        if len(plain) > 1 or not names[1:]:
            labels |= dict.fromkeys(names, str(label))
        else:
            labels[_of_the_model(table, marked, next(iter(plain), None))] = str(label)
    if any(map(target.spelt, labels)):  # beside `False`, `True` is a class and not the truth
        for name in table.others:
            if (label := target.spelt(name)) and label not in of_label:
                labels[name] = label
    return labels, others


def table_matrix(table: Table, target: Target) -> tuple[Floats, dict[str, str]] | None:
    """Scores and each column's label, if two columns, or one of two classes, name labels."""
    labels, names = _label_columns(table, target)
    fewest = 1 if target.is_binary else 2
    if len(labels) < fewest or not holds_numbers(table, next(iter(labels))):
        return None
    refuse_true_flags(table, list(labels))
    columns = [table.numbers(name) for name in labels]
    are_logits = all(name.lower().startswith("logit") for name in labels)
    others = [] if target.is_ec or target.prefix else names
    for name in (name for name in others if holds_numbers(table, name)):
        # A class that the truth lacks is a wrong call. Only its cells tell it from other columns.
        values = table.numbers(name)
        is_logit = are_logits and name.lower().startswith("logit")
        is_class = _is_below(columns, values) if is_logit else _completes(columns, values)
        if is_class:
            labels[name] = name
            log.warning(
                "%s: taking '%s' for a class that the truth lacks", table.place, labels[name]
            )
    columns += [table.numbers(name) for name in list(labels)[len(columns) :]]
    return np.array(columns).T, labels


def matrix_beside_calls(table: Table, target: Target) -> tuple[Floats, dict[str, str]] | None:
    """Only of columns such as `prob_Nucleus`. A plain `Nucleus` could hold the truth."""
    scored = re.compile(rf"(?i)^({_SCORE_PREFIX})[\s_:.-]|[\s_:.-]({_SCORE_PREFIX})$")
    names = [name for name in table.others if scored.search(name)]
    return table_matrix(table.only(*names), target)


def _completes(columns: list[Floats], other: Floats) -> bool:
    """Whether `other` is a probability beside `columns`, and not merely the highest of them."""
    in_range = all(((each >= 0) & (each <= 1)).all() for each in (*columns, other))
    total = np.sum(columns, axis=0)
    if total.max() <= _ROUNDED_ONE < (total + other).max():  # it would take the sum past 1
        return False
    return in_range and _is_below(columns, other)


def _is_below(columns: list[Floats], other: Floats) -> bool:
    return bool((other < np.max(columns, axis=0)).any()) and len(columns) > 1


_WORDS = ("prediction", "predictions", "predicted", "pred")
_NOUNS = ("", "ec", "ecs", "ecnumber", "ecnumbers", "label", "labels", "class", "term", "value")
# These may name true labels just as well as predicted ones.
_PLAIN = ("ec", "labels", "go", "term", "goterm", "class")
_CARE_TOP_CALL = "0"
# What a column says of a call: 1 if more is more confident, -1 if less is.
_SCORES = {
    **dict.fromkeys(("score", "scores", "confidence", "confidencescore"), 1),
    **dict.fromkeys(("confidencescoremax10", "probability", "prob", "bitscore", "bits"), 1),
    **dict.fromkeys(("distance", "evalue"), -1),
}
# The first that matches decides, so `distance_score` is a distance. 0 is for a column that is
# about a score, or whose direction is in doubt.
_SCORE_LIKE = {
    "std|stdev|variance|error|loss|pvalue|qvalue|risk": 0,
    "dist(?!il|rib|inct)|dissimilar|evalue": -1,
    "score|^conf|confidence|prob|logit|similarity|ident(ity)?$": 1,
}
_DOUBT = re.compile("uncertain|unconfiden|doubt|entropy|novel|anomal|outlier|^ood|reject")
# Scored rows are candidates, not calls, if they give a protein this many times its true labels.
CANDIDATES_FROM = 1.5
_FIX = "name the column of predictions `prediction`, or give it with --column"


def named_column(table: Table, target: Target) -> str | None:
    """The column whose name says that it holds predictions."""
    nouns = (*_NOUNS, folded(target.name or ""))
    spellings = {name for word in _WORDS for noun in nouns for name in (word + noun, noun + word)}
    spellings |= {"ypred", _CARE_TOP_CALL} if target.is_ec else {"ypred"}
    named = [name for name in table.others if folded(name) in spellings]
    if len(named) > 1:
        raise GrimmError(f"{table.place}: which of {listed(named)} is predicted? Please {_FIX}")
    return named[0] if named else None


def label_column(table: Table, target: Target) -> str:
    names = table.names
    plain = [name for name in table.others if column_name(name) in _PLAIN]
    if not plain:
        raise GrimmError(f"{table.place}: no predictions among {listed(names)}; {_FIX}")
    rivals = [
        name
        for name in candidates(table)
        if name not in plain
        and folded(name) not in _SCORES
        and _may_hold_calls(table, name, plain[0], target.is_ec)
    ]
    return _only(table, plain + rivals)


def number_column(table: Table) -> str:
    names = table.names
    numeric = [name for name in candidates(table) if holds_numbers(table, name)]
    if not numeric:
        raise GrimmError(f"{table.place}: no numbers among {listed(names)}; {_FIX}")
    return _only(table, numeric)


def _only(table: Table, columns: list[str]) -> str:
    """A column whose name does not say that it is predicted must have no rival."""
    if len(columns) > 1:
        raise GrimmError(f"{table.place}: which of {listed(columns)} is predicted? Please {_FIX}")
    of_data_set = [n for n in table.names if column_name(n) in ("sequence", *CLUSTER_COLUMNS)]
    if of_data_set and not first_named(table, TRUE_COLUMNS):
        raise GrimmError(
            f"{table.place}: with {listed(of_data_set)} beside it, "
            f"{listed(columns)} looks like the true labels of a data set; {_FIX}"
        )
    return columns[0]


def _may_hold_calls(table: Table, name: str, labels: str, ec: bool) -> bool:
    """Whether a column could be a model's, even of one that is always wrong or never answers."""
    cells = pc.unique(table.text(name))
    if all(c.lower() in BLANKS or folded(c) in ABSTENTIONS for c in cells[:20].to_pylist()):
        return True
    if ec:
        return bool(pc.any(pc.match_substring_regex(cells, r"\d\.[\d-]+\.[\d-]+\.[\dn-]")).as_py())
    ours, theirs = (
        {word for cell in each[:10_000].to_pylist() for word in re.findall(r"[^;,|\[\]'\"]+", cell)}
        for each in (cells, pc.unique(table.text(labels)))
    )
    return bool(ours & theirs - {" "})


def binary_column(table: Table, target: Target, chosen: str | None, repeated: bool) -> str | None:
    """The column that scores one of two classes, if the table has that instead of labels."""
    if chosen is not None:
        cells = pc.unique(table.text(chosen))
        filled = cells.filter(~is_blank(cells))[:1000].to_pylist()
        are_labels = all(map(target.spelt, filled))
        return chosen if holds_numbers(table, chosen) and not are_labels else None
    names = candidates(table)
    signs = _score_columns(table, names)
    if len(signs) != 1 or -1 in signs.values():
        return None
    if (
        labels := table.usual("labels")
    ) and not repeated:  # often the true class beside a probability
        raise GrimmError(
            f"{table.place}: which of {listed([labels, *signs])} is predicted? Please {_FIX}"
        )
    return None if set(_PLAIN) & set(map(column_name, names)) else next(iter(signs))


def _score_columns(table: Table, names: list[str]) -> dict[str, int]:
    """The columns whose names say that they score a call, each with its sign."""
    if score := first_named(table.only(*names), list(_SCORES)):
        return {score: _SCORES[folded(score)]}
    signs, doubts = {}, {}
    for name in names:
        sign = next((s for like, s in _SCORE_LIKE.items() if re.search(like, folded(name))), 0)
        if _DOUBT.search(folded(name)) and holds_numbers(table, name):
            doubts[name] = -1
        elif sign and holds_numbers(table, name):
            signs[name] = sign
    return signs or doubts


def score_column(table: Table, chosen: str, target: Target) -> tuple[str | None, int]:
    """The one column that scores each row's call, if there is one, and its sign."""
    # `prob_Nucleus` scores that label, whichever the row calls.
    names = [n for n in candidates(table) if n != chosen and not label_named(n, target)]
    signs = _score_columns(table, names)
    return next(iter(signs.items())) if len(signs) == 1 else (None, 1)


def refuse_unordered(found: Predictions, table: Table) -> None:
    """If an id's rows have an order that is not read, all of them would be top calls."""
    if found.calls is None or found.is_matrix or found.read != (found.column,):
        return
    if paired(codes(found.ids)[0], found.fold).max() + 1 == len(table):
        return
    names = [name for name in candidates(table) if name != found.column]
    if numeric := [name for name in names if holds_numbers(table, name)]:
        raise GrimmError(
            f"{table.place}: an id has several rows, and {listed(numeric)} may order them. "
            "Name the column that does `score`, `distance` or `rank`"
        )


def positive_class(source: str, target: Target) -> str:
    """Of two classes, the one that a score is for if its column names neither."""
    if target.usual_positive is None:
        first, second = target.names.to_pylist()
        raise GrimmError(
            f"{source}: is the score for '{first}' or for '{second}'? Name its column after the "
            "class, or in Python give `classes`"
        )
    return target.usual_positive


def are_distances(values: Floats, line: Ints) -> bool:
    """CLEAN writes distances, or on request confidences: at most 1, and falling along a line."""
    rising = (np.diff(values) > 0) & (np.diff(line) == 0)
    return bool((values > 1).any() or rising.any())


def needs_threshold(predictions: Predictions, calls: Calls, cases: int, target: Target) -> bool:
    """Whether the rows are scores of candidate labels, rather than the model's decisions."""
    if predictions.is_matrix:
        return True
    if predictions.is_final or not len(calls) or np.isnan(calls.score).all():
        return False
    if calls.top(cases).all():
        return False
    per_protein = len(calls) / flags(calls.protein, cases).sum()
    every_label = per_protein == flags(calls.label, len(calls.names)).sum()
    return bool(every_label or per_protein > CANDIDATES_FROM * target.labels_per_protein)


class Carried(NamedTuple):
    """The user's own columns that came along with a split."""

    place: str
    accessions: Column
    columns: pa.Table

    @classmethod
    def of(cls, version: Version) -> "Carried":
        """But for a column of the folds that test each row, such as the one that was imported."""
        fold, row = np.nonzero(version.partitions == TEST)
        columns, numbers = version.columns, (fold + 1).astype(str).tolist()
        for name in columns.column_names if version.folds > 1 and len(row) else ():
            if folded(name) in FOLD_COLUMNS:
                cells = trimmed(text_cells(columns[name].take(row))).to_pylist()
                if [(found := FOLD.fullmatch(cell)) and found[1] for cell in cells] == numbers:
                    columns = columns.drop_columns(name)
        return cls(version.name, version.proteins["accession"], columns)


def without_carried(table: Table, carried: Carried, named: str | None) -> Table:
    """A user's own `fold` or `score`, which came along with the split, is not the model's."""
    shared = [n for n in carried.columns.column_names if n in table.others and n != named]
    row = positions(accessions_of(table), carried.accessions) if shared else np.arange(0)
    if not (row >= 0).any():
        return table
    given, cells = table.take(np.flatnonzero(row >= 0)), carried.columns.take(row[row >= 0])
    same = [
        name
        for name in shared
        if normalised(given.text(name)).equals(normalised(trimmed(text_cells(cells[name]))))
    ]
    if same:
        log.info("%s: not read, as %s has the same: %s.", table.place, carried.place, listed(same))
    return table.without(same)
