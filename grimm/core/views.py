"""The text of `views.sql`, which defines a version's partitions.

Its first part says where the rows are: the views `proteins` and `assignments`, over the files of a
folder. Its second part defines the partitions from those two. The catalog has the rows in its own
tables, so it runs only the second part.
"""

from collections.abc import Mapping, Sequence

from grimm.core.version import free_names
from grimm.schemas.manifest import VersionRecord

VIEWS = "views.sql"
PARTITIONS_PART = "\n-- The partitions. Folds count from 1.\n"
_OPENING = "-- Start DuckDB in this folder with `duckdb -init views.sql`, then try `FROM train`.\n"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def create_views(queries: Mapping[str, str]) -> str:
    return "".join(f"CREATE VIEW {name} AS\n{query};\n" for name, query in queries.items())


def views_sql(over_files: Mapping[str, str], record: VersionRecord, *, coding: bool = False) -> str:
    """`coding` says that the rows are the coding sequences of proteins."""
    partitions = partition_views(record, coding=coding)
    return _OPENING + create_views(over_files) + PARTITIONS_PART + partitions


def partition_views(record: VersionRecord, *, coding: bool = False) -> str:
    key = "accession, coding_id" if coding else "accession"
    explained = {"excluded": ", a.reason", "mixed": ', a.reason AS "new"'}
    return create_views(
        {
            name: f"SELECT a.fold, p.*{explained.get(name, '')}"
            f" FROM assignments a JOIN proteins p USING ({key})\nWHERE a.partition = '{name}'"
            for name in (*record.partitions, "excluded")
        }
    )


def select_proteins(
    record: VersionRecord, own: Mapping[str, str], users: Sequence[tuple[str, str]]
) -> str:
    """The SELECT clause of `proteins`, from the name and the SQL of each column.

    `own` has those of `Version.table`. The names are those of `Version.rows`, except that SQL
    ignores letter case and needs `fold` and `reason` too.
    """
    given = [record.target or "", *(name for name, _ in users)]
    names = [name.replace("\0", " ") or "unnamed" for name in given[0 if record.target else 1 :]]
    lowered = [name.lower() for name in names]
    taken = ["fold", "reason", "labels", *(name for name in own if name != "target")]
    taken += ["new"] * record.several_members
    free = [
        name + distinct.removeprefix(lower)
        for name, lower, distinct in zip(names, lowered, free_names(lowered, taken), strict=True)
    ]
    target = free.pop(0) if record.target else "labels"
    columns = [(target if name == "target" else name, sql) for name, sql in own.items()]
    columns += zip(free, (sql for _, sql in users), strict=True)
    return "SELECT " + ",\n       ".join(f"{sql} AS {identifier(name)}" for name, sql in columns)
