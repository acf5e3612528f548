"""A version as rows of the entities."""

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import codes, first_rows
from grimm.core.version import Version
from grimm.project.catalog.members import Members, member_rows, reason_rows
from grimm.protocols.partitions import PARTITIONS
from grimm.schemas import entities
from grimm.schemas.manifest import VersionRecord
from grimm.schemas.tables import Entity, shaped


def version_rows(version: Version, members: Members | None = None) -> dict[Entity, pa.Table]:
    """As the catalog stores them. `members` numbers the sequences."""
    proteins, secondaries = version.proteins, version.secondaries
    placed: dict[Entity, pa.Table]
    if version.is_coding:
        proteins = proteins.take(first_rows(codes(proteins["accession"])[0]))
        # Some of the proteins cite no coding sequence.
        secondaries = secondaries.filter(pc.is_in(secondaries["accession"], proteins["accession"]))
        placed = {entities.CodingAssignment: version.assignments()}
    else:
        proteins = members.of(version) if members else member_rows(version)
        placed = {entities.AssignmentReason: reason_rows(version)}
    names, sizes = pc.value_counts(proteins["cluster"]).flatten()
    folds = [
        {"fold": fold, **{name: counts.get(name, 0) for name in PARTITIONS}}
        for fold, counts in enumerate(version.record.counts.folds, 1)
    ]
    tables: dict[Entity, pa.Table] = {
        entities.Split: split_row(version.record),
        entities.Fold: pa.Table.from_pylist(folds),
        entities.Cluster: pa.table({"name": names, "size": sizes}),
        entities.Member: proteins,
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
