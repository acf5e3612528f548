"""A model's output as predictions: labels, scores of labels, or numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, codes, numpy, paired
from grimm.base.cells import BLANKS, LINE, Rows, is_blank, parsed_lists
from grimm.base.ec_numbers import ec_numbers
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.evaluation.calls import NO_FOLD, Calls, Predictions
from grimm.evaluation.columns import (
    NEVER_PREDICTED,
    TRUE_COLUMNS,
    fold_numbers,
    holds_numbers,
    listed,
    numbers,
)
from grimm.evaluation.matrix import label_named, matrix_calls, table_matrix
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target
from grimm.schemas.columns import find_column, folded
from grimm.sources.accessions import bare_accessions, clean_accessions

MAX_VALUE = 1e50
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
_ABSTENTIONS = {"noprediction", "nonenzyme", "nohit", "unknown"}
_EC_CLASS = re.compile(r"[1-7](\.(\d+|n\d*|-)){0,3}")
_FIX = "name the column of predictions `prediction`, or give it with --column"


def from_rows(rows: Rows, target: Target, column: str | None) -> Predictions:
    """`column` names the one that holds the predictions."""
    names = rows.table.column_names
    chosen = find_column(column, names) if column else _named_column(rows, target)
    if column and chosen is None:
        raise GrimmError(
            f"{rows.path}: no '{column}' column; the header has: {listed(rows, names)}"
        )
    found = Predictions(str(rows.path), _ids(rows), fold_numbers(rows), column=chosen)
    if target.kind.has_values:
        chosen = chosen or _number_column(rows, target)
        values = numbers(rows, chosen, "prediction")
        too_large = pa.array(np.abs(values) > MAX_VALUE)
        rows.refuse(too_large, lambda _: f"the prediction is infinite, or past {MAX_VALUE:g}")
        if np.isnan(values).all():
            raise GrimmError(f"{rows.path}: every prediction is missing")
        return replace(found, values=values, column=chosen)
    if chosen is None and (matrix := table_matrix(rows, target)) is not None:
        return _checked(replace(found, calls=matrix, is_matrix=True), target)
    repeated = paired(codes(found.ids)[0], found.fold).max() + 1 < len(found.ids)
    if target.is_binary and (scores := _binary_column(rows, target, chosen, repeated)):
        label = label_named(rows.written(scores), target) or _positive(found.source, target)
        calls = matrix_calls(found.source, numbers(rows, scores, "score")[:, None], [label])
        return replace(found, calls=calls, is_matrix=True, column=scores)
    chosen = chosen or _label_column(rows, target)
    score = _score(rows, chosen, needed=repeated and "rank" not in names)
    rank = numbers(rows, "rank") if "rank" in names else None
    return _with_labels(replace(found, column=chosen), rows, target, score, rank)


def from_call_lists(rows: Rows, target: Target) -> Predictions:
    """From `sources.call_lists`, in which the best call of a line comes first."""
    values, line = numbers(rows, "value", "score"), numpy(rows.table[LINE])
    # CLEAN writes distances, or on request confidences: at most 1, and falling along a line.
    rising = (np.diff(values) > 0) & (np.diff(line) == 0)
    is_distance = target.is_ec and ((values > 1).any() or rising.any())
    found = Predictions(
        str(rows.path),
        _ids(rows),
        np.full(len(line), NO_FOLD),
        column="prediction",
        is_final=target.is_ec,
    )
    rank = np.arange(len(line), dtype=np.float64) if target.is_ec else None
    return _with_labels(found, rows, target, -values if is_distance else values, rank)


def from_array(
    array: Any, ids: Sequence[Any], classes: Sequence[Any] | None, target: Target
) -> Predictions:
    """What `predict`, `predict_proba` or `decision_function` of scikit-learn return."""
    source = "the array"
    try:
        array = np.asarray(array)
    except ValueError:
        raise GrimmError(f"{source} has rows of different lengths; join labels by ';'") from None
    names = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(map(str, ids))
    if array.ndim not in (1, 2) or len(array) != len(names) or not len(names):
        raise GrimmError(f"{source} has the shape {array.shape}, but there are {len(names)} ids")
    is_score = array.dtype.kind == "f" and not target.kind.has_values
    if (array.ndim == 1 and not (is_score and classes is not None)) or target.kind.has_values:
        if array.size != len(names):
            raise GrimmError(f"{source} must hold one number for each id")
        try:
            cells = pa.array(array.ravel())
        except pa.ArrowException:
            raise GrimmError(f"{source} mixes values of different types") from None
        columns = {"accession": names, "prediction": cells, LINE: np.arange(len(names)) + 1}
        return from_rows(Rows(source, pa.table(columns)), target, None)
    written = [str(label) for label in ([] if classes is None else classes)]
    scores = array.reshape(len(array), -1)
    if scores.shape[1] == 1 and len(written) == 2:  # scikit-learn scores the second of two classes
        written = written[1:]
    if scores.shape[1] != len(written) or array.dtype.kind not in "fiub":
        raise GrimmError(
            f"{source} must hold a score for each id and class, but has {scores.shape[1]} columns "
            f"of {array.dtype} for {len(written)} `classes`"
        )
    labels = [label_named(name, target) or name for name in written]
    if target.is_ec and (odd := [name for name in labels if not _EC_CLASS.fullmatch(name)]):
        raise GrimmError(f"{source}: the class '{odd[0]}' is not one EC number, like 1.1.1.1")
    calls = matrix_calls(source, scores if is_score else scores.astype(np.float32), labels)
    accessions = bare_accessions(names.cast(pa.string()).fill_null(""))
    found = Predictions(source, accessions, np.full(len(names), NO_FOLD), calls, is_matrix=True)
    return _checked(found, target)


def _ids(rows: Rows) -> pa.Array:
    """Each distinct id is cleaned once, since a long table repeats it for every label."""
    number, _ = codes(rows.table["accession"])
    first: Ints = np.flatnonzero(number > np.maximum.accumulate(np.append(-1, number[:-1])))
    distinct = Rows(rows.path, rows.table.select(["accession", LINE]).take(first))
    return clean_accessions(distinct).take(number)


def _with_labels(
    found: Predictions, rows: Rows, target: Target, score: Floats, rank: Floats | None
) -> Predictions:
    column, skipped = str(found.column), 0
    if own := "EC" if target.is_ec else target.prefix:
        # Some tools list Pfam families, GO terms and EC numbers in one column.
        number, cells = codes(rows.text(column))
        other = [bool(re.fullmatch(rf"(?i)(?!{own}:)[a-z]+:[\w.-]+", c)) for c in cells.to_pylist()]
        skipped = int(np.array(other)[number].sum())
        kept = pc.if_else(other, pa.scalar("", cells.type), cells).take(number) if skipped else None
        if kept is not None:
            rows = Rows(rows.path, pa.table({column: kept, LINE: rows.table[LINE]}))
    if target.is_ec:
        labels = parsed_lists(rows, column, _ec_calls)
    else:
        labels = target.kind.labels(rows, column)
    calls = Calls.from_lists(labels, score, rank)
    spelt = [target.spelt(name) or name for name in calls.names.to_pylist()]
    calls = replace(calls, names=pa.array(spelt, pa.string()))
    if skipped and not len(calls):
        raise GrimmError(f"{rows.path}: all its labels are of another kind than {target.place}'s")
    return _checked(replace(found, calls=calls, skipped_labels=skipped), target)


def _checked(predictions: Predictions, target: Target) -> Predictions:
    """Labels that are spelt another way would score 0 and look like a poor model."""
    called = predictions.calls.names if predictions.calls is not None else []
    known = target.ontology.terms["term"] if target.ontology else target.names
    known = pa.concat_tables(
        pa.table({"name": each}) for each in (known, target.transfers["old"], target.trained_names)
    )["name"]
    if len(called) and not target.is_ec and not pc.any(pc.is_in(called, known)).as_py():
        raise GrimmError(
            f"{predictions.source}: none of its labels, such as '{called[0]}', is in "
            f"{target.place}, whose labels are like '{target.names[0]}'"
        )
    return predictions


def _ec_calls(cell: str) -> list[str]:
    if folded(cell) in _ABSTENTIONS:
        return []
    return ec_numbers(re.sub(r"(?<=[\d-]):\d+\b", "", cell))  # dbCAN adds a count: 5.2.1.8:12


def _named_column(rows: Rows, target: Target) -> str | None:
    """The column whose name says that it holds predictions."""
    nouns = (*_NOUNS, folded(target.name or ""))
    spellings = {name for word in _WORDS for noun in nouns for name in (word + noun, noun + word)}
    spellings |= {"ypred", _CARE_TOP_CALL} if target.is_ec else {"ypred"}
    named = [name for name in rows.table.column_names if name in spellings]
    if len(named) > 1:
        raise GrimmError(f"{rows.path}: which of {listed(rows, named)} is predicted? Please {_FIX}")
    return named[0] if named else None


def _label_column(rows: Rows, target: Target) -> str:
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


def _number_column(rows: Rows, target: Target) -> str:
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
    if all(c.lower() in BLANKS or folded(c) in _ABSTENTIONS for c in cells[:20].to_pylist()):
        return True
    if ec:
        return bool(pc.any(pc.match_substring_regex(cells, r"\d\.[\d-]+\.[\d-]+\.[\dn-]")).as_py())
    ours, theirs = (
        {word for cell in each[:10_000].to_pylist() for word in re.findall(r"[^;,|\[\]'\"]+", cell)}
        for each in (cells, pc.unique(rows.text(labels)))
    )
    return bool(ours & theirs - {" "})


def _binary_column(rows: Rows, target: Target, chosen: str | None, repeated: bool) -> str | None:
    """The column that scores one of two classes, if the table has that instead of labels."""
    if chosen is not None:
        cells = pc.unique(rows.text(chosen))
        filled = cells.filter(~is_blank(cells))[:1000].to_pylist()
        return (
            chosen if holds_numbers(rows, chosen) and not all(map(target.spelt, filled)) else None
        )
    names = [name for name in rows.table.column_names if name not in NEVER_PREDICTED]
    signs = _score_columns(rows, names)
    if len(signs) != 1 or -1 in signs.values():
        return None
    if "labels" in names and not repeated:  # often the true class beside a probability
        raise GrimmError(
            f"{rows.path}: which of {listed(rows, ['labels', *signs])} is predicted? Please {_FIX}"
        )
    return None if set(_PLAIN) & set(names) else next(iter(signs))


def _positive(source: str, target: Target) -> str:
    if target.usual_positive is None:
        first, second = target.names.to_pylist()
        raise GrimmError(
            f"{source}: is the score for '{first}' or for '{second}'? Name its column after the "
            "class, or in Python give `classes`"
        )
    return target.usual_positive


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


def _score(rows: Rows, chosen: str, needed: bool) -> Floats:
    """With several rows for a protein, an unread score would make all of them top calls."""
    names = [name for name in rows.table.column_names if name not in (chosen, *NEVER_PREDICTED)]
    if len(signs := _score_columns(rows, names)) == 1:
        ((score, sign),) = signs.items()
        return sign * numbers(rows, score)
    if needed and (numeric := [name for name in names if holds_numbers(rows, name)]):
        raise GrimmError(
            f"{rows.path}: a protein has several rows, and {listed(rows, numeric)} may order them. "
            "Name the column that does `score`, `distance` or `rank`"
        )
    return np.full(len(rows.table), np.nan)
