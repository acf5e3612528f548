"""Several files and folders that change together or not at all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from grimm.base.files import lock, remove, write_json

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
