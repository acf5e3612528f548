"""Finished searches, kept under the digests of their sequences."""

import contextlib
import hashlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from grimm.base.files import cache_folder, whole_file
from grimm.schemas.engine import Engine as EngineRecord
from grimm.similarity.pairs import Array

FORMAT = 2  # raise it when an entry's layout or meaning changes
RECENT = 24  # how many entries are considered as a new search's starting point

Entry = dict[str, Array]


def key(*parts: Array) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
    return digest.hexdigest()[:32]


def folder(engine: EngineRecord, kind: str) -> Path:
    return cache_folder() / f"similarity-{FORMAT}" / f"{engine.name}-{engine.version}" / kind


def write(path: Path, entry: Entry) -> None:
    with whole_file(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, seal=_seal(entry), **entry)


def read(path: Path) -> Entry | None:
    """The entry, unless it is absent or damaged."""
    damage = (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile)
    with contextlib.suppress(*damage), zipfile.ZipFile(path) as archive:
        if archive.testzip() is None:
            entry = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
            if entry.pop("seal") == _seal(entry):
                return entry
    return None


def _seal(entry: Entry) -> Array:
    # A zip file's checksums cover its members, but not the list of them.
    return np.array(" ".join(sorted(entry)))


def recent(path: Path) -> Iterator[Entry]:
    """The newest entries in a folder."""
    ages = {}
    for file in path.glob("*.npz"):
        with contextlib.suppress(FileNotFoundError):
            ages[file] = -file.stat().st_mtime
    return filter(None, map(read, sorted(ages, key=ages.__getitem__)[:RECENT]))
