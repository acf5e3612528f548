"""The stage that gives each assessed version its nearest train proteins, baselines and report."""

from importlib.metadata import version as installed_version
from pathlib import Path

import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.base.files import sha256, write_json, write_text
from grimm.base.progress import progress
from grimm.baselines.predict import write_predictions
from grimm.baselines.scored import scored_baselines
from grimm.evaluation import METHOD
from grimm.pipeline.assessed import AssessedRelease
from grimm.pipeline.leftovers import keep_only
from grimm.pipeline.nearest import build_nearest
from grimm.project.assessments import (
    baseline_files,
    baselines_record_file,
    nearest_record_file,
    stored_nearest,
)
from grimm.project.layout import Project, Slot
from grimm.project.scores import read_evaluations, rounded, write_evaluation
from grimm.project.stored import files_record, is_current, write_files_record
from grimm.project.version_files import VERSION_RECORD, read_version_record
from grimm.project.versions import all_slots
from grimm.schemas.engine import Engine
from grimm.schemas.stored import fingerprint
from grimm.workflows.locate import Located
from grimm.workflows.report import page_of
from grimm.workflows.truth import external_files, read_externals


def assess(project: Project) -> None:
    keep_only(project.external_folder, map(project.external_file, project.params.external))
    assessed: list[Slot] = []
    for name in project.params.releases:
        release = AssessedRelease(project, name)
        build_nearest(release)
        with progress(f"Assessing {name}", 2 * len(release.records), "steps") as bar:
            # A report shows the baselines of the other recipes too.
            for step in (_build_baselines, _build_report):
                for slot in release.records:
                    step(release, slot)
                    bar.update()
        assessed += release.records
    published = [slot for slot in all_slots(project) if slot not in project.slots()]
    _remove_others(project, [*published, *assessed])
    _write_metrics(project, assessed)


def _nearest(release: AssessedRelease, slot: Slot) -> tuple[pa.Table, Engine]:
    stored = stored_nearest(release.project, slot, release.records[slot].record.digest)
    if stored is None:
        raise GrimmError(f"{release.project.nearest_file(slot)}: changed during the build")
    return stored


def _checksums(*paths: Path) -> list[str]:
    """Records list their files' checksums, so a record's own stands for them all."""
    return [sha256(path) for path in paths if path.is_file()]


def _build_baselines(release: AssessedRelease, slot: Slot) -> None:
    project, record = release.project, baselines_record_file(release.project, slot)
    read = _checksums(
        project.version_folder(slot) / VERSION_RECORD,
        nearest_record_file(project, slot),
        *map(project.external_file, project.params.external),
    )
    inputs = fingerprint(METHOD, list(project.params.external), read)
    if is_current(record, inputs):
        return
    version = release.version(slot)
    externals = read_externals(external_files(project), version)
    nearest, _ = _nearest(release, slot)
    scored = scored_baselines(version, nearest, externals, release.search(slot))
    paths = []
    for name, (predictions, evaluation) in scored.items():
        prefix = "" if name == "homology" else f"{name}."
        table, scores = (project.baseline_file(slot, prefix + end) for end in ("tsv", "json"))
        write_predictions(table, predictions)
        write_evaluation(scores, evaluation)
        paths += [table, scores]
    write_files_record(record, inputs, paths, digest=version.digest)


def _report_record_file(project: Project, slot: Slot) -> Path:
    return project.report_file(slot).with_suffix(".json")


def _build_report(release: AssessedRelease, slot: Slot) -> None:
    """With the baselines alone, so that storing a result does not put the stage out of date."""
    project, record = release.project, _report_record_file(release.project, slot)
    previous = project.previous(slot)
    shown = [slot, *_shown_beside(release, slot), *([previous] if previous else [])]
    read = _checksums(
        *(project.version_folder(each) / VERSION_RECORD for each in shown),
        *(
            baselines_record_file(project, each)
            for each in shown
            if each.recipe in project.params.assessed
        ),
    )
    inputs = fingerprint([installed_version(name) for name in ("grimm-bench", "plotly")], read)
    if is_current(record, inputs):
        return
    version = release.version(slot)
    located = Located(version, project, slot, lambda: _nearest(release, slot))
    baselines = read_evaluations(baseline_files(project, slot, version.digest))
    write_text(project.report_file(slot), page_of(located, baselines, release.search(slot)))
    write_files_record(record, inputs, [project.report_file(slot)])


def _shown_beside(release: AssessedRelease, slot: Slot) -> list[Slot]:
    """The versions that a report may draw on: the threshold sweep and the random split."""
    return [
        Slot(name, slot.release)
        for name, recipe in release.project.params.recipes.items()
        if recipe.by_identity_alone or not recipe.scheme.keeps_clusters
    ]


def _remove_others(project: Project, slots: list[Slot]) -> None:
    for folder, record_file in (
        (project.nearest_folder, nearest_record_file),
        (project.baselines_folder, baselines_record_file),
        (project.reports_folder, _report_record_file),
    ):
        wanted = []
        for record in (record_file(project, slot) for slot in slots):
            if is_current(record) and (stored := files_record(record)):
                wanted += [record, *(record.parent / name for name in stored.files)]
        keep_only(folder, wanted)


def _write_metrics(project: Project, slots: list[Slot]) -> None:
    metrics = {}
    for slot in slots:
        digest = read_version_record(project, slot).record.digest
        evaluations = read_evaluations(baseline_files(project, slot, digest))
        metrics[slot.name] = {e.model: {e.metric: e.value()} for e in evaluations}
    write_json(project.baseline_metrics_file, rounded(metrics))
