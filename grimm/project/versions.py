"""Find a project's versions, and serve only those that params.yaml and git ask for today."""

from collections.abc import Mapping

from grimm.base.errors import GrimmError
from grimm.base.files import write_json
from grimm.base.progress import log
from grimm.core.records import read_record
from grimm.core.version import Version
from grimm.project.first_release import version_sources
from grimm.project.layout import Project, Slot
from grimm.project.pins import protected_slots, read_pins
from grimm.project.stored import NotBuilt, Outdated
from grimm.project.version_files import read_version_files, read_version_record
from grimm.schemas.stored import StoredVersion, TrackedVersion, stated_settings


def all_slots(project: Project) -> list[Slot]:
    """The protected versions that params.yaml no longer asks for, then those that it does."""
    asked = project.slots()
    names = {slot.name for slot in asked}
    if all(slot.name in names for slot in project.stored_slots()):
        return asked
    return [*(slot for slot in protected_slots(project) if slot.name not in names), *asked]


def matching_slots(project: Project, name: str) -> list[Slot]:
    return [slot for slot in all_slots(project) if name.lower() in (slot.name, slot.recipe)]


def find_slot(project: Project, name: str) -> Slot:
    """A version by its name. A recipe's bare name means its newest built release."""
    matching = matching_slots(project, name)
    if not matching:
        raise GrimmError(
            f"'{name}' is neither a snapshot folder nor a version of this project: "
            f"{', '.join(slot.name for slot in all_slots(project))}"
        )
    built = [
        slot
        for slot in matching
        if project.version_folder(slot).is_dir() or tracked_version(project, slot.name)
    ]
    return (built or matching)[-1]


def tracked_version(project: Project, name: str) -> TrackedVersion | None:
    path = project.version_metrics_file(name)
    return read_record(TrackedVersion, path) if path.is_file() else None


def tracked_versions(project: Project) -> dict[Slot, TrackedVersion]:
    found = {}
    for path in sorted(project.version_metrics_folder.glob("[!.]*.json")):
        tracked = read_record(TrackedVersion, path)
        slot = Slot(tracked.recipe, tracked.release)
        if path.stem == slot.name:  # a user's copy of the file may be out of date
            found[slot] = tracked
    return found


def version_metrics(stored: StoredVersion) -> dict[str, object]:
    """The content of the version's file in data/metrics/versions/, which git holds."""
    counts = stored.record.counts
    tracked = TrackedVersion(
        recipe=stored.record.recipe_name,
        release=stored.record.release.name,
        digest=stored.record.digest,
        pipeline=stored.pipeline,
        inputs=stored.inputs.fingerprint,
    )
    names = dict.fromkeys(name for fold in counts.folds for name in fold)
    sizes = {name: sum(f.get(name, 0) for f in counts.folds) / len(counts.folds) for name in names}
    figures = counts.model_dump(exclude={"folds", "dropped"})
    return {
        **tracked.model_dump(),
        **figures,
        "folds": len(counts.folds),
        "proteins_per_partition": sizes,
    }


def track_version(project: Project, slot: Slot, stored: StoredVersion) -> None:
    write_json(project.version_metrics_file(slot.name), version_metrics(stored))


def version_record(
    project: Project,
    slot: Slot,
    *,
    read_sources: bool = False,
    current: Mapping[Slot, StoredVersion] | None = None,
) -> StoredVersion:
    """The record of a current version. With `read_sources`, its source files are checked too.

    Its chain is checked back to the first version that is known to be `current`.
    """
    stored = read_version_record(project, slot)
    tracked = tracked_version(project, slot.name)
    pinned = read_pins(project).get(slot.name)
    expected = {pinned, tracked.digest if tracked else None} - {None}
    if expected - {stored.record.digest} or stored.pipeline > (project.pipeline or 0):
        raise Outdated(
            f"{slot.name} on disk is not the one that this commit holds; "
            "run `dvc checkout` or `grimm repro`"
        )
    # A published version stays what it is, whatever params.yaml says.
    if pinned or slot not in project.slots():
        return stored
    if changed := _changes(project, slot, stored, read_sources or tracked is None):
        raise Outdated(
            f"{slot.name} was built before its {', '.join(changed)} changed; run `grimm repro`"
        )
    parent = project.parent(slot)
    if parent and project.version_folder(parent).is_dir():
        continued = (current or {}).get(parent) or version_record(
            project, parent, read_sources=read_sources
        )
        if continued.record.digest != stored.inputs.parent:
            raise Outdated(f"{slot.name} is older than {parent.name}; run `grimm repro`")
    return stored


def _changes(project: Project, slot: Slot, stored: StoredVersion, read_sources: bool) -> list[str]:
    asked, built = stated_settings(project.params.recipes[slot.recipe]), stored.inputs.recipe
    changed = [key for key in asked | built if asked.get(key, ...) != built.get(key, ...)]
    if (project.parent(slot) is None) != (stored.inputs.parent is None) and not changed:
        changed.append("previous")
    entry, origin = project.params.releases[slot.release], stored.record.release
    if entry.license and entry.license.lower() != origin.license:
        changed.append("licence")
    if entry.credit and entry.credit not in origin.credits:
        changed.append("credit")
    sources = version_sources(project, slot, read_files=read_sources)
    if sources is not None and sources != stored.inputs.sources:
        changed.append("source")
    return changed


def built_versions(project: Project) -> dict[Slot, StoredVersion]:
    """The current versions. The others are left out with a warning."""
    built: dict[Slot, StoredVersion] = {}
    unbuilt, outdated = [], []
    for slot in all_slots(project):
        try:
            built[slot] = version_record(project, slot, current=built)
        except Outdated as error:
            outdated.append((slot, error))
        except NotBuilt:
            unbuilt.append(slot.name)
    if not built and outdated:
        raise outdated[0][1]
    if not built:
        raise NotBuilt(f"{project.root}: no version is built; run `grimm repro` or `dvc pull`")
    for slot, cause in outdated:
        log.warning("%s is left out: %s", slot.name, cause)
    if unbuilt:
        log.warning("Not built yet: %s. Run `grimm repro`.", ", ".join(unbuilt))
    return built


def load_version(project: Project, slot: Slot) -> Version:
    return read_version_files(project, slot, version_record(project, slot))
