"""Run a baseline on a version's held-out proteins and on the external test sets."""

import io
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from grimm.base.arrays import Ints, Mask, codes, exploded, flags, numpy, positions, taken_or_null
from grimm.core.imported import unlisted_train
from grimm.core.targets import with_ancestors
from grimm.core.version import Version
from grimm.evaluation.baselines.clean import CleanSettings, clean_predictions
from grimm.evaluation.scoring import Benchmark
from grimm.evaluation.target import Target
from grimm.evaluation.truth import nearest_in
from grimm.protocols.partitions import TRAIN, held_out

_COLUMNS = ["accession", "labels", "sequence"]
# CAFA's lowest threshold, so that a guess comes after every copied term but still counts.
_GUESSED_TERM = 0.01


def homology(benchmark: Benchmark) -> pa.Table:
    """The target of the nearest train protein, scored by identity.

    Without a relative it answers as `no_skill` does, or abstains where that scores better.
    """
    trained, nearest = benchmark.trained, benchmark.nearest
    if len(unlisted_train(trained)):  # these rows have no target to copy, so search without them
        trained = replace(trained, history=trained.history[:0])
        nearest = nearest_in(
            trained, benchmark.version.proteins, _asked(benchmark), benchmark.search
        )
    if benchmark.externals:
        outside = nearest_in(trained, *_external_proteins(benchmark), benchmark.search)
        nearest = pa.concat_tables([nearest, outside.cast(nearest.schema)]).sort_by("fold")
    nearest = nearest.filter(np.isin(numpy(nearest["fold"]), benchmark.folds))
    donor = positions(nearest["train_accession"], trained.proteins["accession"])
    fold, score = numpy(nearest["fold"]) - 1, numpy(nearest["identity"]).round(4)
    if trained.values is None:
        labels = taken_or_null(trained.proteins["labels"], donor)
        guesses = _guesses(benchmark, fold, donor >= 0).take(fold)
        prediction = pc.coalesce(pc.binary_join(labels, ";"), guesses)
        score = np.where(donor < 0, _GUESSED_TERM, score) if benchmark.target.ontology else score
    else:
        means = _train_means(trained, trained.values)[fold]
        prediction = np.where(donor >= 0, trained.values[donor], means)
    columns = {
        "accession": nearest["accession"],
        "prediction": prediction,
        "score": score,
        "fold": nearest["fold"],
    }
    return pa.table(columns)


def _guesses(benchmark: Benchmark, fold: Ints, has_relative: Mask) -> pa.Array:
    """For each fold, the labels for a protein without a relative.

    A guess cannot lower MCC or Fmax. It raises micro F1 if its precision is over half of that F1,
    which is at most what the proteins with a relative would give if they were all right.
    """
    target = benchmark.target
    cells, precision = _commonest_labels(benchmark.trained, target)
    if target.one_class_each or target.ontology:
        return cells
    related, asked = (
        np.bincount(each, minlength=len(cells)) for each in (fold[has_relative], fold)
    )
    return pc.if_else(precision * (related + asked) > related, cells, "")


def no_skill(benchmark: Benchmark) -> pa.Table:
    """The same prediction for every protein: train's commonest labels, or its mean."""
    version, trained = benchmark.version, benchmark.trained
    accessions, asked = version.proteins["accession"], _asked(benchmark)
    if benchmark.externals:
        outside, also = _external_proteins(benchmark)
        accessions = pa.chunked_array(accessions.chunks + outside["accession"].chunks)
        asked = np.hstack([asked, also])
    fold, protein = np.nonzero(asked)
    if trained.values is None:
        constant, _ = _commonest_labels(trained, benchmark.target)
    else:
        constant = pa.array(_train_means(trained, trained.values))
    columns = {
        "accession": accessions.take(protein),
        "prediction": constant.take(fold),
        "fold": (fold + 1).astype(np.int32),
    }
    return pa.table(columns)


