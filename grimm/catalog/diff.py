"""Run the diff's SQL on two versions in memory."""

from importlib.resources import files

import duckdb
import numpy as np
import pyarrow as pa

from grimm.analysis.diff_summary import Changes
from grimm.base.arrays import TEXT, positions
from grimm.model.version import Version

_PAIR = "[{'earlier': 'a', 'later': 'b'}]"


def diff_macros() -> str:
    return files(__package__).joinpath("diff.sql").read_text()


def find_changes(a: Version, b: Version) -> Changes:
    sequences = pa.chunked_array(
        [chunk for version in (a, b) for chunk in version.proteins["sequence"].cast(TEXT).chunks]
    )
    # The macros only compare digests, so the row of a sequence's first copy serves as one.
    digests = np.split(positions(sequences, sequences), [len(a.proteins)])
    sides = [_tables(*side) for side in zip("ab", (a, b), digests, strict=True)]
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        for name in sides[0]:
            database.register(name, pa.concat_tables([side[name] for side in sides]))
        numbered = {"digest": np.arange(len(sequences)), "residues": sequences}
        database.register("sequence", pa.table(numbered))
        database.execute(diff_macros())
        queries = [
            "FROM listed_changes('a', 'b')",
            f"SELECT * EXCLUDE (earlier, later) FROM label_changes({_PAIR}) ORDER BY label",
            f"SELECT old, current FROM renumberings({_PAIR}) ORDER BY old",
        ]
        return Changes(*(database.sql(query).to_arrow_table() for query in queries))


def _tables(name: str, version: Version, digests: np.ndarray) -> dict[str, pa.Table]:
    """The columns of the catalog's tables that the macros read."""
    proteins = version.proteins
    values = pa.nulls(len(proteins), pa.float64()) if version.values is None else version.values
    members = {
        "accession": proteins["accession"].cast(pa.string()),
        "labels": proteins["labels"].cast(pa.list_(pa.string())),
        "cluster": proteins["cluster"].cast(pa.string()),
        "value": values,
        "sequence_digest": digests,
    }
    assignments = version.assignments()
    texts = [(column, pa.string()) for column in ("accession", "partition", "reason")]
    tables = {
        "member": pa.table(members),
        "assignment": assignments.cast(pa.schema([("fold", pa.int32()), *texts])),
        "former_accession": version.secondaries,
        "renumbering": version.transfers,
    }
    return {
        table: rows.append_column("split", pa.repeat(name, len(rows)))
        for table, rows in tables.items()
    }
