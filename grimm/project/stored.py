"""Files that are read only if they still have the checksum that their record gives."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from grimm.base.errors import GrimmError
from grimm.base.files import is_system_file, read_parquet, sha256, write_json, write_parquet
from grimm.core.records import parsed, read_content, stated_format
from grimm.schemas.stored import StoredFiles, fingerprint
from grimm.snapshot.layout import MANIFEST


class NotBuilt(GrimmError):
    """A stage's output is missing."""


class Outdated(NotBuilt):
    """An output was built from something that has changed since."""


def damaged(path: Path) -> GrimmError:
    return GrimmError(
        f"{path}: missing or damaged; `dvc checkout --force` or `grimm repro` restores it"
    )


def write_checked_record(path: Path, record: BaseModel) -> None:
    """A record vouches for its files, so it carries a checksum of its own."""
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


def written_at(record: Path) -> str | None:
    """Where a build put this record, under its stage's folder. A copy of it lies elsewhere."""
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


def is_current(record: Path, inputs: str | None = None) -> bool:
    """Whether the files of `record` are intact, and built from `inputs` if those are given."""
    try:
        stored = files_record(record)
    except GrimmError:
        return False
    if stored is None or inputs not in (None, stored.inputs):
        return False
    return is_intact(record.parent, stored.files)
