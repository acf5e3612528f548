"""Pins: the digests of the versions that were exported, kept in git."""

import pyarrow as pa
from pydantic import RootModel, ValidationError

from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.files import lock, write_json
from grimm.core.coding import in_nucleotides
from grimm.core.version import Version
from grimm.project.layout import PINS, Project, Slot
from grimm.project.version_files import is_copy, read_version_record
from grimm.schemas.manifest import Sha256, VersionRecord

_Pins = RootModel[dict[str, Sha256]]


def read_pins(project: Project) -> dict[str, str]:
    path = project.root / PINS
    if not path.exists():
        return {}
    try:
        return _Pins.model_validate_json(path.read_bytes()).root
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise GrimmError(f"{path}: not a JSON object of names and digests: {cause}") from None


def _key(name: str, *, coding: bool) -> str:
    """A version's coding sequences have a digest, and so a pin, of their own."""
    return f"{name} in nucleotides" if coding else name


def coding_is_pinned(project: Project, slot: Slot) -> bool:
    return _key(slot.name, coding=True) in read_pins(project)


def check_pin(project: Project, name: str, digest: str, *, coding: bool = False) -> None:
    key = _key(name, coding=coding)
    pinned = read_pins(project).get(key, digest)
    if pinned != digest:
        cause = f"{key} was published with digest {pinned[:12]}, and would now have {digest[:12]}"
        raise pin_refusal(cause, name)


def published_ancestors(project: Project) -> dict[str, str]:
    """The digests that published versions continue, each with the name of one that does."""
    pins = read_pins(project)
    found: dict[str, str] = {}
    for slot in project.stored_slots():
        if slot.name in pins and (record := _readable_record(project, slot)):
            found |= dict.fromkeys(record.ancestors, slot.name)
    return found


def protected_slots(project: Project) -> dict[Slot, str]:
    """The stored versions that are published, or that a published one continues, with its name.

    The stored records decide this, whatever params.yaml says today.
    """
    pins, ancestors, found = read_pins(project), published_ancestors(project), {}
    stored = project.stored_slots()
    recipes = {slot.recipe for slot in stored if slot.name in pins}
    for slot in stored:
        record = _readable_record(project, slot) if slot.recipe in recipes else None
        if slot.name in pins:
            found[slot] = slot.name
        elif record and record.digest in ancestors:
            found[slot] = ancestors[record.digest]
    return found


def _readable_record(project: Project, slot: Slot) -> VersionRecord | None:
    try:
        record = read_version_record(project, slot).record
    except GrimmError:  # whoever loads that version gets the error
        return None
    return None if is_copy(slot, record) else record


def check_descendants(project: Project, slot: Slot, digest: str) -> None:
    """A published version must keep the chain that it continues."""
    record = _readable_record(project, slot)
    if record is None or record.digest == digest:
        return
    if (published := protected_slots(project).get(slot, slot.name)) != slot.name:
        cause = f"{slot.name} would change, but the published {published} continues it"
        raise pin_refusal(cause, published)


def pin_refusal(cause: str, name: str) -> CheckFailed:
    return CheckFailed(
        f"{cause}. Undo the change, or make it under a new recipe name in params.yaml. To lift "
        f"the pin, run `grimm unpin {name}`"
    )


def pin(project: Project, *versions: Version) -> None:
    new = {_key(v.name, coding=v.is_coding): v.digest for v in versions}
    if new.items() <= read_pins(project).items():
        return
    with lock(project.root / PINS):
        write_json(project.root / PINS, dict(sorted((read_pins(project) | new).items())))


def lift_pin(project: Project, name: str) -> None:
    with lock(project.root / PINS):
        pins = read_pins(project)
        if name not in pins:
            raise GrimmError(f"{name} is not pinned in {project.root / PINS}")
        del pins[name]
        pins.pop(_key(name, coding=True), None)
        write_json(project.root / PINS, pins)


def check_coding_pin(project: Project, version: Version, coding: pa.Table | None) -> None:
    rows = None if coding is None else in_nucleotides(version, coding)
    check_pin(project, version.name, rows.digest if rows else "no rows", coding=True)
