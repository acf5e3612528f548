"""`grimm versions`, `grimm sql` and `grimm show`."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from grimm.project.layout import Project
from grimm.workflows.locate import PathLike

if TYPE_CHECKING:
    import duckdb


def versions(*, project: PathLike | None = None) -> list[dict[str, Any]]:
    """The project's built versions, oldest release first."""
    from grimm.catalog.query import run_query
    from grimm.project.pins import read_pins

    found = Project.find(project)
    pins = read_pins(found)
    order = {slot.name: place for place, slot in enumerate(found.slots())}
    rows = sorted(run_query(found, "FROM split").to_pylist(), key=lambda row: order[row["name"]])
    return [{**row, "pinned": row["name"] in pins} for row in rows]


def sql(query: str, *, project: PathLike | None = None) -> pa.Table:
    """The result of one SELECT statement on the project's catalog."""
    from grimm.catalog.query import run_query

    return run_query(Project.find(project), query)


def connect(*, project: PathLike | None = None) -> "duckdb.DuckDBPyConnection":
    """A read-only DuckDB connection to the project's catalog."""
    from grimm.catalog import query

    return query.connect(Project.find(project))


def show(name: str, *, project: PathLike | None = None) -> dict[str, pa.Table]:
    """Titled tables about an accession, a label or a cluster."""
    from grimm.catalog.lookup import look_up

    return look_up(Project.find(project), name)
