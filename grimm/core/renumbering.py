"""A renumbered EC is the same label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, collected, exploded, whole

TRANSFERS = pa.schema({"old": pa.string(), "current": pa.string()})


def transfers_of(enzyme: pa.Table | None) -> pa.Table:
    """The transfers that end in one number. Which of several a protein gets is not known."""
    if enzyme is None:
        return TRANSFERS.empty_table()
    moved = enzyme.filter(pc.is_valid(enzyme["current"])).sort_by("ec")
    return pa.table([moved["ec"], moved["current"]], schema=TRANSFERS)


def current_numbers(labels: Column, transfers: pa.Table) -> pa.Array:
    """Each label under its current number."""
    moved = transfers["current"].take(pc.index_in(labels, whole(transfers["old"])))
    return whole(pc.coalesce(moved, labels))


def renumbered(labels: Column, transfers: pa.Table) -> pa.Array:
    """Lists of labels under their current numbers."""
    if not len(transfers):
        return whole(labels)
    rows, each = exploded(labels)
    return collected(rows, current_numbers(each, transfers), len(labels))


def unified(labels: pa.Array, transfers: pa.Table) -> pa.Array:
    """Give one name to a label that the release writes under several numbers.

    Other labels stay as the release has them, even where ENZYME has moved on since.
    """
    current = current_numbers(pc.unique(labels.flatten()), transfers)
    names, counts = pc.value_counts(current).flatten()
    repeated = names.filter(np.asarray(counts) > 1)
    return renumbered(labels, transfers.filter(pc.is_in(transfers["current"], repeated)))
