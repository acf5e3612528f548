"""What searches found, kept in the cache under digests of their input, up to a limit on size.

Every file is a Parquet table with its checksum beside it, and a damaged one counts as absent.

    indexes/KEY.TABLE.parquet     an index, in the same tables as a project stores
    answers/KEY.parquet           the alignments that answer one question
    unfinished/KEY/TASK.parquet   the finished tasks of a search, until it ends
"""

import contextlib
import glob
import hashlib
import os
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from grimm.base.files import (
    cache_folder,
    read_parquet,
    sha256,
    whole_file,
    write_parquet,
    write_text,
)
from grimm.schemas.engine import Engine
from grimm.similarity.molecules import MoleculeKind
from grimm.similarity.pairs import Array, alignments_from
from grimm.similarity.settings import positive_setting

INDEX_METHOD = 11  # raise it when a search of the same sequences can give another result
DEFAULT_GB = 5
# GRIMM_CACHE may hold other files too. Earlier versions wrote npz, and share the limit on size.
_ENTRY = re.compile(r"/similarity-\d+/[^/]+/\w+/[0-9a-f]{32}([./][^/]+)?\.(parquet|npz)$")


def key(*parts: Array | str) -> str:
    digest = hashlib.sha256()
    for part in map(np.ascontiguousarray, parts):
        digest.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
    return digest.hexdigest()[:32]


def folder(engine: Engine, molecule: MoleculeKind) -> Path:
    name = f"{engine.name}-{engine.version}-{molecule.name}"
    return cache_folder() / f"similarity-{INDEX_METHOD}" / name


def write_index_table(path: Path, table: pa.Table) -> None:
    # Few values repeat, and row numbers compress best and fastest byte by byte.
    numbers = [field.name for field in table.schema if pa.types.is_integer(field.type)]
    write_parquet(path, table, use_dictionary=False, use_byte_stream_split=numbers)


def write(path: Path, table: pa.Table) -> None:
    with whole_file(path) as draft:
        write_index_table(draft, table)
        write_text(_checksum(path), sha256(draft))


def read(path: Path, columns: list[str] | None = None) -> pa.Table | None:
    with contextlib.suppress(OSError):
        if _checksum(path).read_bytes() == sha256(path).encode():
            return read_parquet(path, columns)
    return None


def keep(path: Path, array: Array) -> None:
    """Store an array of alignments, or of plain numbers."""
    names = array.dtype.names
    write(path, pa.table({name: array[name] for name in names} if names else {"value": array}))


def recall(path: Path) -> Array | None:
    if (table := read(path)) is None:
        return None
    mark_used(path)
    return np.array(table["value"]) if table.column_names == ["value"] else alignments_from(table)


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def latest_first(path: Path, pattern: str) -> list[tuple[Path, os.stat_result]]:
    found = []
    # Unlike pathlib's, this glob passes over a folder that another run has just deleted.
    for name in glob.glob(pattern, root_dir=path, recursive=True):  # noqa: PTH207
        file = path / name
        with contextlib.suppress(FileNotFoundError):  # another run has just deleted it
            found.append((file, file.stat()))
    return sorted(found, key=lambda each: -each[1].st_mtime)


def trim() -> None:
    """Keep the most recently used files that fit in GRIMM_CACHE_GB, and delete the others."""
    room = 1e9 * positive_setting(None, "GRIMM_CACHE_GB", DEFAULT_GB)
    for file, status in latest_first(cache_folder(), "similarity-*/**/*"):
        if not _ENTRY.search(file.as_posix()):
            continue
        if status.st_size <= room:
            room -= status.st_size
        else:
            with contextlib.suppress(OSError):
                file.unlink()
                _checksum(file).unlink()


def _checksum(path: Path) -> Path:
    return path.with_suffix(".sha256")
