"""`grimm diff`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from grimm.api.locate import Located, PathLike, VersionLike, locate
from grimm.core.renumbering import transfers_of
from grimm.core.targets import kind_of
from grimm.evaluation import SCORES_FORMAT
from grimm.evaluation.diff_summary import Diff, Summary
from grimm.project.catalog.diff import comparable, find_changes, label_names
from grimm.project.releases import release_table
from grimm.protocols.partitions import PARTITIONS, held_out
from grimm.similarity import Search
from grimm.sources.enzyme import read_enzyme

if TYPE_CHECKING:
    from grimm.evaluation.results import Evaluation

# Up to this many proteins, a baseline that is not stored takes a second or two to compute.
BASELINE_COMPUTED_UP_TO = 400


def diff(
    a: VersionLike,
    b: VersionLike,
    *,
    enzyme: PathLike | Sequence[PathLike] | None = None,
    baseline: bool | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> Diff:
    """What changed from `a` to `b`.

    ENZYME files, oldest first, name the EC numbers, and the last tells renumberings from new
    annotations. The summary has the homology baseline where it is stored or quick to compute;
    `baseline` asks for it always or never.
    """
    sides = [locate(version, project) for version in (a, b)]
    old, new = comparable(*(side.version for side in sides))
    paths = [enzyme] if isinstance(enzyme, str | Path) else enzyme or []
    given = [read_enzyme(Path(path)) for path in paths]
    before, after = (
        replace(version, transfers=transfers_of(given[-1])) if given else version
        for version in (old, new)
    )
    names = label_names([*filter(None, map(_stored_enzyme, sides)), *given], [old.terms, new.terms])
    moved = cache(lambda: _baseline_move(sides, baseline, search))
    return Diff(old, new, find_changes(before, after), names, moved)


def _stored_enzyme(side: Located) -> pa.Table | None:
    if side.project is None or side.slot is None or side.version.record.label_kind != "ec":
        return None
    return release_table(side.project, side.slot.release, "enzyme")


def _baseline_move(
    sides: list[Located], wanted: bool | None, search: Search | None
) -> Summary | None:
    if wanted is False:
        return None
    stored = [_stored_baseline(side) for side in sides]
    if len({found.format_version if found else SCORES_FORMAT for found in stored}) > 1:
        # An earlier GRIMM had other baselines and metrics, so its result compares with no other.
        stored = [e if e and e.format_version == SCORES_FORMAT else None for e in stored]
    to_compute = [side for side, found in zip(sides, stored, strict=True) if found is None]
    if not wanted and any(len(s.version.proteins) > BASELINE_COMPUTED_UP_TO for s in to_compute):
        return None
    before, after = (
        found or _computed_baseline(side, search) for side, found in zip(sides, stored, strict=True)
    )
    if before is None or after is None:
        return None
    from grimm.reporting.wording import title

    metric = after.metric
    scores = {
        name: [before.value(metric, name), after.value(metric, name)]
        for name in PARTITIONS
        if all(
            name in e.partitions and metric in e.partitions[name].metrics for e in (before, after)
        )
    }
    return {"metric": metric, "title": title(metric), "partitions": scores} if scores else None


def _stored_baseline(side: Located) -> "Evaluation | None":
    if side.project is None or side.slot is None:
        return None
    from grimm.project.scores import stored_homology

    return stored_homology(side.project, side.slot, side.version.digest)


def _computed_baseline(side: Located, search: Search | None) -> "Evaluation | None":
    from grimm.evaluation.baselines import scored_baselines

    kind = kind_of(side.version.record)
    if kind.metrics is None or not held_out(side.version.partitions).any():
        return None
    scored = scored_baselines(side.version, side.nearest(search)[0], {}, side.search(search))
    return scored["homology"].evaluation if "homology" in scored else None
