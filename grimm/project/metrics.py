"""The figures that `dvc metrics show` prints and `dvc plots show` draws."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from grimm.base.arrays import sorted_by
from grimm.base.errors import GrimmError
from grimm.base.files import whole_file, write_json
from grimm.base.progress import log
from grimm.core.records import read_content
from grimm.evaluation.results import Evaluation
from grimm.project.layout import Project
from grimm.project.version_files import read_version_record
from grimm.project.versions import tracked_versions
from grimm.schemas.stored import fingerprint

# DVC prints a row for each file and a column for each key. With names of this length, and the four
# keys of the summary, its table is within 100 columns.
_LONGEST_NAME = 38
_DIVERSITY = pa.schema(
    {
        "version": pa.string(),
        "release": pa.string(),
        "identity": pa.float64(),
        "clusters": pa.int64(),
        "largest_cluster_share": pa.float64(),
        "testable_labels": pa.int64(),
    }
)


def write_diversity(project: Project) -> None:
    recipes = project.params.recipes
    sweep = (slot for slot in project.slots() if recipes[slot.recipe].by_identity_alone)
    records = (read_version_record(project, slot).record for slot in sweep)
    rows = [
        {"version": record.name, "release": record.release.name, "identity": record.recipe.identity}
        | record.counts.model_dump()
        for record in records
    ]
    table = sorted_by(pa.Table.from_pylist(rows, _DIVERSITY), "release", "identity", "version")
    with whole_file(project.diversity_file) as draft, draft.open("wb") as file:
        arrow_csv.write_csv(table, file)


def write_summary(project: Project, evaluations: Iterable[Evaluation]) -> None:
    """One small file for each version, and one for each model's score on it."""
    folder = project.summary_folder
    rows = {folder / _file_name(row["of"]): row for row in _summary(project, evaluations)}
    for path in folder.glob("*.json"):
        if path not in rows and _written_row(path):
            path.unlink()
    for path, row in rows.items():
        written = _written_row(path)
        if path.exists() and not written:
            log.warning("%s: no build put it there, so it stays in place of GRIMM's figures", path)
        elif written != row:
            write_json(path, row)


def _summary(project: Project, evaluations: Iterable[Evaluation]) -> Iterator[dict[str, Any]]:
    """From files that git holds. `of` is a list, so DVC leaves it out of its table."""
    versions = {slot.name: entry.model_dump() for slot, entry in tracked_versions(project).items()}
    for name, figures in versions.items():
        counts = {"clusters": figures.get("clusters"), "testable": figures.get("testable_labels")}
        yield {"of": [name], **counts}
    scores: dict[tuple[str, ...], dict[str, float]] = {}
    if project.baseline_metrics_file.is_file():
        for name, baselines in read_content(project.baseline_metrics_file).items():
            scores |= {(name, model): figure for model, figure in baselines.items()}
    for each in evaluations:
        for name, figures in versions.items():
            if each.version and each.version.digest == figures["digest"]:
                about = name, each.model, *_conditions(each, figures.get("folds"))
                scores.setdefault(about, {each.metric: each.value()})
    for about, figure in scores.items():
        for metric, score in figure.items():
            yield {"of": list(about), "metric": metric, "score": score}


def _conditions(evaluation: Evaluation, folds: int | None) -> Iterator[str]:
    """What keeps a score from being compared with the others on its version."""
    trained, scored = evaluation.trained_on, evaluation.version
    if trained and scored and trained.digest != scored.digest:
        yield f"from_{trained.name}"
    if len(evaluation.folds) != folds:
        yield f"fold_{'_'.join(map(str, evaluation.folds))}"
    if evaluation.zero_shot:
        yield "zero_shot"


def _file_name(about: list[str]) -> str:
    """A name that has to be changed or shortened gets a digest, so that no two are the same."""
    name = ".".join(re.sub(r"[^a-z0-9_-]+", "_", part.lower()) for part in about)
    if name.split(".") != about or len(name) > _LONGEST_NAME:
        room = _LONGEST_NAME - 7
        name = name if len(name) <= room else f"{name[: room // 2]}~{name[-(room // 2) :]}"
        name += f"~{fingerprint(about)[:6]}"
    return f"{name}.json"


def _written_row(path: Path) -> dict[str, Any] | None:
    """The file's content, if `write_summary` wrote it under this name."""
    try:
        row: dict[str, Any] = read_content(path)
        return row if _file_name(row["of"]) == path.name else None
    except (GrimmError, OSError, LookupError, TypeError, AttributeError):
        return None
