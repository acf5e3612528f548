"""Make the catalog. It is always made whole, so it depends on nothing but the project's files."""

import re
import shutil
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection as Connection
from sqlmodel import SQLModel

from grimm.base.arrays import codes, distinct_rows, first_rows
from grimm.base.errors import GrimmError
from grimm.base.files import remove
from grimm.base.progress import progress
from grimm.core.coding import in_nucleotides
from grimm.core.contamination import contamination_macros
from grimm.core.entity_rows import digests, ec_label_rows, split_row, version_rows
from grimm.core.sql_tables import VALUE_COLUMNS, SequenceIds, compared_tables
from grimm.core.version import Version, key_columns
from grimm.core.views import (
    VIEWS,
    create_views,
    identifier,
    literal,
    partition_views,
    select_proteins,
)
from grimm.project.catalog.contents import CatalogInputs, ShownRelease, ShownVersion
from grimm.project.scores import score_rows
from grimm.schemas import entities
from grimm.schemas.scores import Score
from grimm.schemas.tables import Entity, Tables, create_statement, shaped, sql_table, validate
from grimm.splitting.selection import secondary_accessions

# The schema of the tables with users' columns. No recipe can have this name.
_USERS_COLUMNS = identifier("users' columns")
_OWN_TABLES = f"""
    CREATE TABLE unlisted_train (
        fold INTEGER, accession VARCHAR, canonical_id BIGINT, split VARCHAR);
    CREATE TABLE related_to_dropped (fold INTEGER, accession VARCHAR, split VARCHAR);
    CREATE TABLE trained_member (fold INTEGER, member_id BIGINT, split VARCHAR);
    CREATE TABLE new_member (accession VARCHAR, member_id BIGINT, cluster BIGINT, split VARCHAR);
    CREATE SCHEMA {_USERS_COLUMNS}"""
_VIEW = re.compile(r"\s*CREATE VIEW (?P<name>\w+) AS\s+(?P<query>SELECT .*?)[;\s]*", re.DOTALL)
_DESCRIBING = ("organism", "lineage", "created", "coding_id", "status")
_EC_VERSIONS = "JOIN split v ON v.name = split WHERE label_kind = 'ec'"


def build_catalog(contents: CatalogInputs, path: Path) -> None:
    """Write the catalog beside `path`, then swap it in: a reader keeps the file it has open."""
    scratch = path.with_name(f".{path.name}.scratch")
    remove(scratch)
    scratch.mkdir()
    try:
        # The oldest storage format, so that every DuckDB from 1.0 on opens the file.
        oldest = {"storage_compatibility_version": "v1.0.0"}
        with duckdb.connect(scratch / path.name, config={**oldest}) as catalog:
            # Choosing and applying compression would take most of the build's time.
            catalog.execute("SET force_compression = 'uncompressed'")
            catalog.execute("SET enable_progress_bar = false; BEGIN")
            fill(catalog, contents)
            spanning = (entities.ListedRelease, entities.Split, entities.ECLabel)
            validate({e: catalog.table(sql_table(e).name).to_arrow_table() for e in spanning})
            # Closing would write the file too, but would not report a failure such as a full disk.
            catalog.execute("COMMIT; CHECKPOINT")
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def fill(catalog: Connection, contents: CatalogInputs) -> None:
    """Put the tables, views and macros into an empty database."""
    for table in SQLModel.metadata.tables.values():
        if table is not sql_table(entities.Assignment):
            catalog.execute(create_statement(table))
    catalog.execute(_OWN_TABLES)
    catalog.execute(contamination_macros())
    for script in ("diff.sql", "all_versions.sql", "leaderboard.sql"):
        catalog.execute(files(__package__).joinpath(script).read_text(encoding="utf-8"))

    # Several threads would leave half-filled row groups, which DuckDB then writes again.
    catalog.execute("SET threads = 1")
    writer = _Writer(catalog)
    with progress("Building the catalog", len(contents.releases), "releases") as bar:
        for release in contents.releases:
            own = [each for each in contents.versions if each.record.release.name == release.name]
            writer.add_release(release, own)
            bar.update()
    writer.finish(contents)
    catalog.execute("RESET threads")
    _name_newest(catalog, contents)
    catalog.execute("CREATE TABLE stamp AS SELECT ? AS stamp", [contents.stamp])


