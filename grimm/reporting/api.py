"""`grimm report` as a function, and as a stage."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from grimm.baselines.predict import scored_homology
from grimm.errors import GrimmError
from grimm.evaluation.api import read_model, score_subject
from grimm.evaluation.scoring import Scoring
from grimm.evaluation.store import current_baseline, read_evaluations, stored_files
from grimm.evaluation.subject import Subject
from grimm.files import whole_folder, write_json, write_text
from grimm.locate import PathLike, VersionLike, load
from grimm.project.layout import Project, Slot
from grimm.reporting.material import gather
from grimm.reporting.page import render
from grimm.similarity import Search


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


def build_reports(project: Project, release: str) -> None:
    """With the baseline alone, so that storing a result does not put the stage out of date."""
    with whole_folder(project.data / "reports" / release) as draft:
        write_json(draft / "_index.json", project.params.assessed)  # DVC keeps no empty folder
        for slot in (Slot(recipe, release) for recipe in project.params.assessed):
            subject = Subject(slot.name, project=project.root)
            baseline = current_baseline(project, slot, subject.version.digest)
            material = gather(subject, [baseline] if baseline else [], None)
            write_text(draft / f"{slot.recipe}.html", render(material))
