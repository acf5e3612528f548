"""Arrow schemas, pandera schemas and DDL, derived from the entities."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlmodel import SQLModel

from grimm.base.errors import CheckFailed

if TYPE_CHECKING:
    import pandera.pyarrow

Entity = type[SQLModel]
Tables = Mapping[Entity, pa.Table]

# The first match wins: BigInteger is an Integer.
_TYPES: list[tuple[type[Any], pa.DataType, str]] = [
    (sa.BigInteger, pa.int64(), "BIGINT"),
    (sa.Integer, pa.int32(), "INTEGER"),
    (sa.Boolean, pa.bool_(), "BOOLEAN"),
    (sa.Float, pa.float64(), "DOUBLE"),
    (sa.ARRAY, pa.list_(pa.string()), "VARCHAR[]"),
    (object, pa.string(), "VARCHAR"),
]


def sql_table(entity: Entity) -> sa.Table:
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


def shaped(entity: Entity, rows: pa.Table, **constants: object) -> pa.Table:
    """The entity's columns of `rows`, with `constants` filled in and nulls for the rest."""
    columns = {}
    for column in sql_table(entity).columns:
        kind = _types(column)[0]
        if column.name in rows.column_names and column.name not in constants:
            columns[column.name] = rows[column.name].cast(kind)
        else:
            columns[column.name] = pa.repeat(pa.scalar(constants.get(column.name), kind), len(rows))
    return pa.table(columns)


def validated(entity: Entity, rows: pa.Table, **constants: object) -> pa.Table:
    """The shaped rows, checked against the entity's schema."""
    table = shaped(entity, rows, **constants)
    validate({entity: table})
    return table


def validate(tables: Tables, referred: Tables | None = None) -> None:
    """Check shaped tables, and each foreign key that leads to one of them or of `referred`."""
    from pandera.errors import SchemaError, SchemaErrors

    for entity, table in tables.items():
        if not len(table):  # shaped, so it has the right columns, and pandera is slow to start
            continue
        try:
            pandera_schema(entity, {**(referred or {}), **tables}).validate(table)
        except (SchemaError, SchemaErrors) as error:
            raise CheckFailed(f"invalid {entity.__name__} rows: {str(error)[:300]}") from None


def pandera_schema(entity: Entity, referred: Tables) -> "pandera.pyarrow.DataFrameSchema":
    # Importing pandera takes longer than a query, so only what validates pays for it.
    from pandera.pyarrow import Check, Column, DataFrameSchema

    makers = {"pattern": _matches, "ge": Check.ge, "le": Check.le}
    table = sql_table(entity)
    columns = {}
    for column in table.columns:
        checks = [
            make(getattr(constraint, name))
            for constraint in entity.model_fields[column.name].metadata
            for name, make in makers.items()
            if getattr(constraint, name, None) is not None
        ]
        # `shaped` has cast each column to its type, and pandera is slow to check one.
        if checks or not column.nullable:
            columns[column.name] = Column(checks=checks, nullable=bool(column.nullable))
    keys = [_unique(table.primary_key.columns.keys())] if table.primary_key else []
    by_name = {sql_table(other).name: rows for other, rows in referred.items()}
    for key in sorted(table.foreign_key_constraints, key=lambda key: key.column_keys):
        if key.referred_table.name in by_name:
            keys.append(_refers(key, by_name[key.referred_table.name]))
    return DataFrameSchema(columns, checks=keys)


def _check(holds: Callable[[Any], bool], claim: str) -> "pandera.pyarrow.Check":
    from pandera.pyarrow import Check

    return Check(holds, name=claim)


def _matches(pattern: str) -> "pandera.pyarrow.Check":
    """Each distinct value is matched once: a million assignments name only six partitions."""

    def holds(data: Any) -> bool:
        matches = pc.match_substring_regex(pc.unique(data.table[data.key]), pattern)
        return bool(pc.all(matches, min_count=0).as_py())

    return _check(holds, f"matches {pattern}")


def _unique(columns: list[str]) -> "pandera.pyarrow.Check":
    def holds(data: Any) -> bool:
        keys = data.table.select(columns)
        return len(keys.group_by(columns, use_threads=False).aggregate([])) == len(keys)

    return _check(holds, f"({', '.join(columns)}) is unique")


def _refers(key: sa.ForeignKeyConstraint, referred: pa.Table) -> "pandera.pyarrow.Check":
    ours, theirs = key.column_keys, [element.column.name for element in key.elements]

    def holds(data: Any) -> bool:
        used = data.table.select(ours).drop_null()
        unknown = used.join(referred.select(theirs), ours, theirs, "left anti", use_threads=False)
        return not len(unknown)

    return _check(holds, f"({', '.join(ours)}) is in {key.referred_table.name}")
