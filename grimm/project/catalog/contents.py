"""What a catalog shows: a project's versions, or a single snapshot."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from grimm.core.version import Version
from grimm.evaluation.results import Evaluation
from grimm.schemas.manifest import VersionRecord
from grimm.sources.release import Release

# Goes up when the catalog's tables or views change, so that old files are rebuilt.
LAYOUT = 7


@dataclass(frozen=True)
class ShownVersion:
    record: VersionRecord
    load: Callable[[], Version]
    nearest: Callable[[], pa.Table | None]
    newest: bool
    """Whether its recipe's bare name means this version."""
    stamp: str
    """Changes whenever the version's rows in the catalog do."""
    columns_stamp: str
    """Equal for versions with the same proteins and the same columns of the user's."""


@dataclass(frozen=True)
class ShownRelease:
    name: str
    position: int
    previous: str | None
    sample: bool
    load: Callable[[], Release | None]
    """None if only its versions are left."""
    table: Callable[[str], pa.Table | None]
    """Its `coding` or `enzyme` table alone, if it has that."""
    stamp: str
    """Changes whenever the release's rows in the catalog do."""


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
        stamp, origin = version.digest, version.record.release.name
        shown = ShownVersion(version.record, lambda: version, lambda: nearest, False, stamp, stamp)
        release = ShownRelease(origin, 1, None, False, lambda: None, lambda _: None, origin)
        return cls([shown], [release], list, stamp)
