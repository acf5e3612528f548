"""Run a baseline on a version's held-out proteins and on the external test sets."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from grimm.base.arrays import Mask, numpy, positions
from grimm.base.files import whole_file
from grimm.baselines.clean import CleanSettings, clean_predictions
from grimm.evaluation.truth import Truth, nearest_in
from grimm.model.version import TRAIN, Version, held_out
from grimm.similarity import Search

_COLUMNS = ["accession", "labels", "sequence"]


def homology(
    version: Version, nearest: pa.Table, externals: Mapping[str, Truth], search: Search
) -> pa.Table:
    """The labels of the nearest train protein, scored by identity; none without a relative."""
    if externals:
        outside = nearest_in(version, *_outsiders(version, externals), search)
        nearest = pa.concat_tables([nearest, outside.cast(nearest.schema)]).sort_by("fold")
    donor = pc.index_in(nearest["train_accession"], version.proteins["accession"].combine_chunks())
    columns = {
        "accession": nearest["accession"],
        "prediction": pc.binary_join(version.proteins["labels"].take(donor), ";").fill_null(""),
        "score": numpy(nearest["identity"]).round(4),
        "fold": nearest["fold"],
    }
    return pa.table(columns)


def clean(
    version: Version, externals: Mapping[str, Truth], fold: int | None, settings: CleanSettings
) -> pa.Table:
    proteins = version.proteins.select(_COLUMNS)
    queries, train = held_out(version.partitions), version.partitions == TRAIN
    if externals:
        outside, asked = _outsiders(version, externals)
        proteins = pa.concat_tables([proteins, outside.cast(proteins.schema)])
        queries, train = np.hstack([queries, asked]), np.hstack([train, np.zeros_like(asked)])
    if fold:
        queries[np.arange(version.folds) != fold - 1] = False
    return clean_predictions(proteins, queries, train, settings)


def _outsiders(version: Version, externals: Mapping[str, Truth]) -> tuple[pa.Table, Mask]:
    """The external proteins, and the folds in which no held-out protein has the same id."""
    proteins = pa.concat_tables([truth.proteins.select(_COLUMNS) for truth in externals.values()])
    ids = proteins["accession"]
    proteins = proteins.filter(positions(ids, ids) == np.arange(len(ids)))
    inside = positions(proteins["accession"], version.proteins["accession"])
    return proteins, (inside < 0) | ~held_out(version.partitions)[:, inside]


def as_tsv(predictions: pa.Table) -> bytes:
    texts = (predictions[name] for name in ("accession", "prediction"))
    quoted = any(pc.any(pc.match_substring(text, '"')).as_py() for text in texts)
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter="\t", quoting_style="needed" if quoted else "none"
    )
    text = io.BytesIO()
    text.write(("\t".join(predictions.column_names) + "\n").encode())
    arrow_csv.write_csv(predictions, text, options)
    return text.getvalue()


def write_predictions(path: Path, predictions: pa.Table) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(as_tsv(predictions))
