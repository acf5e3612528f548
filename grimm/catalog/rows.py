"""Releases and versions as rows of the entities."""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, whole
from grimm.model.version import PARTITIONS
from grimm.schemas import entities
from grimm.schemas.manifest import VersionRecord
from grimm.schemas.tables import validated
from grimm.sources.proteins import with_column
from grimm.sources.release import Release
from grimm.splitting.selection import secondary_accessions


def protein_rows(release: Release) -> dict[str, pa.Table]:
    """The release's entities by table name. The sequences stay in its own tables."""
    name, proteins = release.origin.name, release.proteins
    rows = {
        "protein": validated(entities.Protein, _digested(proteins), release=name),
        "secondary_accession": validated(
            entities.SecondaryAccession, secondary_accessions(proteins), release=name
        ),
    }
    if release.coding is not None:
        coding = _digested(release.coding)
        rows["coding_sequence"] = validated(entities.CodingSequence, coding, release=name)
    return rows


def _digested(table: pa.Table) -> pa.Table:
    with duckdb.connect() as connection:
        sequences = connection.from_arrow(table.select(["sequence"]))
        digests = sequences.project("sha256(sequence)").to_arrow_table()[0]
    table = with_column(table, "sequence_digest", digests)
    return with_column(table, "length", pc.binary_length(table["sequence"]))


def split_row(record: VersionRecord) -> pa.Table:
    recipe, engine = record.recipe, record.engine
    row = {
        "name": record.name,
        "recipe": record.recipe_name,
        "release": record.release.name,
        "digest": record.digest,
        "parent": record.parent.name if record.parent else None,
        "protocol": recipe.protocol,
        "identity": None if recipe.protocol == "random" else recipe.identity,
        "engine": engine.name if engine else None,
        "exhaustive": engine.exhaustive if engine else None,
        "label_kind": record.label_kind,
        "folds": recipe.folds,
        "seed": recipe.seed,
    }
    diversity = {"proteins", "clusters", "largest_cluster_share", "labels", "testable_labels"}
    row |= record.counts.model_dump(include=diversity)
    return validated(entities.Split, pa.Table.from_pylist([row]))


def fold_rows(record: VersionRecord) -> pa.Table:
    rows = [
        {"fold": fold, **{name: sizes.get(name, 0) for name in PARTITIONS}}
        for fold, sizes in enumerate(record.counts.folds, 1)
    ]
    return validated(entities.Fold, pa.Table.from_pylist(rows), split=record.name)


def cluster_rows(name: str, members: pa.Table) -> pa.Table:
    names, sizes = pc.value_counts(members["cluster"]).flatten()
    return validated(entities.Cluster, pa.table({"name": names, "size": sizes}), split=name)


def ec_label_rows(labels: Column, enzymes: list[pa.Table]) -> pa.Table:
    """`enzymes` are ENZYME tables; the first that lists a number names it."""
    numbers = pc.unique(labels).sort()
    levels = pc.split_pattern(numbers, ".")
    columns = {f"level{n + 1}": pc.list_element(levels, n) for n in range(4)}
    if enzymes:
        enzyme = pa.concat_tables(enzymes)
        listed = whole(enzyme["ec"]).cast(pa.string())
        current = enzyme["current"].take(pc.index_in(numbers, listed)).cast(pa.string())
        names = enzyme["name"].take(pc.index_in(pc.coalesce(current, numbers), listed))
        columns |= {"name": names, "renumbered_to": current}
    return validated(entities.ECLabel, pa.table({"ec": numbers, **columns}))
