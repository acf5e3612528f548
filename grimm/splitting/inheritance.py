"""What a version takes over from the one that it continues, and what it must not forget."""

from collections.abc import Collection
from typing import Any

import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.model.table import Table
from grimm.model.version import Version
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import Roles
from grimm.sources.release import Release
from grimm.sources.roles import is_none

_NAMES = {"clusters": "cluster ids", "links": "links", "labels": "label file"}


def inherited_settings(parent: Version, given: Collection[str]) -> dict[str, Any]:
    """The parent's recipe, but for what the `given` settings and files replace."""
    earlier, own = parent.record.recipe, {"fresh", "imported_partitions"}
    if earlier.scheme.is_imported:  # it has no protocol to pass on, and one fold stands for any
        own |= {"protocol"} if earlier.folds > 1 else {"protocol", "folds"}
    if "clusters" in given:
        own.add("clusters")
    if "target" in given or "labels" in given:
        own |= {"target", "labels", "kind"}
    return earlier.model_dump(exclude=own)


def earlier_roles(parent: Version) -> Roles:
    """Formats 1 and 2 did not record roles, but their recipes name some."""
    record = parent.record
    return record.roles or Roles(target=record.recipe.target_columns, kind=record.label_kind)


def had(parent: Version) -> set[str]:
    """Which of clusters, links and a label file the parent was given."""
    found = {source.role for source in parent.record.release.sources} & {"links", "labels"}
    if roles := parent.record.roles:
        has_ids = roles.clusters is not None
    else:  # a cluster without a given id is named after its first member
        has_ids = not pc.all(pc.starts_with(parent.proteins["cluster"], "linked_")).as_py()
    return found | {"clusters"} if has_ids else found


def refuse_forgetting(parent: str, before: Collection[str], now: Collection[str]) -> None:
    """`now` is what the next release has, or is said to be without."""
    for role in (role for role in _NAMES if role in before and role not in now):
        way = "the name of a column" if role == "labels" else "none to go on without"
        raise GrimmError(
            f"{parent} had {_NAMES[role]}, and the data that continue it have none. Give --{role} "
            f"with the file, or with {way}. In params.yaml, give the release `{role}: FILE` or "
            f"`{role}: none`"
        )


def has(release: Release, table: Table, recipe: Recipe) -> set[str]:
    """What `refuse_forgetting` counts for a release under a recipe."""
    found = {source.role for source in release.origin.sources} | {*release.without}
    return found | {"clusters"} if table.roles.clusters or is_none(recipe.clusters) else found


def refuse_other_keys(parent: Version, table: Table, id: str | None, sequence: str | None) -> None:
    """Without recorded roles, only the parent's rows tell that it was read by other columns."""
    if parent.record.roles:
        return
    had_ids = not pc.all(pc.starts_with(parent.proteins["accession"], "seq_")).as_py()
    roles, carried = table.roles, parent.columns.column_names
    for option, given, differs in (
        ("--id", id, roles.id in carried or (had_ids and roles.id is None)),
        ("--sequence", sequence, roles.sequence in carried),
    ):
        if differs and not given:
            raise GrimmError(
                f"{table.place}: {parent.name} was read with another {option} than this table "
                f"would be, and did not record which. Give {option}"
            )
