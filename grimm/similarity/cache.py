"""What searches found, kept under digests of their sequences, up to a limit on size."""

import contextlib
import glob
import hashlib
import io
import os
import re
import zipfile
from pathlib import Path

import numpy as np

from grimm.base.files import cache_folder, whole_file
from grimm.schemas.engine import Engine
from grimm.similarity.molecules import Molecule
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences
from grimm.similarity.settings import positive_setting

METHOD = 7  # raise it when a search of the same sequences can give another result
DEFAULT_GB = 5
RECENT = 24  # how many entries are considered as a starting point
DAMAGE = (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile)
# An entry is named after a key, or lies in a folder that is. GRIMM_CACHE may hold other files too.
_ENTRY = re.compile(r"/similarity-\d+/[^/]+/\w+/[0-9a-f]{32}(/[^/]+)?\.npz$")


def key(*parts: Array | str) -> str:
    digest = hashlib.sha256()
    for part in map(np.ascontiguousarray, parts):
        digest.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
    return digest.hexdigest()[:32]


def folder(engine: Engine, molecule: Molecule) -> Path:
    return (
        cache_folder() / f"similarity-{METHOD}" / f"{engine.name}-{engine.version}-{molecule.name}"
    )


def write(path: Path, **arrays: Array) -> None:
    with whole_file(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read(path: Path, name: str) -> Array | None:
    """One array of an entry, unless it is absent or damaged."""
    with contextlib.suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
        # All of it is read before any is parsed, since its checksum is tested at its end.
        return np.lib.format.read_array(io.BytesIO(archive.read(f"{name}.npy")))
    return None


def entry(folder: Path, sequences: Sequences) -> Path:
    """The file for an array about the rows of these sequences. It holds their `digests` too."""
    return folder / f"{key(sequences.digests)}.npz"


def entries(folder: Path, sequences: Sequences) -> list[tuple[Path, Array]]:
    """The recent entries, each with the rows that its sequences have in these, or -1."""
    recent = [path for path, _ in latest_first(folder, "*.npz")[:RECENT]]
    digests = {path: read(path, "digests") for path in [entry(folder, sequences), *recent]}
    return [(path, sequences.find(each)) for path, each in digests.items() if each is not None]


def read_closest(folder: Path, sequences: Sequences, name: str) -> tuple[Array | None, Array]:
    """An array of the entry that shares the most residues with these, and that entry's rows."""
    if (array := read(own := entry(folder, sequences), name)) is not None:
        mark_used(own)
        return array, np.arange(len(sequences))
    found = [(path, rows) for path, rows in entries(folder, sequences) if (rows >= 0).any()]
    shared = {path: sequences.lengths[rows[rows >= 0]].sum() for path, rows in found}
    for path, rows in sorted(found, key=lambda each: -shared[each[0]]):
        if (array := read(path, name)) is not None:
            mark_used(path)
            return array, rows
    return None, np.empty(0, np.int64)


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
    """Keep the most recently used entries that fit in GRIMM_CACHE_GB, and delete the others."""
    room = 1e9 * positive_setting(None, "GRIMM_CACHE_GB", DEFAULT_GB)
    for file, status in latest_first(cache_folder(), "similarity-*/**/*.npz"):
        if not _ENTRY.search(file.as_posix()):
            continue
        if status.st_size <= room:
            room -= status.st_size
        else:
            with contextlib.suppress(OSError):
                file.unlink()
