"""What a project records about the things that it has built."""

from typing import Literal

from grimm.schemas.manifest import Origin, Sha256, VersionRecord
from pydantic import BaseModel


class StoredRelease(BaseModel):
    """A project's release.json."""

    format_version: Literal[1] = 1
    origin: Origin
    files: dict[str, Sha256]


class StoredVersion(BaseModel):
    """A project's version.json."""

    format_version: Literal[1] = 1
    record: VersionRecord
    release_files: dict[str, Sha256]
    files: dict[str, Sha256]
