"""Which column of a table holds the predictions, and which their scores."""

import re

import numpy as np
import pyarrow.compute as pc

from grimm.base.cells import BLANKS, Rows, is_blank
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.evaluation.columns import (
    NEVER_PREDICTED,
    TRUE_COLUMNS,
    holds_numbers,
    listed,
    numbers,
)
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target
from grimm.schemas.columns import folded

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


def named_column(rows: Rows, target: Target) -> str | None:
    """The column whose name says that it holds predictions."""
    nouns = (*_NOUNS, folded(target.name or ""))
    spellings = {name for word in _WORDS for noun in nouns for name in (word + noun, noun + word)}
    spellings |= {"ypred", _CARE_TOP_CALL} if target.is_ec else {"ypred"}
    named = [name for name in rows.table.column_names if name in spellings]
    if len(named) > 1:
        raise GrimmError(f"{rows.path}: which of {listed(rows, named)} is predicted? Please {_FIX}")
    return named[0] if named else None


def label_column(rows: Rows, target: Target) -> str:
    names = rows.table.column_names
    plain = [name for name in _PLAIN if name in names]
    if not plain:
        raise GrimmError(f"{rows.path}: no predictions among {listed(rows, names)}; {_FIX}")
    rivals = [
        name
        for name in names
        if name not in (*plain, *_SCORES, *NEVER_PREDICTED)
        and _may_hold_calls(rows, name, plain[0], target.is_ec)
    ]
    return _only(rows, plain + rivals)


def number_column(rows: Rows) -> str:
    names = rows.table.column_names
    numeric = [name for name in names if name not in NEVER_PREDICTED and holds_numbers(rows, name)]
    if not numeric:
        raise GrimmError(f"{rows.path}: no numbers among {listed(rows, names)}; {_FIX}")
    return _only(rows, numeric)


def _only(rows: Rows, candidates: list[str]) -> str:
    """A column whose name does not say that it is predicted must have no rival."""
    names = rows.table.column_names
    if len(candidates) > 1:
        raise GrimmError(
            f"{rows.path}: which of {listed(rows, candidates)} is predicted? Please {_FIX}"
        )
    of_data_set = [name for name in names if name in ("sequence", "cluster", "uniref50")]
    if of_data_set and not set(TRUE_COLUMNS) & set(names):
        raise GrimmError(
            f"{rows.path}: with {listed(rows, of_data_set)} beside it, "
            f"{listed(rows, candidates)} looks like the true labels of a data set; {_FIX}"
        )
    log.info("%s: taking %s for the predictions", rows.path, listed(rows, candidates))
    return candidates[0]


def _may_hold_calls(rows: Rows, name: str, labels: str, ec: bool) -> bool:
    """Whether a column could be a model's, even of one that is always wrong or never answers."""
    cells = pc.unique(rows.text(name))
    if all(c.lower() in BLANKS or folded(c) in ABSTENTIONS for c in cells[:20].to_pylist()):
        return True
    if ec:
        return bool(pc.any(pc.match_substring_regex(cells, r"\d\.[\d-]+\.[\d-]+\.[\dn-]")).as_py())
    ours, theirs = (
        {word for cell in each[:10_000].to_pylist() for word in re.findall(r"[^;,|\[\]'\"]+", cell)}
        for each in (cells, pc.unique(rows.text(labels)))
    )
    return bool(ours & theirs - {" "})


def binary_column(rows: Rows, target: Target, chosen: str | None, repeated: bool) -> str | None:
    """The column that scores one of two classes, if the table has that instead of labels."""
    if chosen is not None:
        cells = pc.unique(rows.text(chosen))
        filled = cells.filter(~is_blank(cells))[:1000].to_pylist()
        are_labels = all(map(target.spelt, filled))
        return chosen if holds_numbers(rows, chosen) and not are_labels else None
    names = [name for name in rows.table.column_names if name not in NEVER_PREDICTED]
    signs = _score_columns(rows, names)
    if len(signs) != 1 or -1 in signs.values():
        return None
    if "labels" in names and not repeated:  # often the true class beside a probability
        raise GrimmError(
            f"{rows.path}: which of {listed(rows, ['labels', *signs])} is predicted? Please {_FIX}"
        )
    return None if set(_PLAIN) & set(names) else next(iter(signs))


def _score_columns(rows: Rows, names: list[str]) -> dict[str, int]:
    """The columns whose names say that they score a call, each with its sign."""
    if score := next((name for name in _SCORES if name in names), None):
        return {score: _SCORES[score]}
    return {
        name: sign
        for like, sign in _SCORE_LIKE.items()
        for name in names
        if re.search(like, name) and holds_numbers(rows, name)
    }


def call_scores(rows: Rows, chosen: str, needed: bool) -> Floats:
    """With several rows for a protein, an unread score would make all of them top calls."""
    names = [name for name in rows.table.column_names if name not in (chosen, *NEVER_PREDICTED)]
    if len(signs := _score_columns(rows, names)) == 1:
        ((score, sign),) = signs.items()
        return sign * numbers(rows, score)
    if needed and (numeric := [name for name in names if holds_numbers(rows, name)]):
        raise GrimmError(
            f"{rows.path}: an id has several rows, and {listed(rows, numeric)} may order them. "
            "Name the column that does `score`, `distance` or `rank`"
        )
    return np.full(len(rows.table), np.nan)
