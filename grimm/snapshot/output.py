"""Whether a snapshot may be written to a folder."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from grimm.base.errors import GrimmError
from grimm.base.files import lock, sha256
from grimm.schemas.manifest import VersionRecord
from grimm.snapshot.layout import MANIFEST


class _Existing(BaseModel):
    """What a manifest of any format version says about its snapshot."""

    name: str
    digest: str
    files: dict[str, str]


def check_output(
    folder: Path,
    inputs: Iterable[Path] = (),
    *,
    record: VersionRecord | None = None,
    force: bool = False,
) -> None:
    """Refuse a folder whose contents would be lost if the version in `record` replaced them.

    A snapshot may be replaced by an equal one, by one that continues it, or with `force`. Other
    files and edited ones never are. Call it without `record` before the work starts, and with
    `record` while holding the folder's lock.
    """
    if not folder.exists():
        return
    if not folder.is_dir():
        raise GrimmError(f"{folder}: is a file; the output must be a folder")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise GrimmError(f"{folder}: holds the current folder; name a new folder for the output")
    if inside := [path for path in inputs if path.resolve().is_relative_to(folder.resolve())]:
        raise GrimmError(f"{folder}: holds the input {inside[0].name}; name another output folder")
    if record is None:
        with lock(folder):  # another writer may be replacing it
            _unedited_snapshot(folder)
        return
    existing = _unedited_snapshot(folder)
    if existing and not force and existing.digest not in (record.digest, *record.ancestors):
        raise GrimmError(
            f"{folder}: holds another snapshot, {existing.name} with digest "
            f"{existing.digest[:12]}, which the new one neither equals nor continues. Name "
            "another folder, or give --force to replace it"
        )


def _unedited_snapshot(folder: Path) -> _Existing | None:
    """The snapshot in `folder`, or None if the folder is empty."""
    try:
        existing = _Existing.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        existing = None
    for path in sorted(path for path in folder.rglob("*") if not path.is_dir()):
        name = path.relative_to(folder).as_posix()
        if not existing or (name != MANIFEST and sha256(path) != existing.files.get(name)):
            raise GrimmError(
                f"{folder}: holds other or edited files, such as {name}; name an empty folder"
            )
    return existing
