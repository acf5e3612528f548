"""`grimm report` as a function."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from grimm.base.errors import GrimmError
from grimm.base.files import write_text
from grimm.baselines.scored import scored_baselines
from grimm.evaluation.results import Evaluation
from grimm.project.layout import Slot
from grimm.project.load import NotBuilt, load_version, version_record
from grimm.project.scores import current_baseline, read_evaluations, stored_files
from grimm.reporting.contents import Sibling
from grimm.reporting.page import report_page
from grimm.similarity import Search
from grimm.workflows.diff import diff
from grimm.workflows.evaluate import evaluate
from grimm.workflows.locate import Located, PathLike, VersionLike, load, locate
from grimm.workflows.truth import external_files, read_externals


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
    if output and Path(output).is_dir():
        raise GrimmError(f"{output}: is a folder; name a file")
    located = locate(version, project)
    loaded, own_search = located.version, located.search(search)
    if loaded.is_coding:
        raise GrimmError(f"{version}: holds nucleotides; use the same version's proteins")
    changes = _changes(located, previous, project)
    externals = read_externals(external_files(located.project, external), loaded)
    nearest, engine = located.nearest(search)
    baselines = scored_baselines(loaded, nearest, externals, own_search)
    evaluations = [baseline.evaluation for baseline in baselines.values()]
    evaluations += [_scored(file, version, external, search, project) for file in predictions]
    if located.project:
        evaluations += read_evaluations(stored_files(located.project, loaded.digest))
    page = report_page(
        loaded,
        nearest,
        engine,
        evaluations=evaluations,
        changes=changes,
        siblings=list(_siblings(located, search)),
        externals=externals,
        search=own_search,
    )
    # A snapshot's name comes from its manifest, and must not choose a folder.
    path = Path(output or re.sub(r"\W", "_", loaded.name) + ".html")
    write_text(path, page)
    return path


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


def _changes(
    located: Located, previous: VersionLike | None, project: PathLike | None
) -> dict[str, Any] | None:
    """Since `previous`, or else since the release before in the project."""
    if previous:
        earlier = load(previous, project=project)
    elif located.project and located.slot and (slot := located.project.previous(located.slot)):
        earlier = load_version(located.project, slot)
    else:
        return None
    return diff(earlier, located.version, baseline=False).summary()


def _siblings(located: Located, search: Search | None) -> Iterator[Sibling]:
    project = located.project
    if project is None or located.slot is None:
        return
    for recipe in project.params.recipes:
        slot = Slot(recipe, located.slot.release)
        try:
            record = version_record(project, slot).record
        except NotBuilt:
            continue
        nearest = None
        if record.recipe.protocol == "random" and recipe in project.params.assessed:
            nearest, _ = locate(slot.name, project.root).nearest(search)
        yield Sibling(record, current_baseline(project, slot, record.digest), nearest)
