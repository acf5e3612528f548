"""`grimm report` as a function."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from grimm.base.errors import GrimmError
from grimm.base.files import check_output_file, write_text
from grimm.baselines.scored import scored_baselines
from grimm.evaluation.results import Evaluation
from grimm.project.assessments import baseline_files, stored_nearest
from grimm.project.layout import Project, Slot
from grimm.project.scores import read_evaluations, stored_files, stored_homology
from grimm.project.stored import NotBuilt
from grimm.project.versions import load_version, version_record
from grimm.reporting.contents import Sibling
from grimm.reporting.page import report_page
from grimm.similarity import Search
from grimm.workflows.evaluate import evaluate
from grimm.workflows.locate import Located, PathLike, VersionLike, load, locate
from grimm.workflows.truth import external_files, read_externals

_TITLE = re.compile(r"\s*<!doctype html>.*? · GRIMM</title>".encode(), re.DOTALL)


def report(
    version: VersionLike,
    output: PathLike | None = None,
    *,
    previous: VersionLike | None = None,
    predictions: Sequence[PathLike] = (),
    external: Mapping[str, PathLike] | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> Path:
    """Write the page, by default to the version's name with .html, and return its path.

    It shows the baselines, the given `predictions`, and the project's stored results.
    """
    located = locate(version, project)
    loaded = located.version
    loaded.refuse_if_coding()
    # A snapshot's name comes from its manifest, and must not choose a folder.
    path = Path(output or re.sub(r"\W", "_", loaded.name) + ".html")
    check_output_file(path, _TITLE, "a report of GRIMM's")
    earlier = load(previous, project=project) if previous else None
    nearest, search = located.nearest(search), located.search(search)
    located = replace(located, stored_nearest=lambda: nearest)
    evaluations = _baselines(located, external, search)
    evaluations += [_scored(file, version, external, search, project) for file in predictions]
    if located.project:
        evaluations += read_evaluations(stored_files(located.project, loaded.digest))
    found, slot = located.project, located.slot
    if earlier is None and found and slot and (before := found.previous(slot)):
        earlier = load_version(found, before)
    changes = None
    if earlier:
        from grimm.workflows.diff import changes_since  # DuckDB takes a while to import

        changes = changes_since(earlier, loaded)
    page = report_page(
        loaded,
        *nearest,
        evaluations=evaluations,
        changes=changes,
        siblings=siblings_in(found, slot.release) if found and slot else [],
        externals=read_externals(external_files(found, external), loaded),
        search=search,
    )
    write_text(path, page)
    return path


def _baselines(
    located: Located, external: Mapping[str, PathLike] | None, search: Search
) -> list[Evaluation]:
    version, project = located.version, located.project
    files = external_files(project, external)
    # Stored scores may be of other external sets, or lack the figures if GRIMM 0.1 made them.
    if project and project.pipeline != 1 and located.slot and not files:
        stored = baseline_files(project, located.slot, version.digest)
        if stored:
            return read_evaluations(stored)
    nearest, _ = located.nearest(search)
    scored = scored_baselines(version, nearest, read_externals(files, version), search)
    return [baseline.evaluation for baseline in scored.values()]


def _scored(
    file: PathLike,
    version: VersionLike,
    external: Mapping[str, PathLike] | None,
    search: Search | None,
    project: PathLike | None,
) -> Evaluation:
    try:
        return evaluate(
            file, version=version, external=external, search=search, project=project, store=False
        )
    except GrimmError as error:
        hint = " (an option of `grimm evaluate`, whose stored results the report shows)"
        raise GrimmError(f"{error}{hint if ' --' in str(error) else ''}") from None


class SiblingSlots(NamedTuple):
    """The versions that a report draws on: the sweep, and a split that ignores clusters."""

    shown: list[Slot]
    assessed: list[Slot]
    """Only their results are read. A recipe that is no longer assessed can have left files."""


def sibling_slots(project: Project, release: str) -> SiblingSlots:
    shown = [
        Slot(name, release)
        for name, recipe in project.params.recipes.items()
        if recipe.by_identity_alone or not recipe.scheme.keeps_clusters
    ]
    return SiblingSlots(shown, [slot for slot in shown if slot.recipe in project.params.assessed])


def siblings_in(project: Project, release: str) -> list[Sibling]:
    """Those that are built."""
    siblings, slots = [], sibling_slots(project, release)
    for slot in slots.shown:
        try:
            record = version_record(project, slot).record
        except NotBuilt:
            continue
        is_assessed = slot in slots.assessed
        if record.recipe.scheme.keeps_clusters:
            baseline = stored_homology(project, slot, record.digest) if is_assessed else None
            siblings.append(Sibling(record, baseline=baseline))
        elif is_assessed and (stored := stored_nearest(project, slot, record.digest)):
            table, _ = stored
            siblings.append(Sibling(record, nearest=table))
    return siblings
