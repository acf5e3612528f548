"""What a project records about the things that it has built."""

import hashlib
import json
from typing import Any, Literal

from grimm.schemas.manifest import Origin, Sha256, VersionRecord
from grimm.schemas.params import Name
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import Roles
from pydantic import BaseModel, ConfigDict, Field


def fingerprint(*inputs: Any) -> str:
    """A digest of JSON values, to tell later whether an output was built from the same."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


class StoredRelease(BaseModel):
    """A project's release.json."""

    format_version: Literal[1, 2, 3] = 3
    origin: Origin
    roles: Roles | None = Field(None, description="Formats 1 and 2 did not record them.")
    entry: dict[str, Any] | None = Field(None, description="The keys that say what to read.")
    continues: Sha256 | None = Field(None, description="The digest of the snapshot before it.")
    files: dict[str, Sha256]


class SplitInputs(BaseModel):
    """All that the user gave to a version. While these stay, the version is never split again."""

    recipe: dict[str, Any] = Field(description="The settings that are not at their defaults.")
    sources: dict[str, str] = Field(description="Each file's SHA-256, and how it is read.")
    parent: Sha256 | None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.model_dump(mode="json"))


def stated_settings(recipe: Recipe) -> dict[str, object]:
    """The settings that are not at their defaults, so that a new key changes no old version."""
    defaults = Recipe.model_construct(protocol=recipe.protocol).model_dump(mode="json")
    settings = recipe.model_dump(mode="json")
    stated = {key: value for key, value in settings.items() if value != defaults[key]}
    return {"protocol": recipe.protocol, **stated}


def split_sources(checksums: dict[str, str]) -> dict[str, str]:
    """Coding sequences follow their proteins, so they decide no split."""
    return {role: checksum for role, checksum in checksums.items() if role != "coding"}


class StoredVersion(BaseModel):
    """A project's version.json."""

    format_version: Literal[1, 2, 3] = 3
    record: VersionRecord
    inputs: SplitInputs
    pipeline: int = Field(description="The number of the pipeline that split it.")
    files: dict[str, Sha256]


class TrackedVersion(BaseModel):
    """What git holds of a version, at the top of its metrics file."""

    model_config = ConfigDict(extra="allow")

    recipe: Name
    release: Name
    digest: Sha256
    pipeline: int
    inputs: str | None = Field(description="Their fingerprint; null asks for a new split.")


class StoredFiles(BaseModel):
    """The record beside files that can be built again: an index, a nearest table, baselines."""

    format_version: Literal[2, 3] = 3
    place: str | None = Field(
        default=None, description="Its folder and name, which tell it from a user's copy."
    )
    inputs: str = Field(description="The fingerprint of what they were built from.")
    about: dict[str, Any] = {}
    files: dict[str, Sha256]
