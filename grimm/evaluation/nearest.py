"""Each held-out protein's nearest train protein."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, numpy, taken_or_null
from grimm.base.errors import CheckFailed, GrimmError
from grimm.core.contamination import contaminated
from grimm.core.imported import train_rows
from grimm.core.members import member_kind
from grimm.core.members.several import Several
from grimm.core.version import Version
from grimm.evaluation.closest_members import refuse_linked_members
from grimm.protocols.partitions import held_out
from grimm.schemas.engine import Engine
from grimm.similarity import RULE, Search, default_engine, nearest

RELATED_BY_EVERY_RULE = 50  # bits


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
    if isinstance(kind := member_kind(molecule), Several):
        from grimm.similarity.rows import nearest_rows  # SciPy is slow to import

        hits, engine = nearest_rows(kind, proteins["sequence"], queries, targets, search)
    else:
        hits, engine = nearest(proteins["sequence"], queries, targets, search, molecule=molecule)
    found = np.full(queries.shape, -1)
    found[numpy(hits["fold"]), numpy(hits["query"])] = np.arange(len(hits))
    fold, query = np.nonzero(queries)
    hits = taken_or_null(hits, found[queries])
    table = {
        "fold": (fold + 1).astype(np.int32),
        "accession": proteins["accession"].take(query),
        "train_accession": proteins["accession"].take(hits["target"]),
        "identity": hits["identity"].cast(pa.float64()).fill_null(0.0),
        "bits": hits["bits"].cast(pa.float64()),
    }
    return pa.table(table), engine


def above_limit(nearest: pa.Table, limit: float | None) -> pa.Table:
    """The rows of a nearest-train table that pass the limit, from the highest identity down."""
    above = nearest[:0] if limit is None else nearest.filter(pc.field("identity") > limit)
    return above.sort_by([("identity", "descending")])


def nearest_in(trained: Version, proteins: pa.Table, queries: Mask, search: Search) -> pa.Table:
    """The nearest-train table of `proteins` from outside the version. `queries` has its folds."""
    rows, in_train = train_rows(trained)
    known, asked = (each.select(["accession", "sequence"]) for each in (rows, proteins))
    train = in_train[: len(queries)]
    table, _ = nearest_among(
        pa.concat_tables([known, asked.cast(known.schema)]),
        np.hstack([np.zeros_like(train), queries]),
        np.hstack([train, np.zeros_like(queries)]),
        search,
        molecule=trained.record.molecule,
    )
    return table


def nearest_in_earlier(trained: Version, version: Version, folds: Ints, search: Search) -> pa.Table:
    """The nearest-train table of `version` to the train of `trained`, which must be clear of it."""
    trained.check_fold(folds[-1])
    if trained.record.molecule != version.record.molecule:
        raise GrimmError(f"{trained.name} and {version.name} hold different molecules")
    refusal = f"a model trained on {trained.name} cannot be scored on {version.name}"
    pairs = f"held-out (fold, {version.record.noun}) pairs"
    asked = np.zeros((folds[-1], len(version.proteins)), bool)
    asked[folds - 1] = held_out(version.partitions[folds - 1])
    if leaks := int((contaminated(trained, version)[: folds[-1]] & asked).sum()):
        raise CheckFailed(
            f"{refusal}: {leaks:,} {pairs} are contaminated, by "
            "accession, sequence or cluster. `grimm diff --rows` lists them"
        )
    nearest = nearest_in(trained, version.proteins, asked, search)
    if version.record.several_members and version.record.recipe.scheme.keeps_clusters:
        refuse_linked_members(trained, version, asked, search, refusal)
    limit, engine, related = version.record.nearest_limit, version.record.engine, nearest
    if engine and engine.rule != RULE:  # it promised its bound under a narrower rule
        related = nearest.filter(pc.field("bits") >= RELATED_BY_EVERY_RULE)
    if len(close := above_limit(related, limit)):
        (closest,) = close[:1].to_pylist()
        raise CheckFailed(
            f"{refusal}: {len(close):,} {pairs} pass the bound of "
            f"{limit:g} on identity to its train. In fold {closest['fold']}, "
            f"{closest['accession']} has identity {closest['identity']:.2f} to "
            f"{closest['train_accession']}"
        )
    return nearest
