"""A version as rows of the entities, and pandera's check of them."""

import hashlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, codes, first_rows, whole
from grimm.core.sql_tables import member_rows, reason_rows
from grimm.core.version import Version
from grimm.protocols.partitions import PARTITIONS
from grimm.schemas import entities
from grimm.schemas.manifest import VersionRecord
from grimm.schemas.tables import Entity, shaped, validate


def check_entities(version: Version) -> None:
    """Check the version's proteins, EC numbers and other tables: values, keys and foreign keys."""
    tables, sequences = version_rows(version), version.table["sequence"]
    proteins = {
        "accession": version.table["accession"],
        "sequence_digest": digests(sequences),
        "length": pc.binary_length(sequences),
    }
    release = version.record.release.name
    tables[entities.Protein] = shaped(entities.Protein, pa.table(proteins), release=release)
    if version.kind.vocabulary == "enzyme":
        labels = pc.list_flatten(version.table["target"])
        tables[entities.ECLabel] = ec_label_rows(labels, [], version.transfers)
    validate(tables)


def digests(sequences: Column) -> pa.Array:
    """Each one's SHA-256."""
    parts = (sequences.slice(start, 20_000) for start in range(0, len(sequences), 20_000))
    texts = (text for part in parts for text in part.cast(pa.large_binary()).to_pylist())
    return pa.array([hashlib.sha256(text).hexdigest() for text in texts], pa.string())


def version_rows(version: Version) -> dict[Entity, pa.Table]:
    """As the catalog stores them. The members lack their sequences' ids."""
    proteins, secondaries = version.proteins, version.secondaries
    placed: dict[Entity, pa.Table]
    if version.is_coding:
        proteins = proteins.take(first_rows(codes(proteins["accession"])[0]))
        # Some of the proteins cite no coding sequence.
        secondaries = secondaries.filter(pc.is_in(secondaries["accession"], proteins["accession"]))
        placed = {entities.CodingAssignment: version.assignments()}
    else:
        proteins = member_rows(version)
        placed = {entities.AssignmentReason: reason_rows(version, version.reasons)}
    names, sizes = pc.value_counts(proteins["cluster"]).flatten()
    folds = [
        {"fold": fold, **{name: counts.get(name, 0) for name in PARTITIONS}}
        for fold, counts in enumerate(version.record.counts.folds, 1)
    ]
    tables: dict[Entity, pa.Table] = {
        entities.Split: split_row(version.record),
        entities.Fold: pa.Table.from_pylist(folds),
        entities.Cluster: pa.table({"name": names, "size": sizes}),
        entities.SplitProtein: proteins,
        **placed,
        entities.EarlierAssignment: version.history,
        entities.FormerAccession: secondaries,
        entities.Renumbering: version.transfers,
        entities.Dropped: version.dropped,
        entities.Link: version.links[:0] if version.is_coding else version.links,
        entities.Term: version.terms,
        entities.TermParent: version.parents,
    }
    return {entity: shaped(entity, rows, split=version.name) for entity, rows in tables.items()}


def split_row(record: VersionRecord) -> pa.Table:
    recipe, engine = record.recipe, record.engine
    row = {
        "name": record.name,
        "recipe": record.recipe_name,
        "release": record.release.name,
        "digest": record.digest,
        "parent": record.parent.name if record.parent else None,
        "protocol": recipe.protocol,
        "identity": recipe.identity if recipe.scheme.keeps_clusters else None,
        "engine": engine.name if engine else None,
        "exhaustive": engine.exhaustive if engine else None,
        "label_kind": record.label_kind,
        "molecule": record.molecule,
        "target": record.target,
        "folds": recipe.folds,
        "seed": recipe.seed,
    }
    diversity = {"proteins", "clusters", "largest_cluster_share", "labels", "testable_labels"}
    return pa.Table.from_pylist([row | record.counts.model_dump(include=diversity)])


def ec_label_rows(labels: Column, enzymes: Sequence[pa.Table], transfers: pa.Table) -> pa.Table:
    """The first of the ENZYME tables that lists a number names it; without one, only `transfers`
    tell what it was renumbered to."""
    numbers = pc.unique(labels).sort()
    # A number with too few levels gets empty ones, so that pandera is the one to refuse it.
    levels = pc.split_pattern(pc.binary_join_element_wise(numbers, "...", "."), ".")
    columns = {f"level{n + 1}": pc.list_element(levels, n) for n in range(4)}
    current = transfers["current"].take(pc.index_in(numbers, whole(transfers["old"])))
    if enzymes:
        enzyme = pa.concat_tables(enzymes)
        listed = whole(enzyme["ec"]).cast(pa.string())
        current = enzyme["current"].take(pc.index_in(numbers, listed)).cast(pa.string())
        columns["name"] = enzyme["name"].take(pc.index_in(pc.coalesce(current, numbers), listed))
    return shaped(entities.ECLabel, pa.table({"ec": numbers, "renumbered_to": current, **columns}))
