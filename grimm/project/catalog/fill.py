"""Bring a database to the catalog's contents. Releases and versions that it holds already stay."""

from importlib.resources import files

import duckdb
import pyarrow as pa
from sqlmodel import SQLModel

from grimm.base.progress import progress
from grimm.project.catalog.contents import Contents
from grimm.project.catalog.diff import diff_macros
from grimm.project.catalog.parts import USERS_COLUMNS, PartWriter, insert
from grimm.project.catalog.rows import ec_label_rows
from grimm.project.catalog.version_rows import split_row
from grimm.project.catalog.views import identifier
from grimm.project.scores import score_rows
from grimm.schemas import entities
from grimm.schemas.scores import Score
from grimm.schemas.tables import create_statement, shaped, sql_table, validated

Connection = duckdb.DuckDBPyConnection

# `part` lists the releases and versions that are in. One that numbered sequences is `fixed`: the
# others' ids depend on it, so it cannot be taken out.
_OWN_TABLES = f"""
    CREATE TABLE unlisted_train (
        fold INTEGER, accession VARCHAR, canonical_id BIGINT, split VARCHAR);
    CREATE TABLE part (stamp VARCHAR, split VARCHAR, fixed BOOLEAN);
    CREATE SCHEMA {identifier(USERS_COLUMNS)}"""
_EC_VERSIONS = "JOIN split v ON v.name = split WHERE label_kind = 'ec'"


def create_tables(catalog: Connection) -> None:
    for table in SQLModel.metadata.tables.values():
        if table is not sql_table(entities.Assignment):
            catalog.execute(create_statement(table))
    catalog.execute(_OWN_TABLES)
    catalog.execute(diff_macros())
    for script in ("views.sql", "leaderboard.sql"):
        catalog.execute(files(__package__).joinpath(script).read_text())


def can_update(catalog: Connection, contents: Contents) -> bool:
    fixed = _column(catalog, "SELECT stamp FROM part WHERE fixed")
    wanted = {each.stamp for each in contents.releases} | {each.stamp for each in contents.versions}
    return bool(fixed) and set(fixed) <= wanted


def fill(catalog: Connection, contents: Contents) -> None:
    _remove_outdated(catalog, contents)
    held = _column(catalog, "SELECT stamp FROM part")
    if missing := [each for each in contents.versions if each.stamp not in held]:
        # Several threads would leave half-filled row groups, which DuckDB then writes again.
        catalog.execute("SET threads = 1")
        writer = PartWriter(catalog)
        with progress("Building the catalog", len(missing), "versions") as bar:
            for release in contents.releases:
                versions = [each for each in missing if each.record.release.name == release.name]
                for _ in writer.add(release, versions, with_release=release.stamp not in held):
                    bar.update()
        writer.finish()
        catalog.execute("RESET threads")
    _write_summaries(catalog, contents)
    _name_newest(catalog, contents)
    catalog.execute("CREATE OR REPLACE TABLE stamp AS SELECT ? AS stamp", [contents.stamp])


def _column(catalog: Connection, query: str, *parameters: object) -> list[str]:
    return [row[0] for row in catalog.execute(query, parameters).fetchall()]


def _remove_outdated(catalog: Connection, contents: Contents) -> None:
    """The recipes' schemas go too, since another version may be the newest now."""
    held = dict(catalog.sql("SELECT split, stamp FROM part WHERE split IS NOT NULL").fetchall())
    if not held:
        return
    kept = {v.record.name: v for v in contents.versions if held.get(v.record.name) == v.stamp}
    in_main = "database_name = current_database() AND schema_name = 'main'"
    by_version = f"""
        SELECT table_name FROM duckdb_tables() WHERE {in_main} AND table_oid IN (
            SELECT table_oid FROM duckdb_columns() WHERE column_name = 'split')"""
    if gone := sorted(held.keys() - kept.keys()):
        for table in _column(catalog, by_version):
            catalog.execute(f"DELETE FROM {table} WHERE split IN (SELECT unnest(?))", [gone])
    ours = "database_name = current_database() AND NOT internal"
    for schema in _column(catalog, f"SELECT schema_name FROM duckdb_schemas() WHERE {ours}"):
        if schema not in (*kept, "main", USERS_COLUMNS):
            catalog.execute(f"DROP SCHEMA {identifier(schema)} CASCADE")
    carried = f"SELECT table_name FROM duckdb_tables() WHERE {ours} AND schema_name = ?"
    for table in _column(catalog, carried, USERS_COLUMNS):
        if table not in [each.columns_stamp for each in contents.versions]:
            catalog.execute(f"DROP TABLE {identifier(USERS_COLUMNS)}.{identifier(table)}")


def _write_summaries(catalog: Connection, contents: Contents) -> None:
    """The small tables that span all versions."""
    catalog.execute("DELETE FROM split; DELETE FROM ec_label; DELETE FROM score")
    splits = [shaped(entities.Split, split_row(each.record)) for each in contents.versions]
    insert(catalog, entities.Split, pa.concat_tables(splits))
    labels = f"SELECT DISTINCT unnest(member.labels) FROM member {_EC_VERSIONS}"
    transfers = f"SELECT old, current FROM renumbering {_EC_VERSIONS} ORDER BY v.rowid DESC"
    enzymes = (release.table("enzyme") for release in reversed(contents.releases))
    ec_labels = ec_label_rows(
        catalog.sql(labels).to_arrow_table()[0],
        [table for table in enzymes if table is not None],
        catalog.sql(transfers).to_arrow_table(),
    )
    insert(catalog, entities.ECLabel, ec_labels)
    if scores := [row for each in contents.evaluations() for row in score_rows(each)]:
        insert(catalog, Score, validated(Score, pa.Table.from_pylist(scores)))


def _name_newest(catalog: Connection, contents: Contents) -> None:
    """Give each recipe a schema with the views of its newest version."""
    newest = {v.record.name: v.record.recipe_name for v in contents.versions if v.newest}
    if not newest:
        return
    statements = [f"CREATE SCHEMA {identifier(recipe)}" for recipe in newest.values()]
    views = catalog.sql("SELECT schema_name, view_name FROM duckdb_views() WHERE NOT internal")
    statements += [
        f"CREATE VIEW {identifier(newest[version])}.{view} AS FROM {identifier(version)}.{view}"
        for version, view in views.fetchall()
        if version in newest
    ]
    catalog.execute(";".join(statements))
