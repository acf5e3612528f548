"""The stage that splits. A version is split again only if its recipe, source or parent changed."""

import hashlib
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from grimm.base.ahead import mapped_ahead
from grimm.base.files import whole_folder
from grimm.base.progress import log
from grimm.core.coding import in_nucleotides
from grimm.core.version import Version
from grimm.project.catalog.validation import loading_validation, validate_versions
from grimm.project.catalog.views import version_views
from grimm.project.index import indexed
from grimm.project.layout import PIPELINE, Project, Slot
from grimm.project.pins import check_descendants, check_pin, coding_is_pinned
from grimm.project.releases import (
    continued_snapshot,
    has_coding,
    load_release,
    release_record,
)
from grimm.project.stages.diversity import write_diversity
from grimm.project.stages.kept import already_split, refuse_losses, restore_published, split_inputs
from grimm.project.stages.leftovers import keep_only
from grimm.project.stored import refuse_other_files
from grimm.project.version_files import (
    VIEWS,
    SequenceFiles,
    read_version_files,
    read_version_record,
    write_version_files,
)
from grimm.project.versions import all_slots, track_version, tracked_versions
from grimm.schemas.manifest import Parent, VersionRecord
from grimm.schemas.stored import SplitInputs, StoredVersion
from grimm.similarity import Search
from grimm.sources.release import Release
from grimm.splitting.build import make_version

# A check has a fixed cost of about that of so many proteins, so small versions wait for each other.
_CHECKED_AT_ONCE = 50_000
# More would add to the peak of memory, and mostly wait for the interpreter.
_SPLIT_AT_ONCE = 2


def build_versions(project: Project) -> None:
    restore_published(project)
    refuse_losses(project)
    for release in project.params.releases:
        _ReleaseSplitter(project, release).build()
    slots = all_slots(project)
    keep_only(project.versions_folder, map(project.version_folder, slots))
    for name in {slot.name for slot in tracked_versions(project)} - {slot.name for slot in slots}:
        project.version_metrics_file(name).unlink(missing_ok=True)
    write_diversity(project)


class _Unwritten(NamedTuple):
    slot: Slot
    version: Version
    inputs: SplitInputs
    pipeline: int


class _ReleaseSplitter:
    """Loads the release and its index only if one of its versions needs them."""

    def __init__(self, project: Project, release: str) -> None:
        self.project, self.name = project, release
        self.sequences = SequenceFiles()
        self.waiting: list[_Unwritten] = []

    @cached_property
    def release(self) -> Release:
        return load_release(self.project, self.name)

    def build(self) -> None:
        project = self.project
        slots = [Slot(recipe, self.name) for recipe in project.params.recipes]
        parents = {slot: self._parent(slot) for slot in slots}
        inputs = {
            slot: split_inputs(project, slot, parent.digest if parent else None)
            for slot, parent in parents.items()
        }
        # A renamed version is read before anything is written: another may take its old name.
        found = already_split(project, inputs)
        renamed = {
            slot: read_version_files(project, *kept, self.sequences)
            for slot, kept in found.items()
            if kept and kept.slot != slot
        }
        with closing(self._new_versions([slot for slot in slots if not found[slot]])) as made:
            for slot in sorted(slots, key=lambda slot: slot not in renamed):
                if kept := found[slot]:
                    self._keep(slot, kept.stored, renamed.pop(slot, None))
                    continue
                log.info("Splitting %s", slot.name)
                version = next(made)
                for note in version.record.notes:
                    log.warning("%s: %s", slot.name, note)
                self._store(_Unwritten(slot, version, inputs[slot], PIPELINE))
        self._write_waiting()

    def _new_versions(self, slots: list[Slot]) -> Generator[Version, None, None]:
        """They are made on other threads while this one stores them."""
        with loading_validation():
            with ThreadPoolExecutor(1) as meanwhile:
                loading = meanwhile.submit(indexed, Search(), self.project, self.name)
                release, search = self.release, loading.result()
            # A recipe that no index serves searches with all cores and the whole memory budget.
            searches = search.index is not None and search.index.candidates is None
            searches |= any(self.project.params.recipes[slot.recipe].engine for slot in slots)
            split = partial(self._split, release, search)
            yield from mapped_ahead(split, slots, 1 if searches else _SPLIT_AT_ONCE)

    def _parent(self, slot: Slot) -> Parent | None:
        parent = self.project.parent(slot)
        record = read_version_record(self.project, parent).record if parent else None
        return Parent(name=record.name, digest=record.digest) if record else None

    def _split(self, release: Release, search: Search, slot: Slot) -> Version:
        project, recipe = self.project, self.project.params.recipes[slot.recipe]
        previous = None if recipe.fresh else continued_snapshot(project, self.name)
        if parent := project.parent(slot):
            stored = read_version_record(project, parent)
            previous = read_version_files(project, parent, stored, self.sequences)
        return make_version(release, recipe, slot.recipe, previous, search)

    def _keep(self, slot: Slot, stored: StoredVersion, renamed: Version | None) -> None:
        """The same rows, under today's names, licence and credit."""
        project = self.project
        record = stored.record.model_copy(
            update={
                "name": slot.name,
                "recipe_name": slot.recipe,
                "release": release_record(project, slot.release).origin,
                "parent": self._parent(slot) or stored.record.parent,
            }
        )
        views = hashlib.sha256(self._views(slot, record).encode()).hexdigest()
        if record == stored.record and views == stored.files[VIEWS]:
            check_pin(project, slot.name, record.digest)
            track_version(project, slot, stored)
            return
        version = replace(renamed or read_version_files(project, slot, stored), record=record)
        self._store(_Unwritten(slot, version, stored.inputs, stored.pipeline))

    def _views(self, slot: Slot, record: VersionRecord) -> str:
        return version_views(record, has_coding(self.project, slot.release))

    def _store(self, new: _Unwritten) -> None:
        project, slot, version = self.project, new.slot, new.version
        check_pin(project, slot.name, version.digest)
        check_descendants(project, slot, version.digest)
        if coding_is_pinned(project, slot) and self.release.coding is not None:
            check_coding_pin(project, version, self.release)
        self.waiting.append(new)
        if sum(len(each.version.proteins) for each in self.waiting) > _CHECKED_AT_ONCE:
            self._write_waiting()

    def _write_waiting(self) -> None:
        """The drafts are written while pandera checks, and swapped in once it has."""
        waiting, self.waiting = self.waiting, []
        if not waiting:
            return
        written = {}
        with ExitStack() as drafts, ThreadPoolExecutor(1) as meanwhile:
            validation = meanwhile.submit(validate_versions, *(each.version for each in waiting))
            for slot, version, inputs, pipeline in waiting:
                folder = self.project.version_folder(slot)
                draft = drafts.enter_context(whole_folder(folder))
                views = self._views(slot, version.record)
                written[slot] = write_version_files(
                    draft, version, inputs, pipeline, views, self.sequences
                )
                refuse_other_files(folder, draft)
            validation.result()
        for slot, stored in written.items():
            track_version(self.project, slot, stored)


def check_coding_pin(project: Project, version: Version, release: Release) -> None:
    coding = None if release.coding is None else in_nucleotides(version, release.coding)
    check_pin(project, version.name, coding.digest if coding else "no rows", coding=True)
