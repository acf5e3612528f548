"""Whether a snapshot may be written to a folder."""

from collections.abc import Iterable
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.base.files import sha256
from grimm.schemas.manifest import Manifest
from grimm.snapshot.layout import (
    MANIFEST,
)


def check_output(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Only an empty folder, or a snapshot that is still as it was written, may be replaced."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise GrimmError(f"{folder}: is a file; the output must be a folder")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise GrimmError(f"{folder}: holds the current folder; name a new folder for the output")
    if inside := [path for path in inputs if path.resolve().is_relative_to(folder.resolve())]:
        raise GrimmError(f"{folder}: holds the input {inside[0].name}; name another output folder")
    try:
        ours = Manifest.model_validate_json((folder / MANIFEST).read_bytes()).files
    except (OSError, ValueError):
        ours = {}
    for path in sorted(path for path in folder.rglob("*") if not path.is_dir()):
        name = path.relative_to(folder).as_posix()
        if not (sha256(path) == ours[name] if name in ours else name == MANIFEST and ours):
            raise GrimmError(
                f"{folder}: holds other or edited files, such as {name}; name an empty folder"
            )
