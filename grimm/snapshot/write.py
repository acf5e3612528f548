"""Write a snapshot, whole or not at all, and only where nothing would be lost."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version as installed_version
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from grimm.base.arrays import Mask, concatenated, lines
from grimm.base.cells import type_name
from grimm.base.errors import GrimmError
from grimm.base.files import (
    is_system_file,
    lock,
    refuse_current_folder,
    sha256,
    whole_folder,
    write_json,
    write_parquet,
)
from grimm.base.progress import progress
from grimm.core.version import Version, key_columns
from grimm.core.views import VIEWS
from grimm.protocols.partitions import EXPLAINED, PARTITIONS
from grimm.schemas.manifest import (
    FORMAT_VERSION,
    CarriedColumn,
    FileFormat,
    Git,
    Manifest,
    VersionRecord,
)
from grimm.snapshot.cards import data_card
from grimm.snapshot.croissant import croissant
from grimm.snapshot.layout import (
    ANNOTATIONS,
    CARD,
    CROISSANT,
    MANIFEST,
    SIDE_FILES,
    annotation_fields,
    as_text,
    fasta_headers,
    joined,
    own_field,
    partition_file,
    row_fields,
    tsv_cells,
    tsv_header,
    tsv_lines,
)
from grimm.snapshot.read import is_unedited, read_snapshot
from grimm.snapshot.views import snapshot_views

_ROWS_PER_WRITE = 8000


def write_snapshot(
    version: Version,
    folder: Path,
    format: FileFormat = "tsv",
    git: Git | None = None,
    *,
    force: bool = False,
) -> Manifest:
    """`check_output` says which snapshots it replaces without `force`."""
    if format == "fasta" and version.record.several_members:
        raise GrimmError("FASTA holds one sequence to a record; give --format tsv or parquet")
    manifest = Manifest(
        **{name: getattr(version.record, name) for name in VersionRecord.model_fields},
        format_version=FORMAT_VERSION,
        format=format,
        coding=version.is_coding,
        columns=[
            CarriedColumn(name=f.name, type=type_name(f.type)) for f in version.columns.schema
        ],
        tools={name: installed_version(name) for name in ("grimm-bench", "pyarrow")},
        git=git,
        files={},
    )
    rows = file_rows(version, manifest)
    with whole_folder(folder) as draft:
        # Another writer may have filled the folder since the caller looked. Now it is locked.
        check_output(folder, version=version, force=force)
        manifest.files |= _write_partitions(version, rows, manifest, draft)
        for name, table, titles in _side_tables(version, rows, manifest):
            manifest.files[name] = _write_tsv(draft / name, table, titles)
        metadata = json.dumps(croissant(manifest), indent=2, ensure_ascii=False) + "\n"
        with_gaps = [name for name in rows.column_names if rows[name].null_count]
        for name, text in ((CARD, data_card(manifest, with_gaps)), (CROISSANT, metadata)):
            manifest.files[name] = _write(draft / name, [text.encode()])
        if format != "fasta":
            manifest.files[VIEWS] = _write(draft / VIEWS, [snapshot_views(manifest).encode()])
        write_json(draft / MANIFEST, manifest.model_dump(mode="json"))
    return manifest


def file_rows(version: Version, manifest: Manifest) -> pa.Table:
    """The version's rows with the cells that its files hold, under the names of `row_fields`."""
    columns = {}
    for field, column in zip(row_fields(manifest), version.rows.columns, strict=True):
        is_text = field.carried and field.type == pa.string() and manifest.format != "parquet"
        columns[field.name] = as_text(column) if is_text else joined(column)
    return pa.table(columns)


def _write_partitions(
    version: Version, rows: pa.Table, manifest: Manifest, draft: Path
) -> dict[str, str]:
    format, titles = manifest.format, [field.title for field in row_fields(manifest)]
    blocks = [slice(row, row + _ROWS_PER_WRITE) for row in range(0, len(rows), _ROWS_PER_WRITE)]

    def chunks(chosen: Mask, header: Iterable[bytes]) -> Iterator[bytes | pa.Buffer]:
        yield from header
        for block, text in zip(blocks, texts, strict=True):
            yield concatenated(text.filter(chosen[block]))

    def write(fold: int, partition: str) -> tuple[str, str]:
        name = partition_file(fold, partition, format)
        chosen = version.partitions[fold - 1] == PARTITIONS.index(partition)
        if format == "fasta":
            return name, _write(draft / name, chunks(chosen, []))
        if format == "tsv" and partition not in EXPLAINED:
            return name, _write(draft / name, chunks(chosen, [tsv_header(titles)]))
        table, header = rows.filter(chosen), titles
        if partition in EXPLAINED:
            why = version.reasons_in(fold, chosen)
            table, header = table.append_column("reason", why), [*titles, EXPLAINED[partition]]
        if format == "tsv":
            return name, _write_tsv(draft / name, table, header)
        write_parquet(draft / name, table.rename_columns(header))
        return name, sha256(draft / name)

    jobs = [
        (fold, partition)
        for fold, sizes in enumerate(manifest.counts.folds, 1)
        for partition in (*manifest.partitions, "excluded")
        if partition != "excluded" or sizes.get(partition)
    ]
    files = {}
    with ThreadPoolExecutor(4) as pool, progress("Writing", len(jobs), "files") as bar:
        if format != "parquet":  # each row's text is made once, for all folds
            as_lines = _fasta_records if format == "fasta" else tsv_lines
            texts = list(pool.map(as_lines, (rows[block] for block in blocks)))
        for name, checksum in pool.map(write, *zip(*jobs, strict=True)):
            files[name] = checksum
            bar.update()
    return files


