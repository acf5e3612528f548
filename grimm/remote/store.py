"""A download's folder, in which nothing complete is ever replaced or removed."""

import json
from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from grimm.base.errors import GrimmError
from grimm.base.files import sha256, whole_file, write_json

LEDGER = "sources.json"
Record = dict[str, str]


class Store:
    """The files in a folder, and a ledger of each one's release, origin and SHA-256."""

    def __init__(self, folder: Path, release: str) -> None:
        self.folder, self.release = folder, release
        self.records: dict[str, Record] = {}
        for draft in folder.glob(".*.draft"):  # left by a killed run
            draft.unlink()
        if (folder / LEDGER).exists():
            try:
                content = json.loads((folder / LEDGER).read_bytes())
                self.records = TypeAdapter(dict[str, Record]).validate_python(content)
            except (ValueError, ValidationError):
                raise self._damaged(LEDGER, "is damaged") from None
        for record in self.records.values():
            if record.get("release") != release:
                raise GrimmError(f"{folder}: holds release {record.get('release')}, not {release}")

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def keep(self, name: str, fetch: Callable[[Path], Record]) -> None:
        """Check the file. If it is absent, `fetch` writes it and tells its origin."""
        if self.has(name):
            self.check(name)
        else:
            with whole_file(self.folder / name) as draft:
                origin = fetch(draft)
                # The record comes first: without its file it means nothing.
                self.records[name] = {"release": self.release, **origin, "sha256": sha256(draft)}
                self.write_ledger()

    def check(self, name: str) -> None:
        if name not in self.records:
            raise self._damaged(name, f"is not listed in {LEDGER}")
        if sha256(self.folder / name) != self.records[name].get("sha256"):
            raise self._damaged(name, "has changed since it was downloaded")

    def write_ledger(self) -> None:
        write_json(self.folder / LEDGER, dict(sorted(self.records.items())))

    def _damaged(self, name: str, cause: str) -> GrimmError:
        return GrimmError(
            f"{self.folder / name}: {cause}. Restore the folder with 'dvc checkout --force', or "
            "move the file away to have it fetched again"
        )
