"""Read predictions: a plain table, or the output of CLEAN, CARE, DeepECtransformer or ECPred."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, codes, exploded, numpy, paired, positions, whole
from grimm.base.cells import BLANKS, LINE, Rows, parsed_lists
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.evaluation.resampling import Floats
from grimm.evaluation.truth import FOLD_COLUMNS, NO_FOLD, TRUE_COLUMNS, fold_numbers
from grimm.schemas.columns import find_column, folded, title
from grimm.sources.cleaning import clean_accessions
from grimm.sources.labels import ec_numbers, other_labels
from grimm.sources.table import is_text, parse_table
from grimm.sources.text import as_text

_NOUNS = ("", "ec", "ecs", "ecnumber", "ecnumbers", "label", "labels")
_PREDICTED = {
    name
    for word in ("prediction", "predictions", "predicted", "pred")
    for noun in _NOUNS
    for name in (word + noun, noun + word)
} | {"ypred"}
_CARE_TOP_CALL = "0"
# What a column says of a call: 1 if more is more confident, -1 if less is.
_SCORES = {
    **dict.fromkeys(("score", "scores", "confidence", "confidencescore"), 1),
    **dict.fromkeys(("confidencescoremax10", "probability", "prob", "bitscore", "bits"), 1),
    **dict.fromkeys(("distance", "evalue"), -1),
}
_SCORE_LIKE = {"dist|evalue": -1, "score|^conf|confidence|prob|logit|similarity|ident(ity)?$": 1}
_ABSTENTIONS = {"noprediction", "nonenzyme", "nohit", "unknown"}
_CLEAN_CALL = re.compile(rb'[,;|\t][" ]*EC:[\dn.-]+/\d', re.IGNORECASE)


@dataclass(frozen=True)
class Predictions:
    """Rows name a protein and a fold; each row makes any number of calls."""

    path: Path
    column: str | None
    ids: pa.Array
    fold: Ints
    labels: pa.Array
    """A list for each row, empty where the model abstains."""
    confidence: Floats
    """Higher is more confident; NaN where the file gives none."""
    rank: Floats
    """A protein's top call has the lowest."""

    def rows_in(self, accessions: Column) -> Ints:
        """Where each row's protein is among `accessions`, or -1."""
        number, ids = codes(self.ids)
        found = positions(ids, accessions)
        if (found < 0).any():
            # Tools copy a FASTA header: `P12345 words` or `P12345|NAME_SPECIES`.
            short = pc.replace_substring_regex(ids, r"(\|\w+_\w+)?(\s.*)?$", "")
            found = np.where(found < 0, positions(short, accessions), found)
            upper = whole(pc.utf8_upper(accessions))
            if len(pc.unique(upper)) == len(pc.unique(accessions)):
                found = np.where(found < 0, positions(pc.utf8_upper(short), upper), found)
        return found[number]


def parse_predictions(path: Path, data: bytes, ec: bool, column: str | None) -> Predictions:
    """`ec` says whether the labels are EC numbers. `column` names the one that holds them."""
    if is_text(data) and ec:
        text = as_text(path, data)
        if _CLEAN_CALL.search(text, 0, 1 << 16):
            return _clean_output(path, text)
    table = parse_table(path, data, ("accession",))
    rows, names = Rows(path, table), table.column_names
    chosen = find_column(column, names) if column else _prediction_column(rows, ec)
    if chosen is None:
        raise GrimmError(f"{path}: no '{column}' column; the header has: {_listed(names)}")
    if not column and chosen in ("ec", "labels"):
        log.info("%s: taking '%s' for the predictions", path, title(chosen))
    accessions, fold = clean_accessions(rows), fold_numbers(rows)
    repeated = paired(codes(accessions)[0], fold).max() + 1 < len(table)
    confidence = _confidence(rows, chosen, needed=repeated and "rank" not in names)
    rank = _numbers(rows, "rank") if "rank" in names else -confidence
    return Predictions(
        path,
        chosen,
        accessions,
        fold,
        parsed_lists(rows, chosen, _ec_calls if ec else other_labels),
        confidence,
        np.where(np.isnan(rank), np.inf, rank),
    )


def _confidence(rows: Rows, chosen: str, needed: bool) -> Floats:
    """With several rows for a protein, an unread score would make all of them top calls."""
    names = rows.table.column_names
    if score := next((name for name in _SCORES if name in names), None):
        return _SCORES[score] * _numbers(rows, score)
    numeric = [
        name
        for name in names
        if name not in ("accession", chosen, *FOLD_COLUMNS, *TRUE_COLUMNS, "rank", LINE)
        and pc.any(
            pc.match_substring_regex(rows.table[name], r"^-?\d*[.,]?\d+(e.?\d+)?%?$")
        ).as_py()
    ]
    signs = {n: sign for like, sign in _SCORE_LIKE.items() for n in numeric if re.search(like, n)}
    if len(signs) == 1:
        ((score, sign),) = signs.items()
        return sign * _numbers(rows, score)
    if needed and numeric:
        raise GrimmError(
            f"{rows.path}: a protein has several rows, and {_listed(numeric)} may order them. "
            "Name the column that does `score`, `distance` or `rank`"
        )
    return np.full(len(rows.table), np.nan)


