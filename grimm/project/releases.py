"""A project's releases: from an entry in params.yaml to its files, and its stored tables."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from grimm.base.arrays import numpy
from grimm.base.errors import GrimmError
from grimm.base.files import sha256
from grimm.core import old_formats
from grimm.core.records import parsed
from grimm.core.table import Table
from grimm.core.version import Version
from grimm.project.layout import Project
from grimm.project.stored import (
    NotBuilt,
    built_folder,
    files_record,
    read_checked_content,
    stored_table,
    write_checked_record,
    write_tables,
)
from grimm.schemas.manifest import Source
from grimm.schemas.params import READING, ROLES, ReleaseFiles
from grimm.schemas.stored import StoredRelease, split_sources
from grimm.snapshot.read import read_snapshot
from grimm.sources.release import CREDITS, Release, lookup_roles

RELEASE_RECORD = "release.json"
SAMPLE_NOTE = (
    "This is a sample for trying GRIMM, not a UniProt release: its sequences are from Swiss-Prot "
    "2014_01, its EC numbers are derived from GO terms, and its clusters stand in for UniRef50."
)
_TABLES = ("dropped", "enzyme", "coding", "links", "ontology", "differences")


def release_files(project: Project, name: str) -> tuple[dict[str, Path], list[str]]:
    """The files by role, and what a reader of the release should know about them."""
    entry = project.params.releases[name]
    source = project.root / entry.source
    named = {role: file for role in ROLES if (file := getattr(entry, role))}
    named = {role: file for role, file in named.items() if role not in entry.without}
    named |= lookup_roles(entry.lookup)
    notes = [SAMPLE_NOTE] if entry.sample else []
    if source.is_dir():
        files = {}
        if (source / "download.json").exists():
            record = json.loads((source / "download.json").read_bytes())
            files = {role: source / file for role, file in record["files"].items()}
            notes.append(record["clusters"])
        files |= {role: source / file for role, file in named.items()}
        if "proteins" not in files:
            raise GrimmError(
                f"releases.{name}: {entry.source} is a folder, so `proteins` must name a file in it"
            )
    else:
        files = {"proteins": source}
    # DVC watches `source` alone, and would miss a change to a file elsewhere.
    for role, file in (named | entry.model_dump(include={"continues"}, exclude_none=True)).items():
        if not source.is_dir() or Path(file).is_absolute() or ".." in Path(file).parts:
            raise GrimmError(f"releases.{name}.{role}: {file} must be inside a `source` folder")
    return files, notes


def continued_snapshot(project: Project, name: str) -> Version | None:
    """The split from elsewhere that the release's versions continue, if its entry names one."""
    entry = project.params.releases[name]
    return read_snapshot(project.root / entry.source / entry.continues) if entry.continues else None


def write_release(project: Project, release: Release) -> None:
    name = release.origin.name
    continued = continued_snapshot(project, name)
    places = {"line": release.table.lines, "position": release.table.positions}
    tables = {"table": release.table.cells, "lines": pa.table(places)}
    tables |= {table: getattr(release, table) for table in _TABLES}
    with built_folder(project.release_folder(name)) as draft:
        stored = StoredRelease(
            origin=release.origin,
            roles=release.table.roles,
            continues=continued.digest if continued else None,
            entry=_what_is_read(project.params.releases[name]),
            files=write_tables(draft, tables),
        )
        write_checked_record(draft / RELEASE_RECORD, stored)


def _what_is_read(entry: ReleaseFiles) -> dict[str, Any]:
    return entry.model_dump(exclude={"previous", "license", "credit", "sample"}, exclude_none=True)


def release_record(project: Project, name: str) -> StoredRelease:
    path = project.release_folder(name) / RELEASE_RECORD
    if not path.is_file():
        raise NotBuilt(f"the release {name} is not built; run `grimm repro` or `dvc pull`")
    return parsed(StoredRelease, read_checked_content(path), str(path))


def load_release(project: Project, name: str) -> Release:
    stored, folder = release_record(project, name), project.release_folder(name)
    tables = {
        table: stored_table(folder, stored.files, table)
        for table in _TABLES
        if f"{table}.parquet" in stored.files
    }
    positions = None
    if stored.roles:
        roles, cells = stored.roles, stored_table(folder, stored.files, "table")
        places = stored_table(folder, stored.files, "lines")
        lines = places["line"]
        positions = numpy(places["position"]) if "position" in places.column_names else None
    else:
        roles, cells, lines = old_formats.release_rows(
            stored_table(folder, stored.files, "proteins")
        )
    table = Table(stored.origin.sources[0].name, cells, numpy(lines), roles, positions)
    entry = project.params.releases.get(name)
    return Release(stored.origin, table, without=entry.without if entry else (), **tables)


def release_table(project: Project, name: str, table: str) -> pa.Table | None:
    """One table, such as `enzyme`; None if the release has no such table or is not built."""
    files, folder = stored_checksums(project, name), project.release_folder(name)
    if f"{table}.parquet" not in files:
        return None
    downloaded = files_record(coding_record_file(project, name))
    if downloaded and f"{table}.parquet" in downloaded.files:
        folder = project.release_coding_folder(name)
    return stored_table(folder, files, table)


def coding_record_file(project: Project, name: str) -> Path:
    return project.release_coding_folder(name) / "coding.json"


def load_with_coding(project: Project, name: str) -> Release:
    """The release with its coding sequences, also those that were downloaded after it was built."""
    release, record = load_release(project, name), coding_record_file(project, name)
    stored = files_record(record)
    if stored is None or not stored.files:
        return release
    sources = [*release.origin.sources, Source(**stored.about["source"])]
    credits = [*release.origin.credits, CREDITS["coding"]]
    origin = release.origin.model_copy(update={"sources": sources, "credits": credits})
    return replace(
        release, origin=origin, coding=stored_table(record.parent, stored.files, "coding")
    )


def stored_checksums(project: Project, name: str) -> dict[str, str]:
    """The checksums of the release's tables and coding sequences; none if it is not built."""
    if not (project.release_folder(name) / RELEASE_RECORD).is_file():
        return {}
    coding = files_record(coding_record_file(project, name))
    return release_record(project, name).files | (coding.files if coding else {})


def source_checksums(project: Project, name: str, *, read_files: bool) -> dict[str, str] | None:
    """The checksums of the source files and how they are read, or None if neither they nor the
    built release are here.

    Without `read_files`, they come from the built release, unless its entry has changed.
    """
    entry = project.params.releases[name]
    built = None
    if (project.release_folder(name) / RELEASE_RECORD).is_file():
        built = release_record(project, name)
    trusted = built is not None and built.entry == _what_is_read(entry) and not read_files
    if not trusted and (project.root / entry.source).exists():
        files, _ = release_files(project, name)
        checksums = {role: sha256(path) for role, path in files.items() if path.is_file()}
    elif built:
        checksums = {source.role: source.sha256 for source in built.origin.sources}
    else:
        return None
    if built and built.continues:
        checksums["continues"] = built.continues
    reading = entry.model_dump(include=set(READING), exclude_none=True)
    return split_sources(checksums) | {key: str(value) for key, value in reading.items()}
