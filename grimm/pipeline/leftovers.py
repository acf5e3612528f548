"""Remove what params.yaml no longer asks for, so that every clone has the same outputs."""

from collections.abc import Iterable
from pathlib import Path

from grimm.base.files import remove

# Git keeps no empty folder, and DVC needs a dependency to exist.
PLACEHOLDER = ".gitkeep"


def keep_only(folder: Path, wanted: Iterable[Path]) -> None:
    """Delete all in `folder` but the `wanted` files and folders."""
    kept = {*wanted, folder / PLACEHOLDER}
    above_kept = {parent for path in kept for parent in path.parents}
    folder.mkdir(parents=True, exist_ok=True)
    folders = [folder]
    while folders:
        for path in list(folders.pop().iterdir()):
            if path in above_kept:
                folders.append(path)
            elif path not in kept:
                remove(path)
