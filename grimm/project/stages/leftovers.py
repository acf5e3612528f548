"""Remove what params.yaml no longer asks for, so that every clone has the same outputs."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from grimm.base.files import is_draft, is_system_file, remove
from grimm.base.progress import log
from grimm.project.stored import recorded_files, written_at

# Git keeps no empty folder, and DVC needs a dependency to exist.
PLACEHOLDER = ".gitkeep"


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

    `folder` is their stage's. A record that the stage did not write at its path is a user's copy.
    """
    for path in paths:
        if is_draft(path):
            remove(path)
        elif path.is_dir() and not path.is_symlink():
            remove_built(folder, list(path.iterdir()), kept)
            if all(map(is_system_file, path.iterdir())):
                remove(path)
        elif path.suffix == ".json" and (files := recorded_files(path)):
            is_copy = written_at(path) != path.relative_to(folder).as_posix()
            for file in files:
                if not is_copy and file not in kept:
                    file.unlink(missing_ok=True)


def _others(folder: Path, kept: set[Path], above_kept: set[Path]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path in above_kept:
            yield from _others(path, kept, above_kept)
        elif path not in kept:
            yield path
