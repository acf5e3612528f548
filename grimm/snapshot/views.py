"""A snapshot's `views.sql`. GRIMM writes it for plain DuckDB, and never runs a snapshot's SQL."""

from dataclasses import replace

import pyarrow as pa

from grimm.base.cells import VECTOR
from grimm.core.targets import kind_of
from grimm.core.targets.kind import LABELS
from grimm.core.views import literal, select_proteins, views_sql
from grimm.protocols.partitions import EXPLAINED
from grimm.schemas.manifest import Manifest
from grimm.snapshot.layout import (
    ESCAPED_FORMULA,
    SIDE_FILES,
    Field,
    own_field,
    partition_file,
    row_fields,
)

_SQL_TYPES = {
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.uint64(): "UBIGINT",
    pa.float64(): "DOUBLE",
    pa.bool_(): "BOOLEAN",
    VECTOR: "DOUBLE[]",
}


def snapshot_views(manifest: Manifest) -> str:
    """For a TSV or Parquet snapshot whose tables the manifest lists already."""
    # The files' columns go by their places, since SQL would take some titles for the same.
    fields = [replace(field, name=field.name.replace(" ", "_")) for field in row_fields(manifest)]
    key = ", ".join(field.name for field in fields if field.name in ("accession", "coding_id"))
    first_fold, placed = [], []
    for fold in range(1, manifest.recipe.folds + 1):
        for partition in (*manifest.partitions, "excluded"):
            if (file := partition_file(fold, partition, manifest.format)) in manifest.files:
                reason = [own_field("reason", manifest)] if partition in EXPLAINED else []
                rows = _read(file, [*fields, *reason])
                placed.append(f"SELECT {fold} AS fold, '{partition}' AS partition, {key} {rows}")
                if fold == 1:
                    first_fold.append(f"SELECT {'* EXCLUDE (reason)' if reason else '*'} {rows}")

    own = {field.name: _value(field, manifest) for field in fields if not field.carried}
    names = [column.name for column in manifest.columns]
    users = list(zip(names, (_value(f, manifest) for f in fields if f.carried), strict=True))
    reasons = _side_table("reasons", ["fold", *key.split(", "), "reason"], manifest)
    dropped = _side_table("dropped", ["accession", "line", "reason"], manifest)
    views = {
        "proteins": f"{select_proteins(manifest, own, users)}\nFROM {_all_of(first_fold)}",
        "assignments": f"SELECT fold, {key}, partition, reason\nFROM {_all_of(placed)}\n"
        f"LEFT JOIN ({reasons}) USING (fold, {key})",
        "dropped": f"SELECT line, coalesce(accession, '') AS accession, reason FROM ({dropped})",
    }
    return views_sql(views, manifest, coding=manifest.coding)


def _all_of(queries: list[str]) -> str:
    return "(\n    " + "\n    UNION ALL ".join(queries) + "\n)"


def _sql_type(field: Field) -> str:
    return _SQL_TYPES.get(field.type, "VARCHAR")


def _read(file: str, fields: list[Field]) -> str:
    """DuckDB is told all about the file, so that it never takes text for a number or a date."""
    if file.endswith(".parquet"):
        return f"FROM read_parquet('{file}') AS t({', '.join(field.name for field in fields)})"
    columns = ", ".join(f"'{field.name}': '{_sql_type(field)}'" for field in fields)
    dialect = """delim = '\\t', quote = '"', escape = '"', header = true, auto_detect = false"""
    return f"FROM read_csv('{file}', {dialect},\n        columns = {{{columns}}})"


def _side_table(name: str, columns: list[str], manifest: Manifest) -> str:
    fields = [own_field(column, manifest) for column in columns]
    if SIDE_FILES[name] in manifest.files:
        return _read(SIDE_FILES[name], fields)
    return f"SELECT {', '.join(f'NULL::{_sql_type(f)} AS {f.name}' for f in fields)} WHERE false"


def _value(field: Field, manifest: Manifest) -> str:
    """The SQL that reads a cell as `grimm.load` does."""
    if field.name == "target" and kind_of(manifest).type == LABELS:
        return "coalesce(string_split(nullif(target, ''), ';'), [])"
    if field.carried and field.type == pa.string() and manifest.format == "tsv":
        return f"regexp_replace(coalesce({field.name}, ''), {literal(ESCAPED_FORMULA)}, '\\1')"
    return field.name
