"""What a project's catalog shows, and the stamp that tells whether a file still holds that."""

from functools import partial

import pyarrow as pa

from grimm.base.files import sha256
from grimm.catalog.contents import LAYOUT, Contents, ShownRelease, ShownVersion
from grimm.evaluation.results import Evaluation
from grimm.project.assessments import (
    baseline_files,
    baselines_record,
    nearest_record,
    stored_nearest,
)
from grimm.project.layout import Project, Slot
from grimm.project.releases import load_with_coding, stored_checksums
from grimm.project.scores import read_evaluations, stored_files
from grimm.project.version_files import read_version_files
from grimm.project.versions import built_versions, find_slot
from grimm.schemas.params import NO_RELEASE
from grimm.schemas.stored import fingerprint


def contents_of(project: Project) -> Contents:
    built = built_versions(project)
    digests = {slot: stored.record.digest for slot, stored in built.items()}
    # A recipe's bare name never falls back past an outdated version.
    newest = {find_slot(project, recipe) for recipe in {slot.recipe for slot in built}}
    versions = [
        ShownVersion(
            stored.record,
            partial(read_version_files, project, slot, stored),
            partial(_nearest, project, slot, digests[slot]),
            newest=slot in newest,
        )
        for slot, stored in built.items()
    ]
    releases = _releases(project, [slot.release for slot in built])
    results = stored_files(project)

    def evaluations() -> list[Evaluation]:
        baselines = (baseline_files(project, slot, digest) for slot, digest in digests.items())
        return read_evaluations([*(path for paths in baselines for path in paths), *results])

    assessments = [
        record(project, slot, digest)
        for slot, digest in digests.items()
        for record in (nearest_record, baselines_record)
    ]
    stamp = fingerprint(
        LAYOUT,
        sorted(newest),
        [[r.name, r.previous, r.sample, stored_checksums(project, r.name)] for r in releases],
        [stored.model_dump(mode="json") for stored in built.values()],
        [record.files for record in assessments if record],
        [sha256(path) for path in results],
    )
    return Contents(versions, releases, evaluations, stamp)


def _nearest(project: Project, slot: Slot, digest: str) -> pa.Table | None:
    stored = stored_nearest(project, slot, digest)
    return stored[0] if stored else None


def _releases(project: Project, named: list[str]) -> list[ShownRelease]:
    """Those that only a published version still names come first."""
    listed = project.params.releases
    shown = []
    for position, name in enumerate([*sorted(set(named) - listed.keys()), *listed], 1):
        if name not in named:
            continue
        entry = listed.get(name)
        previous = entry.previous if entry and entry.previous != NO_RELEASE else None
        readable = entry is not None and bool(stored_checksums(project, name))
        load = partial(load_with_coding, project, name) if readable else lambda: None
        shown.append(ShownRelease(name, position, previous, bool(entry and entry.sample), load))
    return shown
