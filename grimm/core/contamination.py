"""Run contamination.sql, the one definition of contamination, on two versions in memory."""

from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Mask, numpy, positions
from grimm.core.members.wild_type import refuse_other_numbering, wild_letters
from grimm.core.sql_tables import SequenceIds, compared_tables
from grimm.core.version import Version

if TYPE_CHECKING:
    import duckdb


def contamination_macros() -> str:
    return files(__package__).joinpath("contamination.sql").read_text(encoding="utf-8")


def database_of(a: Version, b: Version) -> "duckdb.DuckDBPyConnection":
    """It has the versions under the names 'a' and 'b', and the macros."""
    import duckdb  # it takes a while, and most commands compare nothing

    before, now = (wild_letters(each.record.roles, each.table) for each in (a, b))
    refuse_other_numbering(b.name, now, a.name, before)
    ids = SequenceIds()
    first, second = compared_tables(a, "a", ids), compared_tables(b, "b", ids)
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    for name in first:
        database.register(name, pa.concat_tables([first[name], second[name]]))
    sequences = ids.written.texts
    database.register(
        "sequence", pa.table([np.arange(len(sequences)), sequences], ["id", "residues"])
    )
    return database.execute(contamination_macros())


def contaminated(trained: Version, version: Version) -> Mask:
    """For each fold of `version`, the rows that it holds out although `trained` has seen them."""
    with database_of(trained, version) as database:
        found = database.sql("FROM contaminated('a', 'b')").to_arrow_table()
    rows = positions(found["accession"], version.table["accession"])
    marks = np.zeros(version.partitions.shape, bool)
    marks[numpy(found["fold"]) - 1, rows] = True
    return marks
