"""The stage that splits. A version is split again only if its recipe, source or parent changed."""

from dataclasses import replace
from functools import cached_property

from grimm.base.progress import log
from grimm.core.version import Version
from grimm.project.first_release import with_first_release
from grimm.project.index import indexed
from grimm.project.layout import PIPELINE, Project, Slot
from grimm.project.metrics import write_diversity
from grimm.project.pins import check_coding_pin, check_descendants, check_pin, coding_is_pinned
from grimm.project.releases import (
    continued_snapshot,
    load_release,
    release_record,
)
from grimm.project.stages.kept import already_split, refuse_losses, restore_published, split_inputs
from grimm.project.stored import built_folder, is_forced, keep_only
from grimm.project.version_files import (
    read_version_files,
    read_version_record,
    stored_partition_views,
    write_version_files,
)
from grimm.project.versions import all_slots, track_version, tracked_versions
from grimm.schemas.manifest import Parent
from grimm.schemas.stored import SplitInputs, StoredVersion
from grimm.similarity import Search
from grimm.sources.release import Release
from grimm.splitting.build import make_version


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


class _ReleaseSplitter:
    """Loads the release and its index only if one of its versions needs them."""

    def __init__(self, project: Project, release: str) -> None:
        self.project, self.name = project, release

    @cached_property
    def release(self) -> Release:
        return replace(load_release(self.project, self.name), in_project=True)

    @cached_property
    def search(self) -> Search:
        return indexed(Search(), self.project, self.name)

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
            slot: read_version_files(project, *kept)
            for slot, kept in found.items()
            if kept and kept.slot != slot
        }
        for slot in sorted(slots, key=lambda slot: slot not in renamed):
            if kept := found[slot]:
                self._keep(slot, kept.stored, renamed.pop(slot, None))
            else:
                self._store(slot, self._split(slot), inputs[slot], PIPELINE)

    def _parent(self, slot: Slot) -> Parent | None:
        parent = self.project.parent(slot)
        record = read_version_record(self.project, parent).record if parent else None
        return Parent(name=record.name, digest=record.digest) if record else None

    def _split(self, slot: Slot) -> Version:
        log.info("Splitting %s", slot.name)
        project, recipe = self.project, self.project.params.recipes[slot.recipe]
        previous = None if recipe.fresh else continued_snapshot(project, self.name)
        if parent := project.parent(slot):
            previous = read_version_files(project, parent, read_version_record(project, parent))
        release = with_first_release(project, slot, self.release)
        version = make_version(release, recipe, slot.recipe, previous, self.search)
        for note in version.record.notes:
            log.warning("%s: %s", slot.name, note)
        return version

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
        if (
            record == stored.record
            and stored_partition_views(project, slot, stored)
            and not is_forced()
        ):
            check_pin(project, slot.name, record.digest)
            track_version(project, slot, stored)
            return
        version = replace(renamed or read_version_files(project, slot, stored), record=record)
        self._store(slot, version, stored.inputs, stored.pipeline)

    def _store(self, slot: Slot, version: Version, inputs: SplitInputs, pipeline: int) -> None:
        project = self.project
        check_pin(project, slot.name, version.digest)
        check_descendants(project, slot, version.digest)
        if coding_is_pinned(project, slot) and self.release.coding is not None:
            check_coding_pin(project, version, self.release.coding)
        folder = project.version_folder(slot)
        with built_folder(folder) as draft:
            stored = write_version_files(draft, version, inputs, pipeline)
        track_version(project, slot, stored)
