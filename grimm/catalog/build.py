"""Build the DuckDB file."""

import shutil
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from sqlmodel import SQLModel

from grimm.base.files import read_parquet
from grimm.base.progress import progress
from grimm.catalog.rows import cluster_rows, ec_label_rows, fold_rows, split_row
from grimm.catalog.stamp import Contents
from grimm.catalog.views import version_views
from grimm.project.layout import Project
from grimm.project.load import release_table, stored_file, stored_table
from grimm.project.scores import read_evaluations, score_rows
from grimm.schemas import entities
from grimm.schemas.params import NO_RELEASE
from grimm.schemas.scores import Score
from grimm.schemas.tables import create_statement, validated

Connection = duckdb.DuckDBPyConnection


def build_catalog(project: Project, contents: Contents, path: Path) -> None:
    """Write the catalog beside `path`, then swap it in: a reader keeps the file it has open."""
    scratch = path.with_name(f".{path.name}.scratch")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        draft = scratch / path.name
        # The oldest storage format, so that every DuckDB from 1.0 on opens the file.
        with duckdb.connect(draft, config={"storage_compatibility_version": "v1.0.0"}) as catalog:
            catalog.execute("SET enable_progress_bar = false; BEGIN")
            _fill(catalog, project, contents)
            catalog.execute("CREATE TABLE stamp AS SELECT ? AS stamp", [contents.stamp])
            catalog.execute("COMMIT")
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
        draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _fill(catalog: Connection, project: Project, contents: Contents) -> None:
    for table in SQLModel.metadata.tables.values():
        catalog.execute(create_statement(table))
    catalog.execute(files(__package__).joinpath("views.sql").read_text())
    releases = list(dict.fromkeys(slot.release for slot in contents.versions))
    ec_numbers = [pa.array([], pa.string())]
    with progress("Building the catalog", len(releases) + len(contents.versions), "parts") as bar:
        for release in releases:
            _add_release(catalog, project, release)
            bar.update()
        for slot, stored in contents.versions.items():
            folder, record = project.version_folder(slot), stored.record
            members = stored_table(folder, stored.files, "member")
            dropped = stored_table(folder, stored.files, "dropped")
            _insert(catalog, "split", split_row(record))
            _insert(catalog, "fold", fold_rows(record))
            _insert(catalog, "cluster", cluster_rows(slot.name, members))
            _insert(catalog, "member", members)
            _insert(catalog, "dropped", validated(entities.Dropped, dropped, split=slot.name))
            for name in ("assignment", "coding_assignment"):
                if f"{name}.parquet" in stored.files:
                    _insert(catalog, name, stored_table(folder, stored.files, name))
            catalog.execute(stored_file(folder, stored.files, "views.sql").read_text())
            if record.label_kind == "ec":
                ec_numbers.append(pc.unique(pc.list_flatten(members["labels"])))
            bar.update()
    for name, paths in contents.extras.items():
        for path in paths:
            _insert(catalog, name, read_parquet(path))
    catalog.execute(files("grimm.evaluation").joinpath("leaderboard.sql").read_text())
    if scores := [row for e in read_evaluations(contents.evaluations) for row in score_rows(e)]:
        _insert(catalog, "score", validated(Score, pa.Table.from_pylist(scores)))
    enzymes = (release_table(project, release, "enzyme") for release in reversed(releases))
    labels = ec_label_rows(pa.chunked_array(ec_numbers), [e for e in enzymes if e is not None])
    _insert(catalog, "ec_label", labels)
    for slot in contents.newest:
        stored = contents.versions[slot]
        nucleotides = "coding_assignment.parquet" in stored.files
        catalog.execute(version_views(slot.recipe, stored.record, nucleotides))


def _add_release(catalog: Connection, project: Project, name: str) -> None:
    entry = project.params.releases[name]
    row = {
        "name": name,
        "position": list(project.params.releases).index(name) + 1,
        "previous": None if entry.previous == NO_RELEASE else entry.previous,
        "sample": entry.sample,
    }
    _insert(catalog, "release", validated(entities.Release, pa.Table.from_pylist([row])))
    _insert(catalog, "secondary_accession", release_table(project, name, "secondary_accession"))
    for entity, source in (("protein", "proteins"), ("coding_sequence", "coding")):
        rows = release_table(project, name, entity)
        sequences = release_table(project, name, source, ["sequence"])
        if rows is not None and sequences is not None:
            _insert(catalog, entity, rows)
            known = catalog.sql("SELECT digest FROM sequence").to_arrow_table()[0]
            digests = pc.unique(rows["sequence_digest"])
            new = digests.filter(pc.invert(pc.is_in(digests, known.combine_chunks())))
            residues = sequences[0].take(pc.index_in(new, rows["sequence_digest"].combine_chunks()))
            _insert(catalog, "sequence", pa.table({"digest": new, "residues": residues}))


def _insert(catalog: Connection, table: str, rows: pa.Table) -> None:
    catalog.register("incoming", rows)
    catalog.execute(f'INSERT INTO "{table}" BY NAME FROM incoming')
    catalog.unregister("incoming")
