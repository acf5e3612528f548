"""Open the catalog, rebuilding it where it is missing, damaged or out of date."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.base.files import lock
from grimm.catalog.stamp import Contents, contents_of
from grimm.project.layout import Project

Result = TypeVar("Result")
Connection = duckdb.DuckDBPyConnection


def catalog_path(project: Project) -> Path:
    return project.data / "grimm.duckdb"


def _open(path: Path) -> Connection:
    # `duckdb.connect(path)` would hand back a replaced file that this process still holds open.
    catalog = duckdb.connect(config={"autoinstall_known_extensions": False})
    quoted = str(path).replace("'", "''")
    catalog.execute(f"ATTACH '{quoted}' AS grimm (READ_ONLY); USE grimm; DETACH memory")
    catalog.execute("SET enable_progress_bar = false")
    return catalog


def _if_current(path: Path, contents: Contents) -> Connection | None:
    try:
        catalog = _open(path)
        if catalog.sql("FROM stamp").fetchall() == [(contents.stamp,)]:
            return catalog
        catalog.close()
    except duckdb.Error:  # missing, damaged, or held for writing: a new file settles each
        pass
    return None


def connect(project: Project, *, rebuild: bool = False) -> Connection:
    """A read-only connection to the current catalog."""
    path, contents = catalog_path(project), contents_of(project)
    if not rebuild and (catalog := _if_current(path, contents)):
        return catalog
    with lock(path):
        if not rebuild and (catalog := _if_current(path, contents)):
            return catalog
        from grimm.catalog.build import build_catalog

        try:
            build_catalog(project, contents, path)
        except duckdb.Error as error:
            raise GrimmError(f"{path}: cannot be written: {error}") from None
        return _open(path)


def ask(project: Project, question: Callable[[Connection], Result]) -> Result:
    """Run `question` on the catalog, and once more on a new one if a block of it is damaged."""
    try:
        try:
            with connect(project) as catalog:
                return question(catalog)
        except duckdb.Error as error:
            if "corrupt database" not in str(error).lower() and str(
                catalog_path(project)
            ) not in str(error):
                raise
        with connect(project, rebuild=True) as catalog:
            return question(catalog)
    except duckdb.Error as error:
        raise GrimmError(str(error).split("\n\nLINE ")[0]) from None


def run_query(project: Project, query: str) -> pa.Table:
    def question(catalog: Connection) -> pa.Table:
        # A read-only database still lets COPY write files; query() takes one SELECT and no more.
        try:
            return catalog.sql("FROM query(?)", params=[query]).to_arrow_table()
        except duckdb.ParserException as error:
            if "single SELECT" in str(error):
                raise GrimmError("the catalog is read-only: give one SELECT statement") from None
            raise

    return ask(project, question)