def _fasta_records(rows: pa.Table) -> pa.Array:
    headers = lines(">", fasta_headers(rows), separator="", end="")
    return lines(headers, rows["sequence"], separator="\n")


def _side_tables(
    version: Version, rows: pa.Table, manifest: Manifest
) -> Iterator[tuple[str, pa.Table, list[str]]]:
    """The name, table and header of each file beside the folds."""
    if manifest.format == "fasta":
        titles = [field.title for field in annotation_fields(manifest)]
        yield ANNOTATIONS, rows.drop_columns("sequence"), titles
    for name, file in SIDE_FILES.items():
        table = getattr(version, name)
        if name == "reasons":
            keys = rows.select(key_columns(rows)).take(table["row"])
            table = keys.add_column(0, "fold", table["fold"]).append_column(
                "reason", table["reason"]
            )
        if name == "terms":
            table = pa.table([as_text(column) for column in table.columns], table.column_names)
        if len(table):
            yield file, table, [own_field(column, manifest).title for column in table.column_names]


def _write_tsv(path: Path, table: pa.Table, titles: list[str]) -> str:
    starts = range(0, len(table), _ROWS_PER_WRITE)
    blocks = (concatenated(tsv_lines(table.slice(start, _ROWS_PER_WRITE))) for start in starts)
    return _write(path, chain([tsv_header(titles)], blocks))


def _write(path: Path, chunks: Iterable[bytes | pa.Buffer]) -> str:
    path.parent.mkdir(exist_ok=True)
    checksum = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            checksum.update(chunk)
            file.write(chunk)
    return checksum.hexdigest()


class _Existing(BaseModel):
    """What a manifest of any format version says about its snapshot."""

    name: str
    digest: str
    files: dict[str, str]


def check_output(
    folder: Path,
    inputs: Iterable[Path] = (),
    *,
    version: Version | None = None,
    force: bool = False,
) -> None:
    """Refuse a folder whose contents would be lost if `version` replaced them.

    A snapshot may be replaced by one that holds all that it does, by one that continues it, or
    with `force`. Other files and edited ones never are. Call it without `version` before the work
    starts, and with `version` while holding the folder's lock.
    """
    if not folder.exists():
        return
    if not folder.is_dir():
        raise GrimmError(f"{folder}: is a file; the output must be a folder")
    refuse_current_folder(folder)
    if inside := [path for path in inputs if path.resolve().is_relative_to(folder.resolve())]:
        raise GrimmError(f"{folder}: holds the input {inside[0].name}; name another output folder")
    if version is None:
        with lock(folder):  # another writer may be replacing it
            _unedited_snapshot(folder)
        return
    existing = _unedited_snapshot(folder)
    if existing is None or force:
        return
    if existing.digest == version.digest:
        if lost := list(_lost(read_snapshot(folder), version)):
            raise GrimmError(
                f"{folder}: holds the same split, but the new snapshot would lose or change its "
                f"{', '.join(lost)}. Name another folder, or give --force to replace it"
            )
    elif existing.digest not in version.record.ancestors:
        raise GrimmError(
            f"{folder}: holds another snapshot, {existing.name} with digest "
            f"{existing.digest[:12]}, which the new one neither equals nor continues. Name "
            "another folder, or give --force to replace it"
        )


def _lost(old: Version, new: Version) -> Iterator[str]:
    """What `old` holds outside its digest, and `new` does not."""
    for name in old.columns.column_names:
        carried = name in new.columns.column_names
        if not carried or not tsv_cells(old.columns[name]).equals(tsv_cells(new.columns[name])):
            yield f"column '{name}'"
    for name, file in SIDE_FILES.items():
        was, now = getattr(old, name), getattr(new, name)
        decides_scores = name in ("parents", "transfers") and len(was)
        if len(was) > len(now) or (decides_scores and was.to_pylist() != now.to_pylist()):
            yield file
    before, after = old.record, new.record
    if before.release.license not in ("unknown", after.release.license):
        yield "licence"
    if not set(before.release.credits) <= set(after.release.credits):
        yield "credit"
    if not set(before.ancestors) <= {*after.ancestors, after.digest}:
        yield "list of earlier versions"
    if (before.recipe.identity_limit or 1) < (after.recipe.identity_limit or 1):
        yield "bound on identity"


def _unedited_snapshot(folder: Path) -> _Existing | None:
    """The snapshot in `folder`, or None if the folder is empty."""
    try:
        existing = _Existing.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        existing = None
    for path in sorted(path for path in folder.rglob("*") if not path.is_dir()):
        if is_system_file(path):
            continue
        name = path.relative_to(folder).as_posix()
        if not existing or (name != MANIFEST and not is_unedited(path, existing.files.get(name))):
            raise GrimmError(
                f"{folder}: holds other or edited files, such as {name}; name an empty folder"
            )
    return existing
