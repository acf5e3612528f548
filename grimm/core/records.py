"""Settings and stored records, read into their models with one clear error."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from grimm.base.errors import GrimmError
from grimm.schemas.manifest import FORMAT_VERSION
from grimm.schemas.recipe import parse_identity

Model = TypeVar("Model", bound=BaseModel)
Choice = TypeVar("Choice", bound=str)
MAX_RECORD_BYTES = 16 << 20


def first_fault(error: ValidationError) -> tuple[list[str | int], str]:
    """The keys that lead to the first invalid value, and what is wrong with it."""
    faults = error.errors()
    # A misspelt key also makes the right one missing, and is the better clue.
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    causes = {"extra_forbidden": "not a known setting", "missing": "missing"}
    cause = causes.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return [key for key in fault["loc"] if key != "[key]"], cause


def parsed(model: type[Model], content: Any, place: str = "") -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        keys, cause = first_fault(error)
        raise GrimmError(
            ": ".join(filter(None, [place, ".".join(map(str, keys)), cause]))
        ) from None


def read_record(model: type[Model], path: Path) -> Model:
    """A JSON record that carries a `format_version`."""
    return parsed(model, read_content(path), str(path))


def stated_format(content: Any) -> int | None:
    stated = content.get("format_version") if isinstance(content, dict) else None
    return stated if isinstance(stated, int) else None


def read_content(path: Path) -> Any:
    """A record before it is parsed, for a caller that chooses the model by `stated_format`."""
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise GrimmError(f"{path}: larger than the limit of {MAX_RECORD_BYTES >> 20} MB")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise GrimmError(f"{path}: not valid JSON: {error}") from None
    stated = stated_format(content)
    if stated and stated > FORMAT_VERSION:
        raise GrimmError(
            f"{path}: format version {stated} is newer than this GRIMM reads ({FORMAT_VERSION}); "
            "upgrade GRIMM"
        )
    return content


def one_of(setting: str, value: str, choices: tuple[Choice, ...]) -> Choice:
    """The choice that `value` names, in any letter case."""
    for choice in choices:
        if choice == value.lower():
            return choice
    raise GrimmError(f"{setting}: '{value}' is not one of {', '.join(choices)}")


def identity_bound(written: float | str) -> float:
    """An identity for a command that cannot do without one."""
    try:
        identity = parse_identity(written)
    except ValueError as cause:
        raise GrimmError(f"identity: {str(cause).removesuffix(', or none')}") from None
    if identity is None:
        raise GrimmError("identity: none would link nothing; this needs a bound, such as 0.5")
    return identity