def _prediction_column(rows: Rows, ec: bool) -> str:
    names = rows.table.column_names
    named = [name for name in names if name in _PREDICTED or name == _CARE_TOP_CALL]
    if len(named) == 1:
        return named[0]
    plain = [name for name in ("ec", "labels") if name in names]
    rivals = [
        name
        for name in names
        if plain
        and name not in (*plain, *TRUE_COLUMNS, *_SCORES, *FOLD_COLUMNS, "rank", "accession", LINE)
        and _may_hold_calls(rows.table, name, plain[0], ec)
    ]
    fix = "name the column of predictions `prediction`, or give it with --column"
    if candidates := named or (plain + rivals if len(plain + rivals) > 1 else []):
        raise GrimmError(f"{rows.path}: which of {_listed(candidates)} is predicted? Please {fix}")
    if not plain:
        raise GrimmError(f"{rows.path}: no predictions among {_listed(names)}; {fix}")
    of_data_set = {"sequence", "cluster", "uniref50"} & set(names)
    if of_data_set and not set(TRUE_COLUMNS) & set(names):
        raise GrimmError(
            f"{rows.path}: with {_listed(sorted(of_data_set))} beside it, '{title(plain[0])}' "
            f"looks like the true labels of a data set; {fix}"
        )
    return plain[0]


def _may_hold_calls(table: pa.Table, name: str, labels: str, ec: bool) -> bool:
    """Whether a column could be a model's, even of one that is always wrong or never answers."""
    cells = pc.unique(table[name])
    if all(
        cell.lower() in BLANKS or folded(cell) in _ABSTENTIONS for cell in cells[:20].to_pylist()
    ):
        return True
    if ec:
        return pc.any(pc.match_substring_regex(cells, r"\d\.[\d-]+\.[\d-]+\.[\dn-]")).as_py()
    ours, theirs = (
        {word for cell in each[:10_000].to_pylist() for word in re.findall(r"[^;,|\[\]'\"]+", cell)}
        for each in (cells, pc.unique(table[labels]))
    )
    return bool(ours & theirs - {" "})


def _listed(names: list[str]) -> str:
    return ", ".join(f"'{title(name)[:30]}'" for name in names[:15] if name != LINE)


def _ec_calls(cell: str) -> list[str]:
    return [] if folded(cell) in _ABSTENTIONS else ec_numbers(cell)


def _numbers(rows: Rows, column: str) -> Floats:
    cells = pc.utf8_lower(rows.table[column])
    blank = pc.is_in(cells, pa.array(sorted(BLANKS), cells.type))
    written = pc.replace_substring_regex(pc.replace_substring(cells, ",", "."), r"^\+|\s*%$", "")
    valid = pc.match_substring_regex(written, r"^-?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)$")
    rows.refuse(
        pc.invert(pc.or_(blank, valid)),
        lambda row: f"the {column} {rows.table[column][row].as_py()[:60]!r} is not a number",
    )
    values = numpy(pc.if_else(blank, None, written).cast(pa.float64()))
    return np.where(numpy(pc.ends_with(cells, "%")), values / 100, values)


def _clean_output(path: Path, text: bytes) -> Predictions:
    """No header; each line is an id, then `EC:number/distance` for each call, nearest first."""
    lines = pc.split_pattern(pa.array([text], pa.large_binary()).cast(pa.large_string()), "\n")
    bare = pc.utf8_trim(pc.replace_substring(lines.flatten(), '"', ""), ",;|\t ")
    parts = pc.split_pattern_regex(bare, r"(?i)[,;|\t ]+EC:")
    ids = pc.list_element(parts, 0)
    has_calls = numpy(pc.list_value_length(parts)) > 1
    # Titles and notes may stand above the first call. Below it, a bare id is an abstention.
    body = (np.cumsum(has_calls) > 0) & numpy(pc.match_substring_regex(ids, "^[^#]"))
    if not body.any():
        raise GrimmError(f"{path}: no line is an id followed by calls such as EC:1.1.1.1/4.2")
    proteins = Rows(path, pa.table({"accession": ids, LINE: np.arange(len(ids)) + 1}).filter(body))
    proteins.refuse(
        pc.match_substring_regex(proteins.table["accession"], r"^[^ ]*[,;\t]"),
        lambda _: "CLEAN's format has an id and then only calls such as EC:1.1.1.1/4.2",
    )
    line, calls = exploded(pc.list_slice(parts.filter(body), 1))
    rows = Rows(path, pa.table({LINE: proteins.table[LINE].take(line)}))
    fields = pc.extract_regex(calls, r"^(?P<call>[^/]+)/(?P<distance>[^/]+)$")
    rows.refuse(
        pc.is_null(fields),
        lambda row: f"'EC:{calls[row].as_py()[:60]}' is not a call such as EC:1.1.1.1/4.2",
    )
    rows = Rows(path, pa.Table.from_struct_array(fields).append_column(LINE, rows.table[LINE]))
    values = _numbers(rows, "distance")
    # On request CLEAN writes confidences instead: at most 1, and falling along a line.
    is_distance = (values > 1).any() or ((np.diff(values) > 0) & (np.diff(line) == 0)).any()
    return Predictions(
        path,
        None,
        clean_accessions(proteins).take(line),
        np.full(len(line), NO_FOLD),
        parsed_lists(rows, "call", ec_numbers),
        -values if is_distance else values,
        (np.arange(len(line)) - np.searchsorted(line, line)).astype(np.float64),
    )
