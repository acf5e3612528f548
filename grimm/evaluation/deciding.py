"""The few rows of a train set of any size that give the same audit as all of it."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, exploded, numpy, positions, sorted_by
from grimm.base.progress import progress
from grimm.base.strands import comparable
from grimm.schemas.engine import Engine
from grimm.similarity import Search, StreamSearch

# What a train row can be to a test row or label. The best row for each `use` and `of` is held.
ANY, NEAREST, SAME_ACCESSION, SAME_SEQUENCE, SAME_LABEL = range(5)
_BEST_FIRST = [
    *(("use", "ascending"), ("of", "ascending")),
    *(("identity", "descending"), ("score", "descending"), ("accession", "ascending")),
]


def deciding_rows(
    train: Iterable[pa.Table], test: pa.Table, molecule: str, search: Search
) -> tuple[pa.Table | None, Engine]:
    """By accession; None if train has no rows. Both have `accession`, `sequence` and any labels."""
    stream, held = StreamSearch(test["sequence"], search, molecule, None), None
    sequences = comparable(test["sequence"], molecule)
    labels = pc.unique(exploded(test["labels"])[1]) if "labels" in test.column_names else None
    batches = (sorted_by(batch, "accession") for batch in train)
    with progress(f"Reading train ({stream.engine.name})", None, " records") as bar:
        for batch, pairs in stream.nearest((batch, batch["sequence"]) for batch in batches):
            found = [
                _used(batch, ANY, np.zeros(1, int), np.zeros(1, int)),
                _used(batch, NEAREST, *(pairs[n] for n in ("own", "fixed", "identity", "score"))),
                _used(batch, SAME_ACCESSION, *_shared(test["accession"], batch["accession"])),
                _used(
                    batch,
                    SAME_SEQUENCE,
                    *_shared(sequences, comparable(batch["sequence"], molecule)),
                ),
            ]
            if labels is not None and "labels" in batch.column_names:
                row, names = exploded(batch["labels"])
                places, label = _shared(labels, names)
                found.append(_used(batch, SAME_LABEL, row[places], label))
            held = pa.concat_tables([*found, held] if held else found).sort_by(_BEST_FIRST)
            use, of = numpy(held["use"]), numpy(held["of"])
            held = held.filter((np.diff(use, prepend=-1) != 0) | (np.diff(of, prepend=-1) != 0))
            bar.update(len(batch))
    rows = held and sorted_by(held.drop_columns(["use", "of", "identity", "score"]), "accession")
    return rows, stream.engine


def _shared(values: Column, among: Column) -> tuple[Ints, Ints]:
    """Where `among` first has each of the values that it has, and which those are."""
    places = positions(values, among)
    return places[places >= 0], np.flatnonzero(places >= 0)


def _used(
    batch: pa.Table,
    use: int,
    rows: Ints,
    of: Ints,
    identity: float | Ints = 0,
    score: int | Ints = 0,
) -> pa.Table:
    table = batch.take(np.array(rows))
    for name, values in {"use": use, "of": of, "identity": identity, "score": score}.items():
        table = table.append_column(name, pa.array(np.full(len(rows), values, float)))
    return table
