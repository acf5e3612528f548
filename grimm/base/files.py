"""Files and folders that appear whole or not at all."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from grimm.base.errors import GrimmError


def cache_folder() -> Path:
    """Where results that can be computed again are kept, under digests of their inputs.

    If that folder cannot be written, a temporary one serves until the program ends.
    """
    import platformdirs

    folder = Path(os.environ.get("GRIMM_CACHE") or platformdirs.user_cache_dir("grimm"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return Path(_temporary_cache().name)
    return folder


@cache
def _temporary_cache() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="grimm-", ignore_cleanup_errors=True)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft's path; the draft replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        yield draft
        try:
            draft.replace(path)
        except PermissionError as error:  # as on Windows, while a spreadsheet shows the file
            cause = f"{error.strerror}; if another program has it open, close it there"
            raise PermissionError(error.errno, cause, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty draft folder; it replaces `path` if the block succeeds."""
    path = path.resolve()
    draft, replaced = (path.with_name(f".{path.name}.{end}") for end in ("draft", "replaced"))
    with lock(path):
        if replaced.exists() and not path.exists():  # killed between the two renames below
            replaced.rename(path)
        for leftover in (draft, replaced):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            if path.exists():
                path.rename(replaced)
            draft.rename(path)
            shutil.rmtree(replaced, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def is_draft(path: Path) -> bool:
    """Whether a killed `whole_file` or `whole_folder` has left it behind."""
    return path.name.startswith(".") and path.suffix in (".draft", ".replaced", ".lock")


def is_system_file(path: Path) -> bool:
    """Whether it is one of those that Finder, Explorer and Dolphin leave in folders."""
    names = (".ds_store", "thumbs.db", "desktop.ini", ".directory")
    return (path.name.lower() in names or path.name.startswith("._")) and not path.is_dir()


def refuse_current_folder(output: Path) -> None:
    if Path.cwd().is_relative_to(output.resolve()):
        raise GrimmError(f"{output}: holds the current folder; name a new folder for the output")


def check_output_file(path: Path, start: re.Pattern[bytes], kind: str) -> None:
    """Refuse to replace anything but an empty file, or one whose `start` shows it is that kind."""
    if path.is_dir():
        raise GrimmError(f"{path}: is a folder; name a file")
    if not path.exists():
        return
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            first = file.read(4096)
        if not first or start.match(first):
            return
    raise GrimmError(f"{path}: exists, and is not {kind}; name another file")


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Wait for every other writer of `path`. The lock file lies beside it while it is held."""
    from filelock import FileLock  # a command that only reads does without it

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.with_name(f".{path.name}.lock")
    with FileLock(file):
        try:
            yield
        finally:
            # A waiting FileLock sees that its file is gone, and opens a new one. Windows refuses
            # to delete an open file.
            with suppress(OSError):
                file.unlink()


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def write_parquet(path: Path, table: pa.Table, **options: Any) -> None:
    # The bytes depend on the chunking, and must be the same on every run.
    with whole_file(path) as draft, draft.open("wb") as file:
        pq.write_table(table.combine_chunks(), file, compression="zstd", **options)


def read_parquet(path: Path, columns: list[str] | None = None) -> pa.Table:
    with path.open("rb") as file:
        return pq.ParquetFile(file).read(columns)


_JOURNAL = Path(".change.draft", "journal.json")


class Change:
    """New contents wait in one folder. A journal lists them while they are swapped in."""

    def __init__(self, root: Path) -> None:
        self._root, self._work = root, root / _JOURNAL.parent
        self._journal = root / _JOURNAL
        self._names: dict[str, None] = {}

    def draft(self, path: Path) -> Path:
        """Where to write the file or folder that is to replace `path`."""
        self.remove(path)
        return self._work / "new" / path.relative_to(self._root)

    def remove(self, path: Path) -> None:
        self._names[path.relative_to(self._root).as_posix()] = None

    def apply(self) -> None:
        existed = {name: (self._root / name).exists() for name in self._names}
        write_json(self._journal, existed)
        for name in self._names:
            _move(self._root / name, self._work / "old" / name)
            _move(self._work / "new" / name, self._root / name)
        self._journal.unlink()

    def undo_unfinished(self) -> None:
        """Put back whatever an unfinished `apply` replaced, also one of a killed program."""
        existed = json.loads(self._journal.read_bytes()) if self._journal.exists() else {}
        for name, was_there in existed.items():
            old = self._work / "old" / name
            if old.exists() or not was_there:
                remove(self._root / name)
                _move(old, self._root / name)
        self._journal.unlink(missing_ok=True)
        remove(self._work)


def unfinished_change(folder: Path) -> Path | None:
    """The root, at or above `folder`, of a change whose program was killed."""
    start = folder.resolve()
    return next((root for root in (start, *start.parents) if (root / _JOURNAL).exists()), None)


@contextmanager
def whole_change(root: Path) -> Iterator[Change]:
    """Yield a change to paths under `root`; it is applied if the block succeeds."""
    change = Change(root)
    with lock(root / "change"):
        change.undo_unfinished()
        try:
            yield change
            change.apply()
        finally:
            change.undo_unfinished()


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
