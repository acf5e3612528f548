"""Each held-out protein's nearest train protein."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Mask, numpy
from grimm.core.imported import train_rows
from grimm.core.version import Version
from grimm.protocols.partitions import held_out
from grimm.schemas.engine import Engine
from grimm.similarity import Search, default_engine, nearest


def engine_of(version: Version) -> str:
    """The engine of every search about a version, so that it has one score wherever it is."""
    record = version.record
    if record.engine:
        return record.engine.name
    return record.recipe.engine or default_engine(version.proteins["sequence"], record.molecule)


def search_for(version: Version, search: Search | None) -> Search:
    """`search` with the version's engine, unless it names another."""
    search = search or Search()
    return replace(search, engine=search.engine or engine_of(version))


def nearest_train(version: Version, search: Search) -> tuple[pa.Table, Engine]:
    version.refuse_if_coding()
    search = search_for(version, search)
    rows, targets = train_rows(version)
    queries = np.zeros_like(targets)
    queries[:, : len(version.proteins)] = held_out(version.partitions)
    return nearest_among(rows, queries, targets, search, molecule=version.record.molecule)


def nearest_among(
    proteins: pa.Table, queries: Mask, targets: Mask, search: Search, *, molecule: str = "protein"
) -> tuple[pa.Table, Engine]:
    """One row per fold and query, in that order. Identity is 0 where no target is related."""
    hits, engine = nearest(proteins["sequence"], queries, targets, search, molecule=molecule)
    found = np.full(queries.shape, -1)
    found[numpy(hits["fold"]), numpy(hits["query"])] = np.arange(len(hits))
    fold, query = np.nonzero(queries)
    hits = hits.take(pa.array(found[queries], mask=found[queries] < 0))
    table = {
        "fold": (fold + 1).astype(np.int32),
        "accession": proteins["accession"].take(query),
        "train_accession": proteins["accession"].take(hits["target"]),
        "identity": hits["identity"].cast(pa.float64()).fill_null(0.0),
        "bits": hits["bits"].cast(pa.float64()),
    }
    return pa.table(table), engine
