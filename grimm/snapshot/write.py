"""Write a snapshot, whole or not at all."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version as installed_version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Mask, concatenated, lines, numpy
from grimm.base.files import sha256, whole_folder, write_json, write_parquet
from grimm.base.progress import progress
from grimm.model.version import PARTITIONS, SIDE_TABLES, Version, key_columns, row_keys
from grimm.schemas.manifest import FileFormat, Git, Manifest, VersionRecord
from grimm.snapshot.cards import croissant, data_card
from grimm.snapshot.layout import (
    ANNOTATIONS,
    CARD,
    CROISSANT,
    MANIFEST,
    column_title,
    partition_file,
)
from grimm.snapshot.output import check_output

_ROWS_PER_WRITE = 2000


def write_snapshot(
    version: Version, folder: Path, format: FileFormat = "tsv", git: Git | None = None
) -> Manifest:
    check_output(folder)
    with whole_folder(folder) as draft:
        files = _write_partitions(version, draft, format)
        for name, table in _side_tables(version, format):
            files[name] = _write(draft / name, _tsv(table, version.record))
        manifest = Manifest(
            **{name: getattr(version.record, name) for name in VersionRecord.model_fields},
            format_version=1,
            format=format,
            tools={name: installed_version(name) for name in ("grimm-bench", "pyarrow")},
            git=git,
            files=files,
        )
        metadata = json.dumps(croissant(manifest), indent=2, ensure_ascii=False) + "\n"
        for name, text in ((CARD, data_card(manifest)), (CROISSANT, metadata)):
            manifest.files[name] = _write(draft / name, [text.encode()])
        write_json(draft / MANIFEST, manifest.model_dump(mode="json"))
    return manifest


def _write_partitions(version: Version, draft: Path, format: FileFormat) -> dict[str, str]:
    record, proteins = version.record, version.proteins
    # Each row's text is made once, for all folds.
    if format == "fasta":
        text = lines(
            lines(">", row_keys(proteins), separator="", end=""),
            proteins["sequence"],
            separator="\n",
        )
    elif format == "tsv":
        text = _tsv_lines(proteins)

    def chunks(rows: Mask, header: Iterable[bytes]) -> Iterator[bytes | pa.Buffer]:
        yield from header
        chosen = np.flatnonzero(rows)
        for start in range(0, len(chosen), _ROWS_PER_WRITE):
            yield concatenated(text.take(chosen[start : start + _ROWS_PER_WRITE]))

    def write(fold: int, partition: str) -> tuple[str, str]:
        name = partition_file(fold, partition, format)
        rows = version.partitions[fold - 1] == PARTITIONS.index(partition)
        if format == "fasta":
            return name, _write(draft / name, chunks(rows, []))
        if format == "tsv" and partition != "excluded":
            return name, _write(draft / name, chunks(rows, [_tsv_header(proteins, record)]))
        table = proteins.filter(rows)
        if partition == "excluded":
            reasons = version.reasons.filter(pc.equal(version.reasons["fold"], fold))
            table = table.append_column(
                "reason", reasons["reason"].filter(rows[numpy(reasons["row"])])
            )
        if format == "tsv":
            return name, _write(draft / name, _tsv(table, record))
        titles = [column_title(column, record) for column in table.column_names]
        write_parquet(draft / name, pa.table([_joined(c) for c in table.columns], titles))
        return name, sha256(draft / name)

    jobs = [
        (fold, partition)
        for fold, sizes in enumerate(record.counts.folds, 1)
        for partition in (*record.recipe.partitions, "excluded")
        if partition != "excluded" or sizes.get(partition)
    ]
    files = {}
    with ThreadPoolExecutor(4) as pool, progress("Writing", len(jobs), "files") as bar:
        for name, checksum in pool.map(write, *zip(*jobs, strict=True)):
            files[name] = checksum
            bar.update()
    return files


def _side_tables(version: Version, format: FileFormat) -> Iterator[tuple[str, pa.Table]]:
    if format == "fasta":
        yield ANNOTATIONS, version.proteins.drop_columns("sequence")
    for name in SIDE_TABLES:
        table = getattr(version, name)
        if name == "reasons":
            keys = version.proteins.select(key_columns(version.proteins)).take(table["row"])
            columns = dict(zip(keys.column_names, keys.columns, strict=True))
            table = pa.table({"fold": table["fold"], **columns, "reason": table["reason"]})
        if len(table):
            yield f"{name}.tsv", table


def _write(path: Path, chunks: Iterable[bytes | pa.Buffer]) -> str:
    path.parent.mkdir(exist_ok=True)
    checksum = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            checksum.update(chunk)
            file.write(chunk)
    return checksum.hexdigest()


def _tsv(table: pa.Table, record: VersionRecord) -> list[bytes | pa.Buffer]:
    return [_tsv_header(table, record), concatenated(_tsv_lines(table))]


def _tsv_header(table: pa.Table, record: VersionRecord) -> bytes:
    return ("\t".join(column_title(name, record) for name in table.column_names) + "\n").encode()


def _tsv_lines(table: pa.Table) -> pa.Array:
    """Arrow's own writer quotes every text cell or none; `cut` and `awk` users want few."""
    named = zip(table.column_names, table.columns, strict=True)
    return lines(*(cells if name == "sequence" else _quoted(cells) for name, cells in named))


def _joined(column: Column) -> Column:
    return pc.binary_join(column, ";") if pa.types.is_list(column.type) else column


def _quoted(column: Column) -> Column:
    cells = _joined(column).cast(pa.string())
    needs_quotes = pc.match_substring(cells, '"')
    if not pc.any(needs_quotes).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)
