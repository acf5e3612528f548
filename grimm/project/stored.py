"""A stage's outputs, each with a record of its files' checksums and of what it was built from.

DVC tracks whole stages, and one stage builds an output for each version. So a stage asks
`is_current` before it builds one, writes it with its record, and ends with `keep_only`. A file is
read only if it has its recorded checksum. A file that no record lists is the user's, and stays.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
from pydantic import BaseModel

from grimm.base.errors import GrimmError
from grimm.base.files import (
    is_draft,
    is_system_file,
    read_parquet,
    remove,
    sha256,
    whole_folder,
    write_bytes,
    write_json,
    write_parquet,
)
from grimm.base.progress import log
from grimm.core.records import parsed, read_content, stated_format
from grimm.project.layout import Project
from grimm.schemas.stored import StoredFiles, fingerprint
from grimm.snapshot.layout import MANIFEST

# Git keeps no empty folder, and DVC needs a dependency to exist.
PLACEHOLDER = ".gitkeep"
_FORCE = re.compile(r"--force|-[a-zA-Z]*f[a-zA-Z]*")


class NotBuilt(GrimmError):
    """A stage's output is missing."""


class Outdated(NotBuilt):
    """An output was built from something that has changed since."""


def damaged(path: Path) -> GrimmError:
    return GrimmError(
        f"{path}: missing or damaged; `dvc checkout --force` or `grimm repro` restores it"
    )


def write_checked_record(path: Path, record: BaseModel) -> None:
    """With a checksum of its own, so that damage to the record is found too."""
    content = record.model_dump(mode="json")
    write_json(path, content | {"checksum": fingerprint(content)})


def read_checked_content(path: Path) -> Any:
    content = read_content(path)
    if stated_format(content) is None:
        raise damaged(path)
    if stated_format(content) != 1 and content.pop("checksum", None) != fingerprint(content):
        raise damaged(path)
    return content


def recorded_files(record: Path) -> list[Path]:
    """The files that a build's record lists, and then the record. Empty for any other file."""
    try:
        files = read_checked_content(record).get("files")
    except (GrimmError, OSError):
        return []
    # The manifest of a snapshot in format 1 looks like a record.
    if not isinstance(files, dict) or record.name == MANIFEST:
        return []
    return [*(record.parent / Path(name).name for name in files), record]


def _written_at(record: Path) -> str | None:
    """Where a build put this record, under its stage's folder."""
    match read_checked_content(record):
        case {"origin": {"name": release}}:
            return f"{release}/{record.name}"
        case {"record": {"release": {"name": release}, "recipe_name": recipe}}:
            return f"{release}/{recipe}/{record.name}"
        case content:
            return content.get("place")


def refuse_other_files(folder: Path, draft: Path) -> None:
    """Call it before `draft` replaces `folder`, where a user may have put files of their own."""
    built = {file.name for record in folder.glob("*.json") for file in recorded_files(record)}
    built |= {file.name for file in draft.iterdir()}
    held = {path.name for path in folder.glob("[!.]*") if not is_system_file(path)}
    if others := sorted(held - built):
        raise GrimmError(
            f"{folder}: holds other files, such as {others[0]}; move them away, because the build "
            "replaces this folder"
        )


@contextmanager
def built_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft that replaces `folder`, unless a user has put files there."""
    with whole_folder(folder) as draft:
        yield draft
        refuse_other_files(folder, draft)


def write_tables(folder: Path, tables: Mapping[str, pa.Table | None]) -> dict[str, str]:
    """Write each table as Parquet, and return the files' checksums."""
    files = {}
    for name, table in tables.items():
        if table is not None:
            path = folder / f"{name}.parquet"
            write_parquet(path, table)
            files[path.name] = sha256(path)
    return files


def is_intact(folder: Path, files: Mapping[str, str]) -> bool:
    return all(_matches(folder / name, checksum) for name, checksum in files.items())


def _matches(path: Path, checksum: str | None) -> bool:
    return path.is_file() and sha256(path) == checksum


def stored_file(folder: Path, files: Mapping[str, str], name: str) -> Path:
    path = folder / name
    if not _matches(path, files.get(name)):
        raise damaged(path)
    return path


def stored_table(
    folder: Path, files: Mapping[str, str], name: str, columns: list[str] | None = None
) -> pa.Table:
    return read_parquet(stored_file(folder, files, f"{name}.parquet"), columns)


