"""Write the DuckDB file."""

import shutil
from pathlib import Path

import duckdb

from grimm.catalog.contents import Contents
from grimm.catalog.fill import fill
from grimm.schemas import entities
from grimm.schemas.tables import sql_table, validate


def build_catalog(contents: Contents, path: Path) -> None:
    """Write the catalog beside `path`, then swap it in: a reader keeps the file it has open."""
    scratch = path.with_name(f".{path.name}.scratch")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        draft = scratch / path.name
        # The oldest storage format, so that every DuckDB from 1.0 on opens the file.
        with duckdb.connect(draft, config={"storage_compatibility_version": "v1.0.0"}) as catalog:
            # Choosing and applying compression would take most of the build's time.
            catalog.execute("SET force_compression = 'uncompressed'")
            catalog.execute("SET enable_progress_bar = false; BEGIN")
            fill(catalog, contents)
            across_versions = (entities.Release, entities.Split, entities.ECLabel)
            validate(
                {e: catalog.table(sql_table(e).name).to_arrow_table() for e in across_versions}
            )
            catalog.execute("CREATE TABLE stamp AS SELECT ? AS stamp", [contents.stamp])
            catalog.execute("COMMIT")
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
        draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
