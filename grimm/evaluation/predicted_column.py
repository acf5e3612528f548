"""Which column of a table holds the predictions, and which their scores."""

import re

import numpy as np
import pyarrow.compute as pc

from grimm.base.cells import BLANKS, is_blank
from grimm.base.column_names import CLUSTER_COLUMNS, column_name, folded
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.evaluation.columns import (
    TRUE_COLUMNS,
    candidates,
    first_named,
    holds_numbers,
    listed,
)
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target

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
_SCORE_LIKE = {"dist|evalue": -1, "score|^conf|confidence|prob|logit|similarity|ident(ity)?$": 1}
ABSTENTIONS = {"noprediction", "nonenzyme", "nohit", "unknown"}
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
    return {
        name: sign
        for like, sign in _SCORE_LIKE.items()
        for name in names
        if re.search(like, folded(name)) and holds_numbers(table, name)
    }


def call_scores(table: Table, chosen: str, needed: bool) -> Floats:
    """With several rows for a protein, an unread score would make all of them top calls."""
    names = [name for name in candidates(table) if name != chosen]
    if len(signs := _score_columns(table, names)) == 1:
        ((score, sign),) = signs.items()
        return sign * table.numbers(score)
    if needed and (numeric := [name for name in names if holds_numbers(table, name)]):
        raise GrimmError(
            f"{table.place}: an id has several rows, and {listed(numeric)} may order them. "
            "Name the column that does `score`, `distance` or `rank`"
        )
    return np.full(len(table), np.nan)