def clean(benchmark: Benchmark, settings: CleanSettings) -> pa.Table:
    version, trained = benchmark.version, benchmark.trained
    proteins, queries = version.proteins.select(_COLUMNS), _asked(benchmark)
    train = trained.partitions[: len(queries)] == TRAIN
    if trained is not version:
        proteins = pa.concat_tables([trained.proteins.select(_COLUMNS), proteins])
        queries, train = (
            np.hstack([np.zeros_like(train), queries]),
            np.hstack([train, np.zeros_like(queries)]),
        )
    if benchmark.externals:
        outside, asked = _external_proteins(benchmark)
        proteins = pa.concat_tables([proteins, outside.cast(proteins.schema)])
        queries, train = np.hstack([queries, asked]), np.hstack([train, np.zeros_like(asked)])
    return clean_predictions(proteins, queries, train, settings)


def _train_means(trained: Version, values: np.ndarray) -> np.ndarray:
    """For each fold, to ten digits, so that all machines write the same."""
    return np.array([float(f"{values[fold == TRAIN].mean():.10g}") for fold in trained.partitions])


def _commonest_labels(trained: Version, target: Target) -> tuple[pa.Array, np.ndarray]:
    """For each fold, the set of labels with the best micro F1 if all of train is given it.

    An ontology gets such a set in each namespace, and a target of one class each gets one class.
    The second result is each set's precision on train.
    """
    labels, ontology = trained.proteins["labels"], target.ontology
    protein, names = exploded(with_ancestors(labels, ontology.parents) if ontology else labels)
    label, names = codes(names)
    namespace: Ints = np.zeros(len(names), int)
    if ontology:
        row = positions(names, ontology.terms["term"])
        namespace = codes(ontology.terms["namespace"])[0][row]
        scored = (row >= 0) & (positions(names, ontology.parents["term"]) >= 0)  # a root is not
        protein, label = protein[scored[label]], label[scored[label]]
    cells, precision = [], []
    for partitions in trained.partitions:
        in_train, chosen = partitions[protein] == TRAIN, np.zeros(0, int)
        for each in np.unique(namespace[label[in_train]]):
            entries = in_train & (namespace[label] == each)
            counts = np.bincount(label[entries])
            order = np.argsort(-counts, kind="stable")
            calls = flags(protein[entries], len(partitions)).sum() * np.arange(1, len(order) + 1)
            f1 = counts[order].cumsum() / (counts.sum() + calls)
            chosen = np.append(chosen, order[: 1 if target.one_class_each else f1.argmax() + 1])
        cells.append(";".join(sorted(names.take(chosen).to_pylist())))
        calls = len(chosen) * flags(protein[in_train], len(partitions)).sum()
        precision.append(np.isin(label[in_train], chosen).sum() / max(calls, 1))
    return pa.array(cells, pa.string()), np.array(precision)


def _scored_folds(benchmark: Benchmark) -> Mask:
    return flags(benchmark.folds - 1, benchmark.folds[-1])[:, None]


def _asked(benchmark: Benchmark) -> Mask:
    """The held-out proteins, with a row for each fold up to the last that is scored."""
    return held_out(benchmark.version.partitions[: benchmark.folds[-1]]) & _scored_folds(benchmark)


def _external_proteins(benchmark: Benchmark) -> tuple[pa.Table, Mask]:
    """The external proteins, and the folds in which no held-out protein has the same id."""
    sets = benchmark.externals.values()
    proteins = pa.concat_tables([truth.proteins.select(_COLUMNS) for truth in sets])
    ids = proteins["accession"]
    proteins = proteins.filter(positions(ids, ids) == np.arange(len(ids)))
    inside = positions(proteins["accession"], benchmark.version.proteins["accession"])
    return proteins, ((inside < 0) | ~_asked(benchmark)[:, inside]) & _scored_folds(benchmark)


def as_delimited(predictions: pa.Table, delimiter: str = "\t") -> bytes:
    texts = (each for each in predictions.columns if each.type in (pa.string(), pa.large_string()))
    quoted = any(pc.any(pc.match_substring_regex(t, f'["{delimiter}]')).as_py() for t in texts)
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
    )
    text = io.BytesIO()
    text.write((delimiter.join(predictions.column_names) + "\n").encode())
    arrow_csv.write_csv(predictions, text, options)
    return text.getvalue()
