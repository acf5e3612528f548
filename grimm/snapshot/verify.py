"""Check a snapshot from its files alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from grimm.base.arrays import first_true, numpy
from grimm.base.errors import CheckFailed
from grimm.model.counts import count
from grimm.model.rules import Links, broken_rules
from grimm.model.version import Version, row_digest
from grimm.similarity import Search, single_linkage
from grimm.snapshot.layout import CARD, CROISSANT
from grimm.snapshot.read import Snapshot


@dataclass(frozen=True)
class Verdict:
    name: str
    digest: str
    faults: list[str]
    bound_checked: bool
    """Whether the sequences were aligned again to check the bound on identity."""

    @property
    def ok(self) -> bool:
        return not self.faults


def verify_snapshot(folder: Path, search: Search | None) -> Verdict:
    """Without a `search`, the bound on identity is taken on trust."""
    snapshot = Snapshot(folder)
    manifest = snapshot.manifest
    faults: list[str] = []
    links = None
    try:
        faults += _file_faults(snapshot)
        version = snapshot.version()
        faults += _fold_faults(snapshot, version)
        if row_digest(version.proteins, version.partitions, version.history) != manifest.digest:
            faults.append("the rows do not match the manifest's digest")
        counted = count(version.proteins, version.partitions, version.dropped)
        if wrong := [name for name, value in counted if value != getattr(manifest.counts, name)]:
            faults.append(f"the rows do not match the manifest's counts ({', '.join(wrong)})")
        bounded = manifest.recipe.identity is not None
        if manifest.bound != manifest.recipe.bound or bounded != (manifest.engine is not None):
            faults.append("the manifest states another bound on identity than its recipe has")
        links = _links(version, search) if search else None
        faults += broken_rules(version, links)
    except CheckFailed as unreadable:
        if not any(fault in str(unreadable).replace(":", "") for fault in faults):
            faults.append(str(unreadable))
    return Verdict(manifest.name, manifest.digest, faults, links is not None)


def _file_faults(snapshot: Snapshot) -> Iterator[str]:
    folder, manifest = snapshot.folder, snapshot.manifest
    known = {*snapshot.data_files(), CARD, CROISSANT}
    for name in sorted(known):
        if fault := snapshot.checksum_fault(name):
            yield fault
    for name in sorted(manifest.files.keys() - known):
        yield f"the manifest lists {name!r}, which is no file of such a snapshot"
    for fold_folder in sorted(folder.glob("split_*")):
        inside = [] if fold_folder.is_symlink() else sorted(fold_folder.glob("*"))
        for path in inside or [fold_folder]:
            if (name := path.relative_to(folder).as_posix()) not in known:
                yield f"{name} does not belong to the snapshot"


def _fold_faults(snapshot: Snapshot, version: Version) -> Iterator[str]:
    """Every fold must hold the first one's rows, letter for letter."""
    for number in range(2, version.folds + 1):
        rows = snapshot.fold(number, snapshot.columns)
        if not rows.select(snapshot.key).equals(version.proteins.select(snapshot.key)):
            yield f"split_{number} does not hold the same proteins as split_1"
            continue
        for column in snapshot.columns:
            ours, first = (
                pc.binary_join(table[column], ";") if column == "labels" else table[column]
                for table in (rows, version.proteins)
            )
            if (row := first_true(pc.not_equal(ours, first))) is not None:
                accession = rows["accession"][row]
                yield f"split_{number}: the {column} of {accession} differs from split_1"


def _links(version: Version, search: Search) -> Links | None:
    record = version.record
    if not record.recipe.identity or record.recipe.protocol == "random":
        return None
    if record.molecule != "protein":
        return None
    sequences = version.proteins["sequence"]
    if not np.all(numpy(pc.match_substring_regex(sequences, "^[A-Z]+$"))):
        raise CheckFailed("a sequence holds something other than amino acids")
    engine = record.engine.name if record.engine else None
    linkage = single_linkage(sequences, record.recipe.identity, replace(search, engine=engine))
    return sequences, linkage.links
