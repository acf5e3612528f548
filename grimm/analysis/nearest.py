"""Each held-out protein's nearest train protein."""

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Mask, numpy
from grimm.model.imported import train_rows
from grimm.model.version import Version, held_out
from grimm.schemas.engine import Engine
from grimm.similarity import Search, nearest


def nearest_train(version: Version, search: Search) -> tuple[pa.Table, Engine]:
    version.refuse_if_coding()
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
