"""A release's stored similarity index."""

from dataclasses import replace
from pathlib import Path

from grimm.base.files import whole_folder
from grimm.project.layout import Project
from grimm.project.stored import files_record, refuse_other_files, stored_table, write_files_record
from grimm.similarity import INDEX_METHOD, Index, Search, write_index_table

_RECORD = "index.json"


def index_record(project: Project, release: str) -> Path:
    return project.index_folder(release) / _RECORD


def write_index(project: Project, release: str, index: Index, inputs: str, sequences: str) -> None:
    """`inputs` and `sequences` are fingerprints, of what chose the sequences and of themselves."""
    with whole_folder(project.index_folder(release)) as draft:
        tables = index.tables()
        paths = [draft / f"{name}.parquet" for name in tables]
        for path, table in zip(paths, tables.values(), strict=True):
            write_index_table(path, table)
        write_files_record(draft / _RECORD, inputs, paths, sequences=sequences, method=INDEX_METHOD)
        refuse_other_files(project.index_folder(release), draft)


def load_index(project: Project, release: str) -> Index | None:
    stored = files_record(index_record(project, release))
    if stored is None or stored.about["method"] != INDEX_METHOD:
        return None
    folder, names = project.index_folder(release), [Path(file).stem for file in stored.files]
    return Index.from_tables({name: stored_table(folder, stored.files, name) for name in names})


def indexed(search: Search, project: Project, release: str) -> Search:
    return replace(search, index=load_index(project, release))
