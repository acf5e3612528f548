"""Run the diff's SQL on two versions in memory."""

from importlib.resources import files

import duckdb
import numpy as np
import pyarrow as pa

from grimm.analysis.diff_summary import Changes
from grimm.catalog.members import Members, reason_rows
from grimm.model.version import Version

_PAIR = "[{'earlier': 'a', 'later': 'b'}]"


def diff_macros() -> str:
    return files(__package__).joinpath("diff.sql").read_text()


def find_changes(a: Version, b: Version) -> Changes:
    members = Members()
    members.ids.add(a.proteins["sequence"], b.proteins["sequence"])
    sides = [_tables("a", a, members), _tables("b", b, members)]
    sequences = members.ids.sequences
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        for name in sides[0]:
            database.register(name, pa.concat_tables([side[name] for side in sides]))
        numbered = {"id": np.arange(len(sequences), dtype=np.int32), "residues": sequences}
        database.register("sequence", pa.table(numbered))
        database.execute(diff_macros())
        queries = [
            "FROM listed_changes('a', 'b')",
            f"SELECT * EXCLUDE (earlier, later) FROM label_changes({_PAIR}, NULL) ORDER BY label",
            f"SELECT old, current FROM renumberings({_PAIR}) ORDER BY old",
        ]
        return Changes(*(database.sql(query).to_arrow_table() for query in queries))


def _tables(name: str, version: Version, members: Members) -> dict[str, pa.Table]:
    """The catalog's tables that the macros read."""
    tables = {
        "member": members.of(version),
        "assignment_reason": reason_rows(version),
        "unlisted_train": members.unlisted_train(version),
        "former_accession": version.secondaries,
        "renumbering": version.transfers,
    }
    return {
        table: rows.append_column("split", pa.repeat(name, len(rows)))
        for table, rows in tables.items()
    }
