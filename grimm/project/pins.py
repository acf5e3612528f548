"""Pins: the digests of the versions that were exported, kept in git."""

from pydantic import RootModel, ValidationError

from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.files import lock, write_json
from grimm.model.records import read_record
from grimm.model.version import Version
from grimm.project.layout import Project, Slot
from grimm.project.load import VERSION_RECORD
from grimm.schemas.manifest import Sha256
from grimm.schemas.stored import StoredVersion

PINS = "pins.json"
_NUCLEOTIDES = " in nucleotides"


def read_pins(project: Project) -> dict[str, str]:
    path = project.root / PINS
    if not path.exists():
        return {}
    try:
        return RootModel[dict[str, Sha256]].model_validate_json(path.read_bytes()).root
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise GrimmError(f"{path}: not a JSON object of names and digests: {cause}") from None


def _key(version: Version) -> str:
    return version.name + (_NUCLEOTIDES if version.record.molecule == "nucleotide" else "")


def check_pin(project: Project, version: Version) -> None:
    pinned = read_pins(project).get(_key(version), version.digest)
    if pinned != version.digest:
        raise _refusal(
            f"{_key(version)} was published with digest {pinned[:12]}, and would now have "
            f"{version.digest[:12]}",
            version.name,
        )


def check_descendants(project: Project, slot: Slot, version: Version) -> None:
    """A published version must keep the chain that it continues."""
    pins = read_pins(project)
    for later in project.slots():
        path = project.version_folder(later) / VERSION_RECORD
        if later.name in pins and path.is_file():
            ancestor = project.parent(later)
            while ancestor and ancestor != slot:
                ancestor = project.parent(ancestor)
            if ancestor and version.digest not in read_record(StoredVersion, path).record.ancestors:
                cause = f"{slot.name} would change, but the published {later.name} continues it"
                raise _refusal(cause, later.name)


def _refusal(cause: str, name: str) -> CheckFailed:
    return CheckFailed(
        f"{cause}. Undo the change, or make it under a new recipe name in params.yaml. To lift "
        f"the pin, run `grimm unpin {name}`"
    )


def pin(project: Project, *versions: Version) -> None:
    with lock(project.root / PINS):
        pins = read_pins(project) | {_key(version): version.digest for version in versions}
        write_json(project.root / PINS, dict(sorted(pins.items())))


def lift_pin(project: Project, name: str) -> None:
    with lock(project.root / PINS):
        pins = read_pins(project)
        if name not in pins:
            raise GrimmError(f"{name} is not pinned in {project.root / PINS}")
        kept = {
            key: digest for key, digest in pins.items() if key not in (name, name + _NUCLEOTIDES)
        }
        write_json(project.root / PINS, kept)
