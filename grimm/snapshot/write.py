"""Write a snapshot, whole or not at all."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version as installed_version
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, concatenated, lines, numpy
from grimm.base.files import sha256, whole_folder, write_json, write_parquet
from grimm.base.progress import progress
from grimm.core.version import Version, key_columns
from grimm.core.views import VIEWS
from grimm.protocols.partitions import PARTITIONS
from grimm.schemas.manifest import (
    FORMAT_VERSION,
    CarriedColumn,
    FileFormat,
    Git,
    Manifest,
    VersionRecord,
)
from grimm.snapshot.cards import data_card
from grimm.snapshot.cells import as_text, fasta_headers, joined, tsv_header, tsv_lines
from grimm.snapshot.croissant import croissant
from grimm.snapshot.layout import (
    ANNOTATIONS,
    CARD,
    CROISSANT,
    MANIFEST,
    SIDE_FILES,
    annotation_fields,
    own_field,
    partition_file,
    row_fields,
)
from grimm.snapshot.output import check_output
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
    manifest = Manifest(
        **{name: getattr(version.record, name) for name in VersionRecord.model_fields},
        format_version=FORMAT_VERSION,
        format=format,
        coding=version.is_coding,
        columns=[CarriedColumn(name=f.name, type=str(f.type)) for f in version.columns.schema],
        tools={name: installed_version(name) for name in ("grimm-bench", "pyarrow")},
        git=git,
        files={},
    )
    rows = _file_rows(version, manifest)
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


def _file_rows(version: Version, manifest: Manifest) -> pa.Table:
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
        if format == "tsv" and partition != "excluded":
            return name, _write(draft / name, chunks(chosen, [tsv_header(titles)]))
        table, header = rows.filter(chosen), titles
        if partition == "excluded":
            reasons = version.reasons.filter(pc.equal(version.reasons["fold"], fold))
            why = reasons["reason"].filter(chosen[numpy(reasons["row"])])
            table, header = table.append_column("reason", why), [*titles, "Reason"]
        if format == "tsv":
            return name, _write_tsv(draft / name, table, header)
        write_parquet(draft / name, table.rename_columns(header))
        return name, sha256(draft / name)

    jobs = [
        (fold, partition)
        for fold, sizes in enumerate(manifest.counts.folds, 1)
        for partition in (*manifest.recipe.partitions, "excluded")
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
    return _write(path, [tsv_header(titles), concatenated(tsv_lines(table))])


def _write(path: Path, chunks: Iterable[bytes | pa.Buffer]) -> str:
    path.parent.mkdir(exist_ok=True)
    checksum = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            checksum.update(chunk)
            file.write(chunk)
    return checksum.hexdigest()
