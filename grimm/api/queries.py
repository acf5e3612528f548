"""`grimm versions`, `grimm sql` and `grimm show`."""

import re
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from grimm.api.locate import PathLike, VersionLike, locate
from grimm.project.catalog import query as catalog
from grimm.project.catalog.contents import CatalogInputs
from grimm.project.catalog.lookup import connection, look_up
from grimm.project.layout import Project
from grimm.project.pins import read_pins

if TYPE_CHECKING:
    import duckdb


def versions(*, project: PathLike | None = None) -> list[dict[str, Any]]:
    """The project's built versions, oldest release first."""
    found = Project.find(project)
    pins = read_pins(found)
    rows = catalog.run_query(found, "FROM split ORDER BY rowid").to_pylist()
    return [{**row, "pinned": row["name"] in pins} for row in rows]


def sql(
    query: str, *, version: VersionLike | None = None, project: PathLike | None = None
) -> pa.Table:
    """The result of one SELECT statement on the project's catalog, or on one `version`.

    That version's views go by their bare names, such as `train`. A snapshot needs no project.
    """
    if version is None:
        return catalog.run_query(Project.find(project), query)
    located = locate(version, project)
    if located.project is not None:
        return catalog.run_query(located.project, query, located.version.name)
    # A snapshot holds no nearest-train table, and only some queries are worth the search.
    needs_nearest = re.search(r"\bnearest\b", query, re.IGNORECASE)
    nearest = located.nearest(None)[0] if needs_nearest else None
    contents = CatalogInputs.of_version(located.version, nearest)
    return catalog.run_query(contents, query, located.version.name)


def connect(*, project: PathLike | None = None) -> "duckdb.DuckDBPyConnection":
    """A read-only DuckDB connection to the project's catalog."""
    return catalog.connect(Project.find(project))


def show(
    name: str,
    other: str | None = None,
    *,
    version: VersionLike | None = None,
    project: PathLike | None = None,
) -> dict[str, pa.Table]:
    """Titled tables about an accession, a label or a cluster, in the project or in one `version`.

    With an `other` accession, they tell why the two proteins are in one cluster.
    """
    source: Project | CatalogInputs
    if version is None:
        source = Project.find(project)
    else:
        source = CatalogInputs.of_version(locate(version, project).version, None)
    return look_up(source, name) if other is None else connection(source, name, other)
