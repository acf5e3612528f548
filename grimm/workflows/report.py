"""`grimm report` as a function, and as a stage."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.base.files import write_text
from grimm.evaluation.scoring import Scoring
from grimm.project.scores import read_evaluations, stored_files
from grimm.reporting.page import render
from grimm.similarity import Search
from grimm.workflows.baseline import scored_homology
from grimm.workflows.evaluate import read_model, score_subject
from grimm.workflows.locate import PathLike, VersionLike, load
from grimm.workflows.report_contents import gather
from grimm.workflows.subject import Subject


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

    It shows the homology baseline, the given `predictions`, and the project's stored results.
    """
    if output and Path(output).is_dir():
        raise GrimmError(f"{output}: is a folder; name a file")
    subject = Subject(version, external, search, project)
    loaded, earlier = subject.version, load(previous, project=project) if previous else None
    scored = scored_homology(subject)
    evaluations = [scored[1]] if scored else []
    for file in predictions:
        subject.require_labels()
        try:
            model = read_model(file, None, loaded.record.label_kind == "ec")
            evaluations.append(score_subject(subject, [model], loaded, None, Scoring()))
        except GrimmError as error:
            hint = " (an option of `grimm evaluate`, whose stored results the report shows)"
            raise GrimmError(f"{error}{hint if ' --' in str(error) else ''}") from None
    if subject.located:
        evaluations += read_evaluations(stored_files(subject.located[0], loaded.digest))
    # A snapshot's name comes from its manifest, and must not choose a folder.
    path = Path(output or re.sub(r"\W", "_", loaded.name) + ".html")
    write_text(path, render(gather(subject, evaluations, earlier)))
    return path
