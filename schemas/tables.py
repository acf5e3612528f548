"""Arrow schemas, pandera schemas and DDL, derived from the entities."""

from typing import Any

import pandera.errors
import pandera.pyarrow as pandera_arrow
import pyarrow as pa
import sqlalchemy as sa
from sqlmodel import SQLModel

from grimm.base.errors import CheckFailed

# The first match wins: BigInteger is an Integer.
_TYPES: list[tuple[type[Any], pa.DataType, str]] = [
    (sa.BigInteger, pa.int64(), "BIGINT"),
    (sa.Integer, pa.int32(), "INTEGER"),
    (sa.Boolean, pa.bool_(), "BOOLEAN"),
    (sa.Float, pa.float64(), "DOUBLE"),
    (sa.ARRAY, pa.list_(pa.string()), "VARCHAR[]"),
    (object, pa.string(), "VARCHAR"),
]
_CHECKS = {
    "pattern": pandera_arrow.Check.str_matches,
    "ge": pandera_arrow.Check.ge,
    "le": pandera_arrow.Check.le,
}


def sql_table(entity: type[SQLModel]) -> sa.Table:
    return SQLModel.metadata.tables[str(entity.__tablename__)]


def _types(column: sa.Column[Any]) -> tuple[pa.DataType, str]:
    return next((arrow, sql) for kind, arrow, sql in _TYPES if isinstance(column.type, kind))


def create_statement(table: sa.Table) -> str:
    """DDL without keys: pandera has checked them, and their indexes treble the build time."""
    columns = (
        f'"{column.name}" {_types(column)[1]}{"" if column.nullable else " NOT NULL"}'
        for column in table.columns
    )
    return f'CREATE TABLE "{table.name}" ({", ".join(columns)})'


def pandera_schema(entity: type[SQLModel]) -> pandera_arrow.DataFrameSchema:
    table = sql_table(entity)
    columns = {}
    for column in table.columns:
        checks = [
            check(getattr(constraint, name))
            for constraint in entity.model_fields[column.name].metadata
            for name, check in _CHECKS.items()
            if getattr(constraint, name, None) is not None
        ]
        columns[column.name] = pandera_arrow.Column(
            _types(column)[0], checks, nullable=bool(column.nullable)
        )
    return pandera_arrow.DataFrameSchema(columns, unique=table.primary_key.columns.keys())


def validated(entity: type[SQLModel], rows: pa.Table, **constants: object) -> pa.Table:
    """The entity's columns of `rows`, with `constants` filled in, checked against its schema."""
    columns = {}
    for column in sql_table(entity).columns:
        kind = _types(column)[0]
        if column.name in rows.column_names and column.name not in constants:
            columns[column.name] = rows[column.name].cast(kind)
        else:
            columns[column.name] = pa.repeat(pa.scalar(constants.get(column.name), kind), len(rows))
    table = pa.table(columns)
    try:
        pandera_schema(entity).validate(table)
    except (pandera.errors.SchemaError, pandera.errors.SchemaErrors) as error:
        raise CheckFailed(f"invalid {entity.__name__} rows: {str(error)[:300]}") from None
    return table
