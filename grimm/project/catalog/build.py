"""Write the DuckDB file."""

import shutil
from contextlib import suppress
from pathlib import Path

import duckdb

from grimm.base.files import remove
from grimm.project.catalog.contents import Contents
from grimm.project.catalog.fill import can_update, create_tables, fill
from grimm.project.catalog.views import literal
from grimm.schemas import entities
from grimm.schemas.tables import sql_table, validate


def build_catalog(contents: Contents, path: Path, *, afresh: bool) -> None:
    """Write the catalog beside `path`, then swap it in: a reader keeps the file it has open."""
    scratch = path.with_name(f".{path.name}.scratch")
    try:
        if afresh or not _updated(contents, path, _empty(scratch) / path.name):
            _write(contents, _empty(scratch) / path.name)
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _empty(folder: Path) -> Path:
    remove(folder)
    folder.mkdir()
    return folder


def _updated(contents: Contents, path: Path, draft: Path) -> bool:
    """Whether a copy of the old file could be brought up to date, which is much quicker."""
    with suppress(duckdb.Error):  # missing, damaged, of another layout, or held for writing
        with duckdb.connect() as old:
            old.execute(f"ATTACH {literal(str(path))} AS old (READ_ONLY); USE old")
            if not can_update(old, contents):
                return False
            shutil.copyfile(path, draft)
        _write(contents, draft)
        return True
    return False


def _write(contents: Contents, draft: Path) -> None:
    is_new = not draft.exists()
    # The oldest storage format, so that every DuckDB from 1.0 on opens the file.
    with duckdb.connect(draft, config={"storage_compatibility_version": "v1.0.0"}) as catalog:
        # Choosing and applying compression would take most of the build's time.
        catalog.execute("SET force_compression = 'uncompressed'")
        catalog.execute("SET enable_progress_bar = false; BEGIN")
        if is_new:
            create_tables(catalog)
        fill(catalog, contents)
        across_versions = (entities.Release, entities.Split, entities.ECLabel)
        validate({e: catalog.table(sql_table(e).name).to_arrow_table() for e in across_versions})
        # Closing would write the file too, but would not report a failure such as a full disk.
        catalog.execute("COMMIT; CHECKPOINT")
