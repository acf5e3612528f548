"""`grimm report` as a function."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from grimm.api.evaluate import evaluate
from grimm.api.locate import Located, PathLike, VersionLike, load, locate
from grimm.base.errors import GrimmError
from grimm.base.files import check_output_file, write_text
from grimm.evaluation.baselines import scored_baselines
from grimm.evaluation.results import Evaluation
from grimm.evaluation.truth import read_externals
from grimm.project.assessments import baseline_files
from grimm.project.layout import Project, external_files
from grimm.project.scores import read_evaluations, stored_files
from grimm.project.siblings import siblings_in
from grimm.project.versions import load_version
from grimm.reporting.contents import gather
from grimm.reporting.page import project_page, report_page
from grimm.similarity import Search

_TITLE = re.compile(r"\s*<!doctype html>.*? · GRIMM</title>".encode(), re.DOTALL)


def report(
    version: VersionLike | None = None,
    output: PathLike | None = None,
    *,
    previous: VersionLike | None = None,
    predictions: Sequence[PathLike] = (),
    external: Mapping[str, PathLike] | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> Path:
    """Write the page, by default to the version's name with .html, and return its path.

    It shows the baselines, the given `predictions`, and the project's stored results. Without
    a version, the page is the whole project's, by default project.html.
    """
    if version is None:
        if previous or predictions or external or search:
            raise GrimmError(
                "the project's page shows stored results only; name a version to use --previous, "
                "--predictions, --external or the options of a search"
            )
        return _project_report(Project.find(project), Path(output or "project.html"))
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
        from grimm.project.catalog.diff import changes_since  # DuckDB takes a while to import

        changes = changes_since(earlier, loaded)
    contents = gather(
        loaded,
        *nearest,
        evaluations=evaluations,
        changes=changes,
        siblings=siblings_in(found, slot.release) if found and slot else [],
        externals=read_externals(external_files(found, external), loaded),
        search=search,
    )
    write_text(path, report_page(contents))
    return path


def _project_report(project: Project, path: Path) -> Path:
    from grimm.project.overview import overview_of  # DuckDB takes a while to import

    check_output_file(path, _TITLE, "a report of GRIMM's")
    write_text(path, project_page(overview_of(project)))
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
