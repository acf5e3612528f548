"""Run a folder's views.sql in plain DuckDB."""

from contextlib import chdir
from pathlib import Path

import duckdb


def plain_rows(folder, query):
    with chdir(folder), duckdb.connect() as plain:
        plain.execute(Path("views.sql").read_text(encoding="utf-8"))
        return plain.sql(query).to_arrow_table()


def check_views(folder, version):
    """Returns the names of the columns. A few differ from those of the loaded rows."""
    partitions = (*version.record.partitions, "excluded")
    for name in partitions:
        found = plain_rows(folder, f"FROM {name} ORDER BY 1, 2, 3")
        expected = [
            [fold, *row.values()]
            for fold in range(1, version.folds + 1)
            for row in version.partition(name, fold).to_pylist()
        ]
        rows = found.drop_columns(["reason"] if name == "excluded" else [])
        assert [list(row.values()) for row in rows.to_pylist()] == expected
    assert plain_rows(folder, "FROM assignments ORDER BY ALL").to_pylist() == (
        version.assignments().to_pylist()
    )
    dropped = plain_rows(folder, "FROM dropped ORDER BY line").to_pylist()
    assert dropped == version.dropped.sort_by("line").to_pylist()
    return plain_rows(folder, "FROM train").column_names
