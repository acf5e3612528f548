"""A user's SQL condition on a table's columns. It sees those columns and nothing else."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, numpy
from grimm.base.cells import NUMBER, carried, is_blank
from grimm.base.errors import GrimmError
from grimm.core.table import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,  # sums and windows then take the rows in one order
}
# These depend on the clock, the machine or chance, though DuckDB's catalog may not say so.
_UNMARKED = {"age", "version", "reservoir_quantile", "current_setting"}
_UNMARKED |= {"current_localtime", "current_localtimestamp"}
_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_ROW = "grimm's row"


def meets(table: Table, condition: str, setting: str) -> pa.ChunkedArray:
    """True, false or null for each row. `setting` names the condition in errors."""
    import duckdb  # it takes a while, and most splits have no condition

    try:
        with duckdb.connect(config=_SEALED) as database:
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            database.execute("SET python_enable_replacements = false")
            database.execute("SET lock_configuration = true")
            parts = list(_parts(_expression(database, condition)))
            names = {name.lower() for part in parts for name in part.get("column_names", ())}
            used = [name for name in table.names if name.lower() in names]
            _refuse_unrepeatable(database, parts, names - {name.lower() for name in used})
            return _evaluated(database, table, used, condition)
    except (duckdb.Error, ValueError) as cause:
        reason = str(cause).splitlines()[0].rstrip(".!")
        if _ROW in reason:
            reason = "an aggregate needs a window, as in max(year) OVER ()"
        elif "not found" in reason:
            columns = ", ".join(f'"{name}"' for name in table.names[:30])
            reason += f". Text goes in 'single quotes', and the columns are {columns}"
        raise GrimmError(f"{table.place}: {setting} `{condition}`: {reason}") from None


def _expression(database: "DuckDBPyConnection", condition: str) -> dict[str, Any]:
    """Its syntax tree. Selecting it must differ from `SELECT 1` in nothing else."""
    asked = database.execute(
        "SELECT json_serialize_sql(?), json_serialize_sql('SELECT 1')", [f"SELECT {condition}"]
    )
    given, plain = map(json.loads, asked.fetchall()[0])
    if given["error"]:
        raise ValueError(f"it is not one SQL expression ({given['error_message']})")
    query, plain_query = given["statements"][0]["node"], plain["statements"][0]["node"]
    selected = query.get("select_list", [])
    if (
        len(given["statements"]) != 1
        or len(selected) != 1
        or _clauses(query) != _clauses(plain_query)
    ):
        raise ValueError("it is not one SQL expression")
    return dict(selected[0])


def _clauses(query: dict[str, Any]) -> dict[str, Any]:
    return query | {"select_list": None, "from_table": query["from_table"]["type"]}


def _parts(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from _parts(branch)


def _refuse_unrepeatable(
    database: "DuckDBPyConnection", parts: list[dict[str, Any]], other_names: set[str]
) -> None:
    """`other_names` are written like columns but are none, as `current_date` is."""
    if {part.get("class") for part in parts} & {"SUBQUERY", "STAR", "POSITIONAL_REFERENCE"}:
        raise ValueError("a condition names its columns, and has no subquery")
    called = {part["function_name"].lower() for part in parts if "function_name" in part}
    functions = database.execute(
        "SELECT function_name, stability, macro_definition FROM duckdb_functions()"
    ).fetchall()
    # A function with a consistent overload varies only with the time zone, which is fixed.
    steady = {name for name, stability, _ in functions if stability in (None, "CONSISTENT")}
    varying = {name for name, _, _ in functions if name not in steady} | _UNMARKED | _KEYWORDS
    macros = [(name, {*re.findall(r"\w+", text.lower())}) for name, _, text in functions if text]
    while more := {name for name, words in macros if words & {*varying, "select"}} - varying:
        varying |= more
    if found := (called & varying) | (other_names & _KEYWORDS):
        raise ValueError(f"{min(found)} can give another value on another run, so no split repeats")


def _evaluated(
    database: "DuckDBPyConnection", table: Table, used: list[str], condition: str
) -> pa.ChunkedArray:
    if len({name.lower() for name in used}) < len(used):
        raise ValueError("SQL cannot tell apart columns whose names differ only in case")
    rows = np.arange(len(table))
    database.register("rows", pa.table({_ROW: rows} | {name: _typed(table, name) for name in used}))
    query = f'SELECT "{_ROW}", (\n{condition}\n) FROM "rows" ORDER BY 1'
    row, answer = database.sql(query).to_arrow_table().columns
    if answer.type != pa.bool_() or not np.array_equal(numpy(row), rows):
        raise ValueError("it must be true or false, once for each row")
    return answer


def _typed(table: Table, name: str) -> Column:
    """Times as they are, numbers if all its cells are, or else text. An empty cell is null."""
    if name in (table.roles.id_column, table.roles.sequence):
        return table.text(name)
    if table.roles.kind == "number" and name in table.roles.target:
        return pa.array(table.numbers(name), from_pandas=True)
    cells = table.cells[name]
    if pa.types.is_timestamp(cells.type):
        return pc.local_timestamp(cells)
    if cells.type == pa.float32():  # widened directly, 0.6 would be above 0.6
        return pa.array(numpy(cells.cast(pa.string()).cast(pa.float64())), from_pandas=True)
    cells = carried(table.cells.select([name]))[0]
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    blank = is_blank(cells)
    if not blank.all() and (blank | numpy(pc.match_substring_regex(cells, NUMBER))).all():
        return pa.array(table.numbers(name), from_pandas=True)
    # Among dates, NA is none. Among words, it may be one.
    are_dates = (blank | numpy(pc.match_substring_regex(cells, r"^\d"))).all()
    return pc.if_else(blank if are_dates else pc.equal(cells, ""), None, cells)
