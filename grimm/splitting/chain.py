"""The settings that a version takes over from its parent, and the changes that it must refuse."""

from collections.abc import Collection
from typing import Any

import pyarrow.compute as pc

from grimm.base.arrays import Mask, numpy, positions, whole
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.members.wild_type import refuse_other_numbering, wild_letters
from grimm.core.old_formats import had_cluster_ids
from grimm.core.table import Table
from grimm.core.version import Version
from grimm.protocols.partitions import TEST
from grimm.schemas.recipe import Recipe
from grimm.sources.release import Release
from grimm.sources.roles import is_none

_NAMES = {"clusters": "cluster ids", "links": "links", "labels": "a label file", "mask": "a mask"}
# A download leaves up to this many entries of a batch to identity.
_FEW_WITHOUT_IDS = 5


def inherited_settings(parent: Version, given: Collection[str]) -> dict[str, Any]:
    """The parent's recipe, but for what the `given` settings and files replace."""
    earlier, own = parent.record.recipe, {"fresh", "imported_partitions"}
    if earlier.scheme.is_imported:  # it has no protocol to pass on, and one fold stands for any
        own |= {"protocol"} if earlier.folds > 1 else {"protocol", "folds"}
    if earlier.scheme.within_labels and earlier.identity is None and had_cluster_ids(parent):
        own.add("identity")  # that default holds only while there are ids
    own |= {"clusters", "mask"}.intersection(given)
    if "target" in given or "labels" in given:
        own |= {"target", "labels", "kind"}
    return earlier.model_dump(exclude=own)


def had(parent: Version) -> set[str]:
    """Which of clusters, links and a label file the parent was given."""
    found = {source.role for source in parent.record.release.sources} & {"links", "labels"}
    return found | {"clusters"} if had_cluster_ids(parent) else found


def check_release(
    parent: Version, release: Release, table: Table, kept: Mask, recipe: Recipe
) -> None:
    """`table` is the release's, with the roles that `recipe` gives it. It `kept` some rows."""
    refuse_forgetting(parent.name, had(parent), has(release, table, recipe))
    if recipe.identity is not None and table.roles.clusters:
        _refuse_outdated_clusters(parent, release, table, kept, table.roles.clusters)
    if (roles := parent.record.roles) and roles.several_members and table.roles.several_members:
        before, now = ([member.new for member in each.members] for each in (roles, table.roles))
        if before != now:
            raise GrimmError(f"cannot continue {parent.name}: other members had to be new in it")
    if parent.record.molecule != release.molecule:
        raise GrimmError(
            f"cannot continue {parent.name}: it holds {parent.record.molecule} sequences, "
            f"and {release.place} holds {release.molecule} sequences"
        )
    earlier = wild_letters(roles, parent.table, parent.history)
    refuse_other_numbering(
        table.place, wild_letters(table.roles, release.proteins), parent.name, earlier
    )
    if not pc.any(
        pc.is_in(release.proteins["accession"], whole(parent.table["accession"]))
    ).as_py():
        log.warning("%s has none of these ids, so only sequences tie the two.", parent.name)


def _refuse_outdated_clusters(
    parent: Version, release: Release, table: Table, kept: Mask, column: str
) -> None:
    """New members of old families would pass for families of their own, and be held out."""
    was_unnamed = numpy(pc.starts_with(parent.table["cluster"], "linked_"))
    lacks = is_blank(table.text(column))
    is_new = positions(release.proteins["accession"], parent.table["accession"]) < 0
    for rows, which in ((lacks[kept], "rows"), (lacks[kept & is_new], "new rows")):
        if was_unnamed.mean() < 0.5 and rows.sum() > max(len(rows) / 2, _FEW_WITHOUT_IDS):
            raise GrimmError(
                f"{table.place}: {rows.sum():,} of {len(rows):,} {which} have no id in '{column}', "
                f"though most of {parent.name} had one. Give each an id, a new one if it has no "
                "family, or give --clusters none to go on by identity alone"
            )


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
    found |= {"mask"} if recipe.mask else set()
    return found | {"clusters"} if table.roles.clusters or is_none(recipe.clusters) else found


def check_parent(parent: Version, recipe: Recipe) -> None:
    before = parent.record.recipe
    if not recipe.scheme.keeps_clusters:
        raise GrimmError(
            f"the {recipe.protocol} protocol ignores clusters, so it cannot continue a version"
        )
    parent.refuse_if_coding()
    settings = ["protocol", "folds", "validation_fold"]
    if before.scheme.is_imported:
        settings = ["folds"] if before.folds > 1 else []
        if (
            "test" in recipe.partitions
            and recipe.folds > 1
            and (
                before.partitions != recipe.partitions
                or before.folds == 1
                or ((parent.partitions == TEST).sum(axis=0) > 1).any()
            )
        ):
            raise GrimmError(
                f"cannot continue {parent.name} under {recipe.protocol}, which needs several folds "
                f"of {', '.join(recipe.partitions)} that test each record once. Use strict"
            )
    for setting in settings:
        if (was := getattr(before, setting)) != (now := getattr(recipe, setting)):
            option = f"--{setting.replace('_', '-')}"
            way = f"Give {option} {was}"
            if isinstance(was, bool):
                way = f"Give {option}" if was else f"Leave out {option}"
            raise GrimmError(
                f"cannot continue {parent.name}: it has {setting} {was}, not {now}. {way} "
                f"(in a project, set the recipe's `{setting}`), or split afresh"
            )


def changed_settings(parent: Version, recipe: Recipe, *, has_links: bool) -> list[str]:
    """A note, if the version is not made as its parent was."""
    before = parent.record.recipe
    changed = [key for key, value in recipe if value != getattr(before, key)]
    if has_links != any(source.role == "links" for source in parent.record.release.sources):
        changed.append("links")
    if before.scheme.is_imported or not changed:
        return []
    return [f"These settings differ from {parent.name}: {', '.join(changed)}."]
