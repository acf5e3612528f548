"""Open the catalog, rebuilding it where it is missing, damaged or out of date."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.base.files import lock
from grimm.base.progress import log
from grimm.core.views import identifier, literal
from grimm.project.catalog.contents import CatalogInputs, contents_of
from grimm.project.layout import Project

Result = TypeVar("Result")
Connection = duckdb.DuckDBPyConnection


def _new_database() -> Connection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    return database


def _open(path: Path) -> Connection:
    # `duckdb.connect(path)` would hand back a replaced file that this process still holds open.
    catalog = _new_database()
    catalog.execute(f"ATTACH {literal(str(path))} AS grimm (READ_ONLY); USE grimm; DETACH memory")
    return catalog


def _in_memory(contents: CatalogInputs) -> Connection:
    from grimm.project.catalog.build import fill  # SQLModel is slow to import

    catalog = _new_database()
    fill(catalog, contents)
    return catalog


def _if_current(path: Path, contents: CatalogInputs) -> Connection | None:
    try:
        catalog = _open(path)
        if catalog.sql("FROM stamp").fetchall() == [(contents.stamp,)]:
            return catalog
        catalog.close()
    except duckdb.Error:  # missing, damaged, or held for writing: a new file settles each
        pass
    return None


def connect(project: Project, *, rebuild: bool = False) -> Connection:
    """A read-only connection to the current catalog, or to a copy in memory if none can be kept."""
    path, contents = project.catalog_file, contents_of(project)
    if not rebuild and (catalog := _if_current(path, contents)):
        return catalog
    try:
        return _built(path, contents, rebuild)
    except OSError as error:
        log.info("%s cannot be written (%s), so it is made in memory.", path, error.strerror)
        return _in_memory(contents)


def _built(path: Path, contents: CatalogInputs, rebuild: bool) -> Connection:
    with lock(path):
        # Another process may have built it while this one waited.
        if not rebuild and (catalog := _if_current(path, contents)):
            return catalog
        from grimm.project.catalog.build import build_catalog

        try:
            build_catalog(contents, path)
        except duckdb.Error as error:
            raise GrimmError(f"{path}: cannot be written: {error}") from None
        return _open(path)


def ask(source: Project | CatalogInputs, question: Callable[[Connection], Result]) -> Result:
    """Run `question` on a project's catalog, or on one made in memory."""
    try:
        if isinstance(source, Project):
            return _ask_project(source, question)
        with _in_memory(source) as catalog:
            return question(catalog)
    except duckdb.Error as error:
        raise GrimmError(str(error).split("\n\nLINE ")[0]) from None


def _ask_project(project: Project, question: Callable[[Connection], Result]) -> Result:
    """A damaged block shows only when it is read; a new catalog then gets the question."""
    try:
        with connect(project) as catalog:
            return question(catalog)
    except duckdb.Error as error:
        names_the_file = str(project.catalog_file) in str(error)
        if not names_the_file and "corrupt database" not in str(error).lower():
            raise
    with connect(project, rebuild=True) as catalog:
        return question(catalog)


def run_query(source: Project | CatalogInputs, query: str, version: str | None = None) -> pa.Table:
    """With the name of a `version`, its views go by their bare names."""

    def question(catalog: Connection) -> pa.Table:
        if version:
            catalog.execute(f"SET search_path = {literal(identifier(version) + ',main')}")
        # A read-only database still lets COPY write files; query() takes one SELECT and no more.
        try:
            return catalog.sql("FROM query(?)", params=[query]).to_arrow_table()
        except duckdb.ParserException as error:
            if "single SELECT" in str(error):
                raise GrimmError("the catalog is read-only: give one SELECT statement") from None
            raise
        except duckdb.CatalogException as error:
            missing = re.search(r"Table with name (\w+) does not exist", str(error))
            if missing and not version and (schema := _schema_with(catalog, view := missing[1])):
                raise GrimmError(
                    f"each version has its own {view}: write {schema}.{view}, or give --version"
                ) from None
            raise

    return ask(source, question)


def _schema_with(catalog: Connection, view: str) -> str | None:
    query = (
        "SELECT min(schema_name) FROM duckdb_views() WHERE view_name = lower(?) AND NOT internal"
    )
    schema: str | None = catalog.execute(query, [view]).fetchall()[0][0]
    return None if schema == "main" else schema
