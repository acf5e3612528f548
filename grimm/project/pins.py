"""Pins: the digests of the versions that were exported, kept in git."""

from pydantic import RootModel, ValidationError

from grimm.errors import CheckFailed, GrimmError
from grimm.files import lock, write_json
from grimm.project.layout import Project
from grimm.schemas.manifest import Sha256
from grimm.version import Version

PINS = "pins.json"


def read_pins(project: Project) -> dict[str, str]:
    path = project.root / PINS
    if not path.exists():
        return {}
    try:
        return RootModel[dict[str, Sha256]].model_validate_json(path.read_bytes()).root
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise GrimmError(f"{path}: not a JSON object of names and digests: {cause}") from None


def check_pin(project: Project, version: Version) -> None:
    pinned = read_pins(project).get(version.name, version.digest)
    if pinned != version.digest:
        raise CheckFailed(
            f"{version.name} was published with digest {pinned[:12]}, and would now have "
            f"{version.digest[:12]}. Undo the change, or make it under a new recipe name in "
            f"params.yaml. To lift the pin, run `grimm unpin {version.name}`"
        )


def set_pin(project: Project, name: str, digest: str | None) -> None:
    """Pin `name`, or lift its pin."""
    with lock(project.root / PINS):
        pins = read_pins(project)
        if digest:
            pins[name] = digest
        elif pins.pop(name, None) is None:
            raise GrimmError(f"{name} is not pinned in {project.root / PINS}")
        write_json(project.root / PINS, dict(sorted(pins.items())))