def write_files_record(record: Path, inputs: str, paths: Iterable[Path], **about: Any) -> None:
    files = {path.name: sha256(path) for path in paths}
    folder = record.parent.name.removeprefix(".").removesuffix(".draft")
    stored = StoredFiles(place=f"{folder}/{record.name}", inputs=inputs, about=about, files=files)
    write_checked_record(record, stored)


def files_record(record: Path) -> StoredFiles | None:
    if not record.is_file():
        return None
    return parsed(StoredFiles, read_checked_content(record), str(record))


def write_output(record: Path, inputs: str, files: Mapping[Path, bytes], **about: Any) -> None:
    """Write the files and then their record."""
    for path, content in files.items():
        # A build that was killed before it wrote the record has left the same bytes.
        if not record.exists() and path.exists() and path.read_bytes() != content:
            raise GrimmError(f"{path}: the build needs this name; move the file away")
    for path, content in files.items():
        write_bytes(path, content)
    write_files_record(record, inputs, files, **about)


def is_forced() -> bool:
    """Whether `dvc repro --force` runs this stage. Only its command line says so."""
    for parent in psutil.Process().parents() if "DVC_STAGE" in os.environ else []:
        with suppress(psutil.Error):  # another user's process may be closed to us
            if "repro" in (words := parent.cmdline()):
                return any(map(_FORCE.fullmatch, words[words.index("repro") :]))
    return False


def is_current(record: Path, inputs: str | None = None) -> bool:
    """Whether a stage may keep the output of `record` instead of building it."""
    return not is_forced() and is_whole(record, inputs)


def is_whole(record: Path, inputs: str | None = None) -> bool:
    """Whether the files of `record` are intact, and built from `inputs` if those are given."""
    try:
        stored = files_record(record)
    except GrimmError:
        return False
    if stored is None or inputs not in (None, stored.inputs):
        return False
    return is_intact(record.parent, stored.files)


def keep_only(folder: Path, wanted: Iterable[Path]) -> None:
    """Delete what was built in `folder`, except the `wanted` files and folders."""
    kept = {*wanted, folder / PLACEHOLDER}
    folder.mkdir(parents=True, exist_ok=True)
    others = sorted(_others(folder, kept, {parent for path in kept for parent in path.parents}))
    remove_built(folder, others, kept)
    for path in others:
        if path.exists() and not path.name.startswith(".") and not is_system_file(path):
            log.warning(
                "%s: no build put it there, so it stays. Move it away, because DVC takes "
                "all in that folder for the build's output.",
                path,
            )


def remove_built(folder: Path, paths: Iterable[Path], kept: Collection[Path] = ()) -> None:
    """Delete the drafts and records among and under `paths`, and the files that records list.

    `folder` is their stage's.
    """
    for path in paths:
        if is_draft(path):
            remove(path)
        elif path.is_dir() and not path.is_symlink():
            remove_built(folder, list(path.iterdir()), kept)
            if all(map(is_system_file, path.iterdir())):
                remove(path)
        elif path.suffix == ".json" and is_own_record(folder, path):
            for file in recorded_files(path):
                if file not in kept:
                    file.unlink(missing_ok=True)


def _others(folder: Path, kept: set[Path], above_kept: set[Path]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path in above_kept:
            yield from _others(path, kept, above_kept)
        elif path not in kept:
            yield path


def is_own_record(folder: Path, record: Path) -> bool:
    """Whether a build wrote the record at this path under `folder`, so that it is no copy."""
    place = record.relative_to(folder).as_posix()
    return bool(recorded_files(record)) and _written_at(record) == place


def restore(project: Project, folder: Path) -> bool:
    """Put back the folder that dvc.lock names, if DVC's cache or remote has it."""
    # DVC takes half a second to import, and few commands come here.
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException
    from dvc.fs import DataFileSystem
    from dvc_data.index.index import DataIndexDirError

    # DVCFileSystem itself would serve the working tree's files first.
    locked = DataFileSystem(index=DVCFileSystem(str(project.root)).repo.index.data["repo"]).fs
    try:
        with built_folder(folder) as draft:
            paths = locked.ls(f"/{project.relative(folder)}", detail=False)
            if not paths:
                raise FileNotFoundError(folder)
            for path in paths:
                locked.get_file(path, str(draft / Path(path).name))
    except (FileNotFoundError, DataIndexDirError, DvcException):
        return False
    return True
