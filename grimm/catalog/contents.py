"""What a catalog shows: a project's versions, or a single snapshot."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from grimm.evaluation.results import Evaluation
from grimm.model.version import Version
from grimm.schemas.manifest import VersionRecord
from grimm.sources.release import Release

# Goes up when the catalog's tables or views change, so that old files are rebuilt.
LAYOUT = 4


@dataclass(frozen=True)
class ShownVersion:
    record: VersionRecord
    load: Callable[[], Version]
    nearest: Callable[[], pa.Table | None]
    newest: bool
    """Whether its recipe's bare name means this version."""


@dataclass(frozen=True)
class ShownRelease:
    name: str
    position: int
    previous: str | None
    sample: bool
    load: Callable[[], Release | None]
    """None if only its versions are left."""


@dataclass(frozen=True)
class Contents:
    """Nothing is loaded until the catalog is built, since most queries find it up to date."""

    versions: list[ShownVersion]
    releases: list[ShownRelease]
    """Every release that a version names, oldest first."""
    evaluations: Callable[[], list[Evaluation]]
    stamp: str
    """Changes whenever the contents do."""

    @classmethod
    def of_version(cls, version: Version, nearest: pa.Table | None) -> "Contents":
        shown = ShownVersion(version.record, lambda: version, lambda: nearest, newest=False)
        release = ShownRelease(version.record.release.name, 1, None, False, lambda: None)
        return cls([shown], [release], list, version.digest)
