"""Each held-out protein's nearest train protein."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, Ints, Mask, flags, numpy, whole
from grimm.base.errors import CheckFailed, GrimmError
from grimm.core.contamination import contaminated
from grimm.core.imported import train_rows
from grimm.core.members import kinds_in, member_kind
from grimm.core.members.several import Pool, Several
from grimm.core.table import Values
from grimm.core.version import Version
from grimm.protocols.partitions import MIXED, held_out
from grimm.schemas.engine import Engine
from grimm.schemas.recipe import Recipe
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
    hits = hits.take(pa.array(found[queries], mask=found[queries] < 0))
    table = {
        "fold": (fold + 1).astype(np.int32),
        "accession": proteins["accession"].take(query),
        "train_accession": proteins["accession"].take(hits["target"]),
        "identity": hits["identity"].cast(pa.float64()).fill_null(0.0),
        "bits": hits["bits"].cast(pa.float64()),
    }
    return pa.table(table), engine


class Closest(NamedTuple):
    """For each fold and each mention in the pool, the closest member of a train row."""

    pool: Pool
    is_in_train: Mask
    similarity: Values
    """1 for the member itself, and 0 if it has no relative there or was not asked for."""
    row: Ints
    """A train row that has it."""
    engine: Engine

    def linked(self, recipe: Recipe) -> Mask:
        threshold = self.pool.kind.threshold(recipe)
        return self.similarity > threshold if threshold else self.is_in_train


def closest_members(
    cells: Column, molecule: str, asked: Mask, in_train: Mask, search: Search
) -> Iterator[Closest]:
    for pool in Pool.all_of(cells, kinds_in(molecule)):
        wanted = np.array([flags(pool.member[own], len(pool.values)) for own in asked[:, pool.row]])
        row = np.full(wanted.shape, -1)
        for fold, own in zip(row, in_train[:, pool.row], strict=True):
            fold[pool.member[own][::-1]] = pool.row[own][::-1]
        known = row >= 0
        hits, engine = nearest(pool.values, wanted & ~known, known, search, molecule=pool.kind.name)
        fold, query, target = (numpy(hits[name]) for name in ("fold", "query", "target"))
        similarity = known.astype(float)
        similarity[fold, query], row[fold, query] = numpy(hits["identity"]), row[fold, target]
        member = pool.member
        yield Closest(pool, known[:, member], similarity[:, member], row[:, member], engine)


def _refuse_linked_members(
    trained: Version, version: Version, asked: Mask, search: Search, refusal: str
) -> None:
    """A mixed row needs one member that is new, and any other all that must be."""
    rows, in_train = train_rows(trained)
    size, members = len(version.table), version.record.roles.members if version.record.roles else []
    cells = pa.chunked_array([whole(t["sequence"]).cast(TEXT) for t in (version.table, rows)])
    in_train = in_train[: len(asked)]
    sides = np.hstack([asked, in_train & False]), np.hstack([asked & False, in_train])
    has_linked, has_new = np.zeros((2, *asked.shape), bool)
    for closest in closest_members(cells, version.record.molecule, *sides, search):
        pool, linked = closest.pool, closest.linked(version.record.recipe)
        own = pool.must_be_new(members) & (pool.row < size)
        has_linked |= [flags(pool.row[own & fold], size) for fold in linked]
        has_new |= [flags(pool.row[own & ~fold], size) for fold in linked]
    leaks = asked & np.where(version.partitions[: len(asked)] == MIXED, ~has_new, has_linked)
    if leaks.any():
        raise CheckFailed(
            f"{refusal}: {leaks.sum():,} held-out rows have members that are linked to its train, "
            f"such as {version.table['accession'][int(leaks.any(axis=0).argmax())]}"
        )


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
    if folds[-1] > trained.folds:
        raise GrimmError(f"{trained.name} has folds 1 to {trained.folds}, not {folds[-1]}")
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
        _refuse_linked_members(trained, version, asked, search, refusal)
    limit, engine, related = version.record.nearest_limit, version.record.engine, nearest
    if engine and engine.rule != RULE:  # it promised its bound under a narrower rule
        related = nearest.filter(pc.field("bits") >= RELATED_BY_EVERY_RULE)
    if limit is not None and len(close := related.filter(pc.field("identity") > limit)):
        closest = close.sort_by([("identity", "descending")]).slice(0, 1).to_pylist()[0]
        raise CheckFailed(
            f"{refusal}: {len(close):,} {pairs} pass the bound of "
            f"{limit:g} on identity to its train. In fold {closest['fold']}, "
            f"{closest['accession']} has identity {closest['identity']:.2f} to "
            f"{closest['train_accession']}"
        )
    return nearest
