"""A version is never split again while its recipe, source and parent stay the same.

Git holds the fingerprint of those for each version. By it a build finds the stored version, under
any name, and fetches it from DVC if this GRIMM could not make the same one.
"""

from typing import NamedTuple

from grimm.base.errors import GrimmError
from grimm.project.first_release import version_sources
from grimm.project.layout import PIPELINE, Project, Slot
from grimm.project.pins import pin_refusal, protected_slots, published_ancestors, read_pins
from grimm.project.stored import is_intact, restore
from grimm.project.version_files import read_version_record
from grimm.project.versions import tracked_versions
from grimm.schemas.stored import SplitInputs, StoredVersion, TrackedVersion, stated_settings

_MISSING = (
    "its files are neither here nor in DVC's cache or remote. Have whoever built or upgraded it "
    "run `dvc push`, and fetch them with `dvc pull`"
)


class Kept(NamedTuple):
    slot: Slot
    stored: StoredVersion


def split_inputs(project: Project, slot: Slot, parent: str | None) -> SplitInputs:
    """What params.yaml asks for today. `parent` is the digest of the version to be continued."""
    return SplitInputs(
        recipe=stated_settings(project.params.recipes[slot.recipe]),
        sources=version_sources(project, slot, read_files=False) or {},
        parent=parent,
    )


def refuse_losses(project: Project) -> None:
    """Stop a build that would replace or delete a version of an earlier GRIMM.

    Undoing the edit would not bring that version back. Pins guard the published ones.
    """
    tracked = tracked_versions(project)
    earlier = {
        s: entry for s, entry in tracked.items() if entry.pipeline != PIPELINE and entry.inputs
    }
    if not earlier:
        return
    staying = _staying(project, tracked)
    held = {(stored.inputs.fingerprint, stored.record.digest) for stored in staying}
    pins = read_pins(project)
    published = {*pins, *(slot.name for slot in protected_slots(project))}
    changed = [slot for slot, entry in earlier.items() if (entry.inputs, entry.digest) not in held]
    lost = [slot.name for slot in changed if slot.name not in published]
    pinned = [slot.name for slot in changed if slot.name in pins and slot in project.slots()]
    if lost and pinned:  # said first, since giving up the others would not let the build pass
        raise pin_refusal(f"this build would replace the published {pinned[0]}", pinned[0])
    if lost:
        raise GrimmError(
            f"this build would replace or delete {', '.join(lost)}, which an earlier GRIMM split "
            "and this one cannot make again. Undo the change to the recipe, release or source; a "
            "new name can take the new settings. To give up the old rows and their scores, run "
            f"`grimm upgrade --rebuild {' '.join(lost)}`"
        )


def _staying(project: Project, tracked: dict[Slot, TrackedVersion]) -> list[StoredVersion]:
    """The stored versions that params.yaml still asks for, under their own names or others."""
    found: dict[Slot, StoredVersion] = {}
    overwritten: set[Slot] = set()
    for release in project.params.releases:
        slots = [Slot(recipe, release) for recipe in project.params.recipes]
        for slot in slots:
            parent = project.parent(slot)
            if parent and parent not in found:
                continue
            inputs = split_inputs(project, slot, found[parent].record.digest if parent else None)
            kept = _found(project, tracked, slot, inputs)
            if kept and kept.slot not in overwritten:
                found[slot] = kept.stored
        # Releases are built in turn, so a later one cannot take a version from these places.
        overwritten |= {
            slot for slot in slots if slot in tracked and not _same(found.get(slot), tracked[slot])
        }
    return list(found.values())


def _same(stored: StoredVersion | None, entry: TrackedVersion) -> bool:
    return stored is not None and stored.inputs.fingerprint == entry.inputs


def already_split(project: Project, inputs: dict[Slot, SplitInputs]) -> dict[Slot, Kept | None]:
    """The version that each slot's inputs gave before, under this name or another."""
    tracked = tracked_versions(project)
    return {slot: _found(project, tracked, slot, given) for slot, given in inputs.items()}


def _found(
    project: Project, tracked: dict[Slot, TrackedVersion], slot: Slot, inputs: SplitInputs
) -> Kept | None:
    own = tracked.get(slot)
    if own is None or own.inputs is None:
        if own is not None and slot not in protected_slots(project):
            return None  # `grimm upgrade --rebuild` took its inputs away, to have it split again
        if (stored := _intact(project, slot)) and stored.inputs == inputs:
            return Kept(slot, stored)
    same = [other for other, entry in tracked.items() if entry.inputs == inputs.fingerprint]
    for place in [slot] if slot in same else same:
        entry = tracked[place]
        stored = _intact(project, place, entry.digest)
        if stored is None and entry.pipeline != PIPELINE:
            stored = _restored(project, place, entry.digest)
            if stored is None:
                raise GrimmError(
                    f"{place.name} was split by an earlier GRIMM, and {_MISSING}. Or run "
                    f"`grimm upgrade --rebuild {place.name}` to split it afresh"
                )
        if stored and stored.inputs == inputs:
            return Kept(place, stored)
    return None


def restore_published(project: Project) -> None:
    """Fetch the published versions, and those they continue, that params.yaml no longer lists."""
    asked, pins = project.slots(), read_pins(project)
    gone = {slot: entry for slot, entry in tracked_versions(project).items() if slot not in asked}
    for slot, entry in gone.items():
        if slot.name in pins and not _restored(project, slot, entry.digest):
            raise GrimmError(
                f"{slot.name} was published, but {_MISSING}. Or give it up with "
                f"`grimm unpin {slot.name}`"
            )
    ancestors = published_ancestors(project)
    for slot, entry in gone.items():
        if entry.digest in ancestors:
            _restored(project, slot, entry.digest)


def _intact(project: Project, slot: Slot, digest: str | None = None) -> StoredVersion | None:
    try:
        stored = read_version_record(project, slot)
    except GrimmError:
        return None
    if stored.format_version == 1 or digest not in (None, stored.record.digest):
        return None
    return stored if is_intact(project.version_folder(slot), stored.files) else None


def _restored(project: Project, slot: Slot, digest: str) -> StoredVersion | None:
    """The version with that digest, from the working tree or else from DVC."""
    if stored := _intact(project, slot, digest):
        return stored
    restore(project, project.version_folder(slot))
    return _intact(project, slot, digest)
