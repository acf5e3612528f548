"""A project's versions with their changes and stored results, for its page."""

from grimm.project.catalog.diff import changes_since
from grimm.project.catalog.query import run_query
from grimm.project.layout import Project
from grimm.project.pins import read_pins
from grimm.project.versions import built_versions, load_version
from grimm.reporting.overview import ListedVersion, Overview


def overview_of(project: Project) -> Overview:
    built, pins = built_versions(project), read_pins(project)
    results = run_query(project, "FROM leaderboard").to_pylist()
    versions = []
    for slot, stored in built.items():
        previous, changes = project.previous(slot), None
        # Versions of different molecules have no diff.
        if previous in built and built[previous].record.molecule == stored.record.molecule:
            changes = changes_since(load_version(project, previous), load_version(project, slot))
        own = [row for row in results if row["version"] == slot.name]
        versions.append(ListedVersion(stored.record, slot.name in pins, changes, own))
    return Overview(project.root.name, versions)
