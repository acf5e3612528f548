"""The stage that splits. A version is split again only if its recipe, source or parent changed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

from grimm.base.errors import GrimmError
from grimm.base.files import whole_folder
from grimm.base.progress import log
from grimm.catalog.version_rows import validate_version
from grimm.catalog.views import version_views
from grimm.model.coding import in_nucleotides
from grimm.model.version import Version
from grimm.pipeline.leftovers import keep_only
from grimm.project.index import indexed
from grimm.project.layout import PIPELINE, Project, Slot
from grimm.project.pins import check_descendants, check_pin, coding_is_pinned, read_pins
from grimm.project.releases import (
    continued_snapshot,
    has_coding,
    load_release,
    release_record,
    source_checksums,
)
from grimm.project.stored import is_intact
from grimm.project.version_files import (
    VIEWS,
    read_version_files,
    read_version_record,
    stated_settings,
    write_version_files,
)
from grimm.project.versions import all_slots, track_version, tracked_version
from grimm.schemas.manifest import Parent, VersionRecord
from grimm.schemas.stored import SplitInputs, StoredVersion
from grimm.similarity import Search
from grimm.sources.release import Release
from grimm.splitting.build import make_version


def build_versions(project: Project) -> None:
    _require_published(project)
    for release in project.params.releases:
        splitter = _ReleaseSplitter(project, release)
        for recipe in project.params.recipes:
            splitter.build(Slot(recipe, release))
    slots = all_slots(project)
    keep_only(project.versions_folder, map(project.version_folder, slots))
    keep_only(project.version_metrics_folder, (project.version_metrics_file(s.name) for s in slots))


class _ReleaseSplitter:
    """Loads the release and its index when the first of its versions needs them."""

    def __init__(self, project: Project, release: str) -> None:
        self.project, self.name = project, release

    @cached_property
    def release(self) -> Release:
        return load_release(self.project, self.name)

    @cached_property
    def search(self) -> Search:
        return indexed(Search(), self.project, self.name)

    def build(self, slot: Slot) -> None:
        project, parent = self.project, self.project.parent(slot)
        continued = read_version_record(project, parent) if parent else None
        inputs = SplitInputs(
            recipe=stated_settings(project.params.recipes[slot.recipe]),
            sources=source_checksums(project, slot.release, read_files=False) or {},
            parent=continued.record.digest if continued else None,
        )
        if found := _already_split(project, slot, inputs):
            stored = self._keep(slot, *found, continued)
        else:
            recipe = project.params.recipes[slot.recipe]
            previous = None if recipe.fresh else continued_snapshot(project, self.name)
            if parent and continued:
                previous = read_version_files(project, parent, continued)
            log.info("Splitting %s", slot.name)
            version = make_version(self.release, recipe, slot.recipe, previous, self.search)
            stored = self._store(slot, version, inputs, PIPELINE)
            for note in version.record.notes:
                log.warning("%s: %s", slot.name, note)
        track_version(project, slot, stored)

    def _keep(
        self, slot: Slot, place: Slot, stored: StoredVersion, continued: StoredVersion | None
    ) -> StoredVersion:
        """The rows stored at `place`, under today's names, licence and credit."""
        project = self.project
        parent = stored.record.parent
        if continued:
            parent = Parent(name=continued.record.name, digest=continued.record.digest)
        origin = release_record(project, slot.release).origin
        names = {"name": slot.name, "recipe_name": slot.recipe, "release": origin, "parent": parent}
        record = stored.record.model_copy(update=names)
        views = (project.version_folder(place) / VIEWS).read_text(encoding="utf-8")
        if record == stored.record and views == self._views(slot, record):
            check_pin(project, slot.name, record.digest)
            return stored
        version = replace(read_version_files(project, place, stored), record=record)
        return self._store(slot, version, stored.inputs, stored.pipeline)

    def _views(self, slot: Slot, record: VersionRecord) -> str:
        return version_views(slot.name, record, has_coding(self.project, slot.release))

    def _store(
        self, slot: Slot, version: Version, inputs: SplitInputs, pipeline: int
    ) -> StoredVersion:
        project = self.project
        check_pin(project, slot.name, version.digest)
        check_descendants(project, slot, version.digest)
        if coding_is_pinned(project, slot) and self.release.coding is not None:
            check_coding_pin(project, version, self.release)
        views = self._views(slot, version.record)
        with whole_folder(project.version_folder(slot)) as draft, ThreadPoolExecutor(1) as pool:
            validation = pool.submit(validate_version, version)
            stored = write_version_files(draft, version, inputs, pipeline, views)
            validation.result()
        return stored


def check_coding_pin(project: Project, version: Version, release: Release) -> None:
    coding = None if release.coding is None else in_nucleotides(version, release.coding)
    check_pin(project, version.name, coding.digest if coding else "no rows", coding=True)


def _already_split(
    project: Project, slot: Slot, inputs: SplitInputs
) -> tuple[Slot, StoredVersion] | None:
    """The version that these inputs gave before, and where it lies."""
    stored, tracked = _intact(project, slot), tracked_version(project, slot.name)
    if tracked is None:
        asked = project.slots()
        renamed = [other for other in project.stored_slots() if other not in asked]
        for place in (slot, *renamed):
            candidate = stored if place == slot else _intact(project, place)
            if candidate and candidate.inputs == inputs:
                return place, candidate
        return None
    if tracked.inputs != inputs.fingerprint:
        return None
    if not _is(stored, tracked.digest) and tracked.pipeline != PIPELINE:
        stored = _restored(project, slot)
        if not _is(stored, tracked.digest):
            raise GrimmError(
                f"{slot.name} was split by an earlier GRIMM, and its files are neither here nor "
                "in DVC's cache or remote. Fetch them with `dvc pull`, or run "
                "`grimm upgrade --rebuild` to split it afresh"
            )
    if stored and _is(stored, tracked.digest) and stored.inputs == inputs:
        return slot, stored
    return None


def _is(stored: StoredVersion | None, digest: str) -> bool:
    return stored is not None and stored.record.digest == digest


def _intact(project: Project, slot: Slot) -> StoredVersion | None:
    try:
        stored = read_version_record(project, slot)
    except GrimmError:
        return None
    whole = stored.format_version > 1 and is_intact(project.version_folder(slot), stored.files)
    return stored if whole else None


def _restored(project: Project, slot: Slot) -> StoredVersion | None:
    from grimm.project.tracked import restore

    restore(project, project.version_folder(slot))
    return _intact(project, slot)


def _require_published(project: Project) -> None:
    """Nothing can build a published version again once params.yaml has lost its recipe."""
    asked = {slot.name for slot in project.slots()}
    for name, digest in read_pins(project).items():
        tracked = None if name in asked else tracked_version(project, name)
        if tracked:
            slot = Slot(tracked.recipe, tracked.release)
            if not _is(_intact(project, slot), digest) and not _is(
                _restored(project, slot), digest
            ):
                raise GrimmError(
                    f"{name} was published, but its files are neither here nor in DVC's cache or "
                    f"remote. Fetch them with `dvc pull`, or give it up with `grimm unpin {name}`"
                )
