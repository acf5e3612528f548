"""Run the diff's SQL on two versions in memory."""

from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import duckdb
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from grimm.base.arrays import Ints, numpy
from grimm.base.errors import GrimmError
from grimm.core.imported import contaminated
from grimm.core.version import Version
from grimm.evaluation.diff_summary import Changes, Diff, Summary
from grimm.project.catalog.members import Members, reason_rows
from grimm.protocols.partitions import PARTITIONS, held_out
from grimm.splitting.chain import with_folds

_PAIR = "[{'earlier': 'a', 'later': 'b'}]"
_QUERIES = (
    "FROM listed_changes('a', 'b')",
    f"SELECT * EXCLUDE (earlier, later) FROM label_changes({_PAIR}, NULL) ORDER BY label",
    f"SELECT old, current FROM renumberings({_PAIR}) ORDER BY old",
)
# The catalog's macro gives the same rows as `_leaks`, but takes much longer.
_QUICK_CONTAMINATED = "CREATE OR REPLACE MACRO contaminated(a, b) AS TABLE FROM leaks"


def diff_macros() -> str:
    return files(__package__).joinpath("diff.sql").read_text()


def find_changes(a: Version, b: Version, members: Members | None = None) -> Changes:
    """Diffs of the same sequences number them only once if they are given the same `members`."""
    members = members or Members()
    with members.lock:
        members.ids.add(a.proteins["sequence"], b.proteins["sequence"])
        sides = [_tables("a", a, members), _tables("b", b, members)]
        sequences = members.ids.sequences
    tables = {name: pa.concat_tables([side[name] for side in sides]) for name in sides[0]}
    numbered = {"id": np.arange(len(sequences), dtype=np.int32), "residues": sequences}
    tables["sequence"] = pa.table(numbered)
    tables["leaks"] = _leaks(a, b, np.abs(numpy(tables["member"]["canonical_id"])))
    # Threads add half to a query's work and share little of it, so the queries run side by side.
    with duckdb.connect(config={"threads": 1}) as database, ThreadPoolExecutor(2) as pool:
        connections = [_with_tables(database.cursor(), tables) for _ in _QUERIES]
        connections[0].execute(diff_macros() + _QUICK_CONTAMINATED)
        return Changes(*pool.map(_answer, connections, _QUERIES))


def _with_tables(connection: Connection, tables: dict[str, pa.Table]) -> Connection:
    connection.execute("SET enable_progress_bar = false")
    for name, rows in tables.items():
        connection.register(name, rows)
    return connection


def _answer(connection: Connection, query: str) -> pa.Table:
    return connection.sql(query).to_arrow_table()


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


def _leaks(a: Version, b: Version, sequences: Ints) -> pa.Table:
    """What `b` holds out although `a` trained on it. `sequences` numbers those of both."""
    folds = min(a.folds, b.folds)
    numbers = sequences[: len(a.proteins)], sequences[len(a.proteins) :]
    fold, row = np.nonzero(contaminated(a, b, numbers)[:folds] & held_out(b.partitions[:folds]))
    columns = {
        "fold": (fold + 1).astype(np.int32),
        "accession": b.proteins["accession"].take(row),
        "partition": pa.array(PARTITIONS).take(b.partitions[fold, row]),
    }
    return pa.table(columns)


def changes_since(previous: Version, version: Version, members: Members | None = None) -> Summary:
    """The summary that a report shows, which needs neither ENZYME's names nor a baseline."""
    old, new = comparable(previous, version)
    names = label_names([], [old.terms, new.terms])
    return Diff(old, new, find_changes(old, new, members), names, lambda: None).summary()


def comparable(old: Version, new: Version) -> tuple[Version, Version]:
    old.refuse_if_coding()
    new.refuse_if_coding()
    if old.record.molecule != new.record.molecule:
        raise GrimmError(
            f"{old.name} holds {old.record.molecule}s and {new.name} {new.record.molecule}s"
        )
    return with_folds(old, new.folds), new


def label_names(enzymes: list[pa.Table], terms: list[pa.Table]) -> dict[str, str]:
    """Each label's newest name. An obsolete EC number has one only in an older file."""
    tables = [table.select(["ec", "name"]) for table in enzymes]
    tables += [table.select(["term", "name"]) for table in terms]
    return {
        label: name
        for table in tables
        for label, name in zip(table[0].to_pylist(), table[1].to_pylist(), strict=True)
        if name
    }