class _Writer:
    """Writes release by release, and numbers the sequences, which all releases share."""

    def __init__(self, catalog: Connection) -> None:
        self.catalog = catalog
        self.ids = SequenceIds()
        self.digests = pa.array([], pa.string())
        self.waiting: dict[str, list[pa.Table]] = defaultdict(list)

    def add_release(self, shown: ShownRelease, versions: list[ShownVersion]) -> None:
        entries: dict[Entity, pa.Table] = {}
        # The release numbers its sequences first, so that the ids are the same with any recipes.
        if release := shown.load():
            proteins = release.proteins_with(*_DESCRIBING[:3], "secondary_accessions")
            entries[entities.Protein] = self._entry_rows(proteins)
            entries[entities.SecondaryAccession] = secondary_accessions(proteins)
            if release.coding is not None:
                entries[entities.CodingSequence] = self._entry_rows(release.coding)
        coding, remains = shown.table("coding"), []
        for each in versions:
            version = each.load()
            self._add_version(each, version, coding)
            if not release:
                remains.append((self._entry_rows(version.table), version.secondaries))
        # The entries of versions were checked when those were made.
        self._queue(entries or _entries_of_versions(remains), bool(release), release=shown.name)
        self._insert_waiting()

    def finish(self, contents: CatalogInputs) -> None:
        """The tables that span all versions."""
        texts = self.ids.written.texts
        sequences = {"digest": self._digests(), "residues": texts, "id": np.arange(len(texts))}
        self.waiting["sequence"].append(pa.table(sequences))
        named = ("name", "position", "previous", "sample")
        releases = [{name: getattr(each, name) for name in named} for each in contents.releases]
        splits = [shaped(entities.Split, split_row(each.record)) for each in contents.versions]
        if splits:
            listed = pa.Table.from_pylist(releases)
            self._queue(
                {entities.ListedRelease: listed, entities.Split: pa.concat_tables(splits)}, False
            )
        self._insert_waiting()

        labels = f"SELECT DISTINCT unnest(member.labels) FROM member {_EC_VERSIONS}"
        transfers = f"SELECT old, current FROM renumbering {_EC_VERSIONS} ORDER BY v.rowid DESC"
        enzymes = (release.table("enzyme") for release in reversed(contents.releases))
        ec_labels = ec_label_rows(
            self.catalog.sql(labels).to_arrow_table()[0],
            [table for table in enzymes if table is not None],
            self.catalog.sql(transfers).to_arrow_table(),
        )
        scores = [row for each in contents.evaluations() for row in score_rows(each)]
        self._queue({entities.ECLabel: ec_labels}, False)
        self._queue({Score: pa.Table.from_pylist(scores)}, True)
        self._insert_waiting()

    def _add_version(self, shown: ShownVersion, version: Version, coding: pa.Table | None) -> None:
        tables = version_rows(version)
        del tables[entities.Split]  # `finish` writes them all, in their order
        own = {sql_table(entity).name: rows for entity, rows in tables.items()}
        if not version.is_coding:
            own |= compared_tables(version, version.name, self.ids)
        for name, rows in own.items():
            self.waiting[name].append(rows)

        # The version's own tables were checked when it was made, but these were not.
        added: dict[Entity, pa.Table] = {}
        if (nearest := shown.nearest()) is not None:
            added[entities.NearestTrain] = nearest
        nucleotides = None if coding is None else in_nucleotides(version, coding)
        if nucleotides is not None:
            added[entities.CodingAssignment] = nucleotides.assignments()
        self._queue(added, True, tables, split=version.name)

        over_tables = _views_over_tables(version, self._users_table(shown, version))
        over_tables |= _nucleotide_views(version) if nucleotides else {}
        partitions = shown.views() or partition_views(version.record, coding=version.is_coding)
        views = over_tables | _in_schema(version.name, partitions)
        schema = identifier(version.name)
        named = {f"{schema}.{name}": query for name, query in views.items()}
        self.catalog.execute(f"CREATE SCHEMA {schema}; {create_views(named)}")

    def _users_table(self, shown: ShownVersion, version: Version) -> str | None:
        """The name of the table with the user's columns. Recipes with the same rows share it."""
        if not version.columns.num_columns:
            return None
        keys = version.table.select(key_columns(version.table))
        numbered = [f"column_{n}" for n in range(1, version.columns.num_columns + 1)]
        rows = pa.table([*keys.columns, *version.columns.columns], [*keys.column_names, *numbered])
        name = f"{_USERS_COLUMNS}.{identifier(shown.columns_stamp)}"
        self._execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM incoming", rows)
        return name

    def _entry_rows(self, entries: pa.Table) -> pa.Table:
        """Proteins or coding sequences, with their sequences' digests and lengths instead."""
        described = [name for name in _DESCRIBING if name in entries.column_names]
        ids = self.ids.written.of(entries["sequence"])
        return (
            entries.select(["accession", *described])
            .append_column("sequence_digest", self._digests().take(ids))
            .append_column("length", pc.binary_length(entries["sequence"]))
        )

    def _digests(self) -> pa.Array:
        """Of all the numbered sequences."""
        new = self.ids.written.texts[len(self.digests) :]
        self.digests = pa.concat_arrays([self.digests, digests(new)])
        return self.digests

    def _queue(
        self, given: Tables, check: bool, referred: Tables | None = None, **constants: str
    ) -> None:
        tables = {entity: shaped(entity, rows, **constants) for entity, rows in given.items()}
        if check and any(map(len, tables.values())):  # pandera is slow to start
            validate(tables, referred)
        for entity, rows in tables.items():
            self.waiting[sql_table(entity).name].append(rows)

    def _insert_waiting(self) -> None:
        """A statement costs more than a small version's rows, so a release's go in together."""
        for name in list(self.waiting):
            if parts := [rows for rows in self.waiting.pop(name) if len(rows)]:
                insert = f"INSERT INTO {identifier(name)} BY NAME FROM incoming"
                self._execute(insert, pa.concat_tables(parts))

    def _execute(self, statement: str, incoming: pa.Table) -> None:
        self.catalog.register("incoming", incoming)
        self.catalog.execute(statement)
        self.catalog.unregister("incoming")


