"""Fill an empty database with the catalog's tables and views."""

from collections.abc import Iterator
from importlib.resources import files

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlmodel import SQLModel

from grimm.base.arrays import codes
from grimm.base.progress import progress
from grimm.catalog.contents import Contents, ShownRelease, ShownVersion
from grimm.catalog.diff import diff_macros
from grimm.catalog.members import Members
from grimm.catalog.rows import Digests, ec_label_rows, entry_rows
from grimm.catalog.version_rows import version_rows
from grimm.catalog.views import identifier, proteins_view, version_views
from grimm.model.coding import in_nucleotides
from grimm.model.version import SIDE_TABLES, Version, key_columns
from grimm.project.scores import score_rows
from grimm.schemas import entities
from grimm.schemas.scores import Score
from grimm.schemas.tables import Entity, create_statement, shaped, sql_table, validate, validated
from grimm.sources.release import Release
from grimm.splitting.selection import secondary_accessions

Connection = duckdb.DuckDBPyConnection


def fill(catalog: Connection, contents: Contents) -> None:
    for table in SQLModel.metadata.tables.values():
        if table is not sql_table(entities.Assignment):
            catalog.execute(create_statement(table))
    catalog.execute(
        "CREATE TABLE unlisted_train "
        "(fold INTEGER, accession VARCHAR, canonical_id BIGINT, split VARCHAR)"
    )
    catalog.execute(diff_macros())
    catalog.execute(files(__package__).joinpath("views.sql").read_text())
    catalog.execute(files("grimm.evaluation").joinpath("leaderboard.sql").read_text())
    filler = _Filler(catalog)
    with progress("Building the catalog", len(contents.versions), "versions") as bar:
        for release in contents.releases:
            versions = [v for v in contents.versions if v.record.release.name == release.name]
            for _ in filler.add_release(release, versions):
                bar.update()
    filler.add_shared_tables()
    if scores := [row for each in contents.evaluations() for row in score_rows(each)]:
        filler.insert(Score, validated(Score, pa.Table.from_pylist(scores)))


class _Filler:
    """Holds one release and one version at a time, and what all of them share."""

    def __init__(self, catalog: Connection) -> None:
        self.catalog = catalog
        self.members = Members()
        self.digests = Digests(self.members.ids)
        self.ec_numbers = [pa.array([], pa.string())]
        self.enzymes: list[pa.Table] = []
        self.transfers = [SIDE_TABLES["transfers"].empty_table()]
        self.carried: list[tuple[str, pa.Table]] = []

    def insert(self, entity: Entity, rows: pa.Table) -> None:
        if len(rows):
            self._execute(f'INSERT INTO "{sql_table(entity).name}" BY NAME FROM incoming', rows)

    def _execute(self, statement: str, incoming: pa.Table) -> None:
        self.catalog.register("incoming", incoming)
        self.catalog.execute(statement)
        self.catalog.unregister("incoming")

    def add_release(self, shown: ShownRelease, versions: list[ShownVersion]) -> Iterator[None]:
        """Yields after each version."""
        release = shown.load()
        row = {name: [getattr(shown, name)] for name in ("name", "position", "previous", "sample")}
        tables: dict[Entity, pa.Table] = {entities.Release: pa.table(row)}
        remains = []
        self.carried = []
        for each in versions:
            version = each.load()
            self._add_version(each, version, release)
            if release is None:
                remains.append((entry_rows(version.proteins, self.digests), version))
            yield
        if release is None:
            tables |= _entries_of_versions(remains)
        else:
            tables |= self._entries(release)
            self.enzymes += [] if release.enzyme is None else [release.enzyme]
        tables = {kind: shaped(kind, rows, release=shown.name) for kind, rows in tables.items()}
        if release is not None:
            validate(tables, {entities.Sequence: self.digests.rows()})
        for entity, rows in tables.items():
            self.insert(entity, rows)

    def _entries(self, release: Release) -> dict[Entity, pa.Table]:
        tables: dict[Entity, pa.Table] = {
            entities.Protein: entry_rows(release.proteins, self.digests),
            entities.SecondaryAccession: secondary_accessions(release.proteins),
        }
        if release.coding is not None:
            tables[entities.CodingSequence] = entry_rows(release.coding, self.digests)
        return tables

    def _add_version(self, shown: ShownVersion, version: Version, release: Release | None) -> None:
        tables = version_rows(version, self.members)
        added: dict[Entity, pa.Table] = {}
        if (nearest := shown.nearest()) is not None:
            added[entities.Nearest] = shaped(entities.Nearest, nearest, split=version.name)
        nucleotides = None
        if release is not None and release.coding is not None:
            nucleotides = in_nucleotides(version, release.coding)
        if nucleotides is not None:
            added[entities.CodingAssignment] = shaped(
                entities.CodingAssignment, nucleotides.assignments(), split=version.name
            )
        if added:  # the version's own tables were validated when it was made
            validate(added, tables)
        for entity, rows in (tables | added).items():
            self.insert(entity, rows)
        if len(unlisted := self.members.unlisted_train(version)):
            unlisted = unlisted.append_column("split", pa.repeat(version.name, len(unlisted)))
            self._execute("INSERT INTO unlisted_train BY NAME FROM incoming", unlisted)

        self.catalog.execute(f"CREATE SCHEMA {identifier(version.name)}")
        self.catalog.execute(proteins_view(version, self._carried_table(version)))
        record = version.record
        for schema in [version.name, record.recipe_name] if shown.newest else [version.name]:
            self.catalog.execute(
                version_views(schema, record, nucleotides is not None, coding=version.is_coding)
            )
        if record.label_kind == "ec":
            self.ec_numbers.append(pc.unique(pc.list_flatten(version.proteins["labels"])))
            self.transfers.append(version.transfers)

    def _carried_table(self, version: Version) -> str | None:
        """The name of the table with the user's columns. Recipes with the same rows share it."""
        if not version.columns.num_columns:
            return None
        keys = version.proteins.select(key_columns(version.proteins))
        numbered = [f"column_{n}" for n in range(1, version.columns.num_columns + 1)]
        rows = pa.table([*keys.columns, *version.columns.columns], [*keys.column_names, *numbered])
        for name, stored in self.carried:
            if stored.equals(rows):
                return name
        name = f"{identifier(version.name)}.carried"
        self._execute(f"CREATE TABLE {name} AS FROM incoming", rows)
        self.carried.append((name, rows))
        return name

    def add_shared_tables(self) -> None:
        self.insert(entities.Sequence, self.digests.rows())
        labels = pa.chunked_array(self.ec_numbers)
        transfers = pa.concat_tables(reversed(self.transfers))
        self.insert(entities.ECLabel, ec_label_rows(labels, self.enzymes[::-1], transfers))


def _entries_of_versions(versions: list[tuple[pa.Table, Version]]) -> dict[Entity, pa.Table]:
    """What the versions still tell of a release that is not there, given their entry rows."""
    if not versions:
        return {}
    entries = pa.concat_tables([rows for rows, _ in versions], promote_options="permissive")
    secondaries = pa.concat_tables([version.secondaries for _, version in versions])
    secondaries = secondaries.group_by(secondaries.column_names, use_threads=False).aggregate([])
    if "coding_id" in entries.column_names:
        return {entities.CodingSequence: entries, entities.SecondaryAccession: secondaries}
    first = np.unique(codes(entries["accession"])[0], return_index=True)[1]
    return {entities.Protein: entries.take(first), entities.SecondaryAccession: secondaries}
