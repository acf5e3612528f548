"""Whether a snapshot may be written to a folder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from grimm.base.errors import GrimmError
from grimm.base.files import is_system_file, lock
from grimm.core.version import Version
from grimm.snapshot.cells import tsv_cells
from grimm.snapshot.layout import MANIFEST, SIDE_FILES
from grimm.snapshot.read import is_unedited, read_snapshot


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
    if Path.cwd().is_relative_to(folder.resolve()):
        raise GrimmError(f"{folder}: holds the current folder; name a new folder for the output")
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
        if len(getattr(old, name)) > len(getattr(new, name)):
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