def _entries_of_versions(versions: list[tuple[pa.Table, pa.Table]]) -> dict[Entity, pa.Table]:
    """What its versions' entries and former accessions tell of a release that is not there."""
    entries = pa.concat_tables([rows for rows, _ in versions], promote_options="permissive")
    secondaries = distinct_rows(pa.concat_tables([rows for _, rows in versions]))
    if "coding_id" in entries.column_names:
        return {entities.CodingSequence: entries, entities.SecondaryAccession: secondaries}
    first = first_rows(codes(entries["accession"])[0])
    return {entities.Protein: entries.take(first), entities.SecondaryAccession: secondaries}


def _views_over_tables(version: Version, users_table: str | None) -> dict[str, str]:
    """What the first part of views.sql has over files, and the views that only a catalog has."""
    ours, key = f"split = {literal(version.name)}", ", ".join(key_columns(version.table))
    sql = {
        "accession": "m.accession",
        "coding_id": "c.coding_id",
        "target": f"m.{VALUE_COLUMNS.get(version.kind.type, 'labels')}",
        "cluster": "m.cluster",
        "status": "c.status",
        "sequence": "s.residues",
    }
    source, placed = "main.member m JOIN main.sequence s ON s.id = m.sequence_id", "assignment"
    if version.is_coding:
        placed = "coding_assignment"
        source = """main.member m JOIN main.coding_sequence c USING (accession)
            JOIN main.sequence s ON s.digest = c.sequence_digest"""
    if users_table:
        source += f" JOIN {users_table} u USING ({key})"
    own = {name: sql[name] for name in version.table.column_names}
    users = [(name, f"u.column_{n}") for n, name in enumerate(version.columns.column_names, 1)]
    return {
        "proteins": f"{select_proteins(version.record, own, users)} FROM {source} WHERE m.{ours}",
        "assignments": f"SELECT fold, {key}, partition, reason FROM main.{placed} WHERE {ours}",
        "dropped": f"SELECT line, accession, reason FROM main.dropped WHERE {ours}",
        "links": f"SELECT * EXCLUDE (split) FROM main.link WHERE {ours}",
        "nearest": f"SELECT * EXCLUDE (split) FROM main.nearest WHERE {ours}",
        "new_proteins": f"SELECT * EXCLUDE (split) FROM main.new_proteins WHERE {ours}",
    }


def _in_schema(version: str, script: str) -> dict[str, str]:
    """The queries of a script's views, made to read the version's `proteins` and `assignments`."""
    # DuckDB 1.0 does not look for a view's tables in the view's own schema.
    sources = ", ".join(
        f"{name} AS NOT MATERIALIZED (FROM {identifier(version)}.{name})"
        for name in ("proteins", "assignments")
    )
    queries = {}
    for statement in duckdb.extract_statements(script):
        # A cloned project is a stranger's too, and other statements could write files.
        if not (view := _VIEW.fullmatch(statement.query)):
            raise GrimmError(f"{version}: its {VIEWS} does more than create views")
        queries[view["name"]] = f"WITH {sources} {view['query']}"
    return queries


def _nucleotide_views(version: Version) -> dict[str, str]:
    """The coding sequences lie with the release, so the version's folder cannot define these."""
    return {
        f"nucleotide_{name}": f"""
            SELECT * EXCLUDE (split, partition{"" if name == "excluded" else ", reason"})
            FROM main.coding_placement
            WHERE split = {literal(version.name)} AND partition = '{name}'"""
        for name in (*version.record.partitions, "excluded")
    }


def _name_newest(catalog: Connection, contents: CatalogInputs) -> None:
    """Give each recipe a schema with the views of its newest version."""
    newest = {v.record.name: v.record.recipe_name for v in contents.versions if v.newest}
    if not newest:
        return
    statements = [f"CREATE SCHEMA {identifier(recipe)}" for recipe in newest.values()]
    views = catalog.sql("SELECT schema_name, view_name FROM duckdb_views() WHERE NOT internal")
    statements += [
        f"CREATE VIEW {identifier(newest[version])}.{identifier(view)} "
        f"AS FROM {identifier(version)}.{identifier(view)}"
        for version, view in views.fetchall()
        if version in newest
    ]
    catalog.execute(";".join(statements))
