"""A project's contents, until the stamp provides them."""

from functools import partial

from grimm.base.files import read_parquet
from grimm.catalog import stamp
from grimm.catalog.contents import LAYOUT, Contents, ShownRelease, ShownVersion
from grimm.project.layout import Project
from grimm.project.load import load_release, load_version
from grimm.project.scores import read_evaluations


def contents_of(project: Project) -> Contents:
    old = stamp.contents_of(project)
    versions = [
        ShownVersion(
            stored.record,
            partial(load_version, project, slot),
            partial(read_parquet, project.nearest_file(slot))
            if project.nearest_file(slot) in old.extras["nearest"]
            else lambda: None,
            slot in old.newest,
        )
        for slot, stored in old.versions.items()
    ]
    releases = [
        ShownRelease(
            name,
            position,
            None if entry.previous == "none" else entry.previous,
            entry.sample,
            partial(load_release, project, name),
        )
        for position, (name, entry) in enumerate(project.params.releases.items(), 1)
        if any(slot.release == name for slot in old.versions)
    ]
    evaluations = partial(read_evaluations, old.evaluations)
    return Contents(versions, releases, evaluations, f"{old.stamp}{LAYOUT}")
