"""What a catalog shows: a project's versions, or a single snapshot. Its stamp dates a file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from grimm.base.files import sha256
from grimm.core.version import Version
from grimm.evaluation.results import Evaluation
from grimm.project.assessments import (
    baseline_files,
    baselines_record,
    nearest_record,
    stored_nearest,
)
from grimm.project.layout import Project, Slot
from grimm.project.releases import load_with_coding, release_table, stored_checksums
from grimm.project.scores import read_evaluations, stored_files
from grimm.project.version_files import SEQUENCES, read_version_files, stored_partition_views
from grimm.project.versions import built_versions, find_slot
from grimm.schemas.manifest import VersionRecord
from grimm.schemas.params import NO_RELEASE
from grimm.schemas.stored import StoredVersion, fingerprint
from grimm.sources.release import Release

# Goes up when the catalog's tables or views change, so that old files are rebuilt.
LAYOUT = 10


@dataclass(frozen=True)
class ShownVersion:
    record: VersionRecord
    load: Callable[[], Version]
    nearest: Callable[[], pa.Table | None]
    views: Callable[[], str | None]
    """The partitions as a project's views.sql defines them. A snapshot's SQL is never taken."""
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
class CatalogInputs:
    """Nothing is loaded until the catalog is built, since most queries find it up to date."""

    versions: list[ShownVersion]
    releases: list[ShownRelease]
    """Every release that a version names, oldest first."""
    evaluations: Callable[[], list[Evaluation]]
    stamp: str
    """Changes whenever the contents do."""

    @classmethod
    def of_version(cls, version: Version, nearest: pa.Table | None) -> "CatalogInputs":
        stamp, origin = version.digest, version.record.release.name
        shown = ShownVersion(
            version.record, lambda: version, lambda: nearest, lambda: None, False, stamp, stamp
        )
        release = ShownRelease(origin, 1, None, False, lambda: None, lambda _: None, origin)
        return cls([shown], [release], list, stamp)


def contents_of(project: Project) -> CatalogInputs:
    built = built_versions(project)
    digests = {slot: stored.record.digest for slot, stored in built.items()}
    # A recipe's bare name never falls back past an outdated version.
    newest = {find_slot(project, recipe) for recipe in {slot.recipe for slot in built}}
    versions = [_version(project, slot, stored, slot in newest) for slot, stored in built.items()]
    releases = _releases(project, versions)
    results = stored_files(project)

    def evaluations() -> list[Evaluation]:
        baselines = (baseline_files(project, slot, digest) for slot, digest in digests.items())
        return read_evaluations([*(path for paths in baselines for path in paths), *results])

    baselines = [baselines_record(project, slot, digest) for slot, digest in digests.items()]
    stamp = fingerprint(
        LAYOUT,
        sorted(newest),
        [each.stamp for each in releases],
        [each.stamp for each in versions],
        [record.files for record in baselines if record],
        [sha256(path) for path in results],
    )
    return CatalogInputs(versions, releases, evaluations, stamp)


def _version(project: Project, slot: Slot, stored: StoredVersion, newest: bool) -> ShownVersion:
    nearest = nearest_record(project, slot, stored.record.digest)
    rows = stored.files.get(SEQUENCES, stored.record.digest)  # format 1 has no such file
    return ShownVersion(
        stored.record,
        partial(read_version_files, project, slot, stored),
        partial(_nearest, project, slot, stored.record.digest),
        partial(stored_partition_views, project, slot, stored),
        newest,
        stamp=fingerprint(stored.model_dump(mode="json"), nearest.files if nearest else None),
        columns_stamp=fingerprint(rows, stored.files.get("columns.parquet")),
    )


def _nearest(project: Project, slot: Slot, digest: str) -> pa.Table | None:
    stored = stored_nearest(project, slot, digest)
    return stored[0] if stored else None


def _releases(project: Project, versions: list[ShownVersion]) -> list[ShownRelease]:
    """Those that only a published version still names come first."""
    listed, named = project.params.releases, {each.record.release.name for each in versions}
    shown = []
    for position, name in enumerate([*sorted(named - listed.keys()), *listed], 1):
        if name not in named:
            continue
        entry = listed.get(name)
        previous = entry.previous if entry and entry.previous != NO_RELEASE else None
        row = name, position, previous, bool(entry and entry.sample)
        if files := stored_checksums(project, name) if entry else None:
            load = partial(load_with_coding, project, name)
            table = partial(release_table, project, name)
            shown.append(ShownRelease(*row, load, table, fingerprint(row, files)))
        else:
            own = [each.stamp for each in versions if each.record.release.name == name]
            stamp = fingerprint(row, own)
            shown.append(ShownRelease(*row, lambda: None, lambda _: None, stamp))
    return shown
