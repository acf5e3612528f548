"""Check a snapshot from its files alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from grimm.base.errors import CheckFailed
from grimm.base.files import is_system_file
from grimm.core.counts import recounted
from grimm.core.members import bound_in_words
from grimm.core.rules import broken_rules
from grimm.core.version import Version
from grimm.core.views import VIEWS
from grimm.similarity import Search
from grimm.snapshot.bound import Bound, check_bound, unchecked
from grimm.snapshot.layout import CARD, CROISSANT
from grimm.snapshot.read import Snapshot
from grimm.snapshot.verify_homologs import UNCHECKED, check_homologs


@dataclass(frozen=True)
class Verdict:
    name: str
    digest: str
    faults: list[str]
    notes: list[str]
    bound: Bound

    @property
    def ok(self) -> bool:
        return not self.faults


def verify_snapshot(folder: Path, search: Search | None, sample: int | None = None) -> Verdict:
    """Without a `search`, the bounds on identity and on homologs are taken on trust."""
    snapshot = Snapshot(folder)
    manifest = snapshot.manifest
    faults: list[str] = []
    notes: list[str] = []
    bound = unchecked("The bound on identity was not checked.")
    on_homologs = f"{UNCHECKED}."
    try:
        faults += _file_faults(snapshot)
        version = snapshot.version()
        faults += snapshot.fold_faults()
        faults += _record_faults(version)
        faults += broken_rules(version)
        if search:
            bound, broken, notes = check_bound(version, search, sample)
            faults += broken
            if manifest.homology:
                broken, on_homologs = check_homologs(version, manifest.homology, search, sample)
                faults += broken
    except CheckFailed as unreadable:
        # A missing file is among the faults already, but for a colon and Windows' backslashes.
        if not any(f in str(unreadable).replace(":", "").replace("\\", "/") for f in faults):
            faults.append(str(unreadable))
    if manifest.recipe.homologs:
        notes.append(on_homologs)
    return Verdict(manifest.name, manifest.digest, faults, notes, bound)


def _file_faults(snapshot: Snapshot) -> Iterator[str]:
    folder, manifest = snapshot.folder, snapshot.manifest
    known = {*snapshot.data_files(), CARD, CROISSANT, VIEWS}
    yield from filter(None, map(snapshot.checksum_fault, sorted(known)))
    for name in sorted(manifest.files.keys() - known):
        yield f"the manifest lists {name!r}, which is no file of such a snapshot"
    for fold_folder in sorted(folder.glob("split_*")):
        inside = [] if fold_folder.is_symlink() else sorted(fold_folder.glob("*"))
        for path in inside or [fold_folder]:
            name = path.relative_to(folder).as_posix()
            if name not in known and not is_system_file(path):
                yield f"{name} does not belong to the snapshot"


def _record_faults(version: Version) -> Iterator[str]:
    record, found = version.record, recounted(version).record
    if found.digest != record.digest:
        yield "the rows do not match the manifest's digest"
    # Earlier formats knew fewer figures.
    stated = {name: value for name, value in record.counts if value is not None}
    if wrong := [name for name, value in stated.items() if value != getattr(found.counts, name)]:
        yield f"the rows do not match the manifest's counts ({', '.join(wrong)})"
    bounded = record.recipe.identity is not None or record.several_members
    bound = bound_in_words(
        record.recipe, record.roles, "protein" if version.is_coding else record.noun
    )
    if record.bound != bound or bounded != (record.engine is not None):
        yield "the manifest states another bound on identity than its recipe has"
    if record.recipe.homologs != (record.homology is not None):
        yield "the manifest and its recipe disagree on whether homologs were linked"
