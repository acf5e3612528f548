"""The release in which each protein first appeared: a column that conditions may use."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from grimm.base.arrays import positions
from grimm.project.layout import Project, Slot
from grimm.project.releases import continued_snapshot, load_release, source_checksums
from grimm.schemas.stored import fingerprint
from grimm.sources.release import Release
from grimm.splitting.selection import secondary_accessions

COLUMN = "first_release"


def _releases(project: Project, slot: Slot) -> list[str]:
    """From the slot's own release back to the oldest. None, unless the recipe uses the column."""
    recipe = project.params.recipes[slot.recipe]
    if COLUMN not in f"{recipe.test_where} {recipe.validation_where}".lower():
        return []
    slots = [slot]
    while previous := project.previous(slots[-1]):
        slots.append(previous)
    return [each.release for each in slots]


def version_sources(project: Project, slot: Slot, *, read_files: bool) -> dict[str, str] | None:
    """The `source_checksums` of the slot's release, and one of all that the column depends on."""
    names = _releases(project, slot)
    sources = [
        source_checksums(project, name, read_files=read_files) for name in names or [slot.release]
    ]
    if None in sources:
        return None
    return {**(sources[0] or {}), COLUMN: fingerprint(names, sources)} if names else sources[0]


def with_first_release(project: Project, slot: Slot, release: Release) -> Release:
    """A protein is known by its accession and its former ones. A source's own column stays."""
    names = _releases(project, slot)
    if not names or COLUMN in map(str.lower, release.table.names):
        return release
    accessions = release.proteins["accession"]
    former = secondary_accessions(release.proteins_with("secondary_accessions"))
    owner = positions(former["accession"], accessions)
    first = np.zeros(len(accessions), np.int64)
    listed = [load_release(project, name).proteins["accession"] for name in names[1:]]
    if snapshot := continued_snapshot(project, names[-1]):
        names.append(snapshot.record.release.name)
        listed.append(snapshot.table["accession"])
    for age, earlier in enumerate(listed, 1):
        first[positions(accessions, earlier) >= 0] = age
        first[owner[positions(former["secondary"], earlier) >= 0]] = age
    return replace(release, table=release.table.with_cells(COLUMN, pa.array(names).take(first)))
