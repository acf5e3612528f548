"""The stage that gives each assessed version its nearest train proteins, baselines and report."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.base.files import sha256, write_bytes, write_json, write_text
from grimm.base.progress import progress
from grimm.evaluation import METHOD
from grimm.evaluation.baselines import scored_baselines
from grimm.evaluation.truth import read_externals
from grimm.project.assessments import (
    baseline_files,
    baselines_record_file,
    nearest_record_file,
    stored_nearest,
)
from grimm.project.layout import Project, Slot, external_files
from grimm.project.scores import read_evaluations, rounded, write_evaluation
from grimm.project.siblings import sibling_slots
from grimm.project.stages.assessed import AssessedRelease
from grimm.project.stages.external import remove_unlisted_notes
from grimm.project.stages.leftovers import keep_only
from grimm.project.stages.nearest import build_nearest
from grimm.project.stored import files_record, is_current, write_files_record
from grimm.project.version_files import VERSION_RECORD
from grimm.project.versions import all_slots
from grimm.reporting.page import report_page
from grimm.schemas.engine import Engine
from grimm.schemas.stored import fingerprint

# NumPy, Arrow and DuckDB leave the interpreter free for about half of a step.
_AT_ONCE = 2


def assess(project: Project) -> None:
    remove_unlisted_notes(project)
    assessed: dict[Slot, str] = {}
    for name in project.params.releases:
        release = AssessedRelease(project, name)
        build_nearest(release)
        with progress(f"Assessing {name}", 2 * len(release.records), "steps") as bar:
            # A report shows the baselines of the other recipes too.
            for step in (_build_baselines, _build_report):
                with ThreadPoolExecutor(_AT_ONCE) as pool:
                    for _ in pool.map(partial(step, release), release.records):
                        bar.update()
        assessed |= {slot: stored.record.digest for slot, stored in release.records.items()}
    _remove_others(project, list(assessed))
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
    for name, (tsv, evaluation) in scored.items():
        prefix = "" if name == "homology" else f"{name}."
        table, scores = (project.baseline_file(slot, prefix + end) for end in ("tsv", "json"))
        write_bytes(table, tsv)
        write_evaluation(scores, evaluation)
        paths += [table, scores]
    write_files_record(record, inputs, paths, digest=version.digest)


def _report_record_file(project: Project, slot: Slot) -> Path:
    return project.report_file(slot).with_suffix(".json")


def _build_report(release: AssessedRelease, slot: Slot) -> None:
    """With the baselines alone, so that storing a result does not put the stage out of date."""
    project, record = release.project, _report_record_file(release.project, slot)
    previous = project.previous(slot)
    compared = [slot, *([previous] if previous else [])]
    siblings = sibling_slots(project, slot.release)
    inputs = fingerprint(
        _software(),
        _version_checksums(project, compared + siblings.shown),
        _checksums(
            *(baselines_record_file(project, each) for each in compared + siblings.assessed)
        ),
    )
    if is_current(record, inputs):
        return
    version = release.version(slot)
    # One more threshold changes every report, but not its costliest part.
    about: dict[str, Any] = {
        "compared": fingerprint(_software(), _version_checksums(project, compared))
    }
    earlier = files_record(record) if is_current(record) else None
    if earlier and earlier.about.get("compared") == about["compared"]:
        about = earlier.about
    else:
        about["changes"] = release.changes(slot)
    page = report_page(
        version,
        *_nearest(release, slot),
        evaluations=read_evaluations(baseline_files(project, slot, version.digest)),
        changes=about["changes"],
        siblings=release.siblings,
        externals=read_externals(external_files(project), version),
        search=release.search(slot),
    )
    write_text(project.report_file(slot), page)
    write_files_record(record, inputs, [project.report_file(slot)], **about)


@cache
def _software() -> list[str]:
    return [installed_version("grimm-bench")]


def _version_checksums(project: Project, slots: list[Slot]) -> list[str]:
    return _checksums(*(project.version_folder(slot) / VERSION_RECORD for slot in slots))


def _remove_others(project: Project, assessed: list[Slot]) -> None:
    """A published version that params.yaml has lost keeps what is still whole."""
    published = [slot for slot in all_slots(project) if slot not in project.slots()]
    for folder, record_file in (
        (project.nearest_folder, nearest_record_file),
        (project.baselines_folder, baselines_record_file),
        (project.reports_folder, _report_record_file),
    ):
        records = [record_file(project, slot) for slot in assessed]
        records += filter(is_current, (record_file(project, slot) for slot in published))
        wanted = []
        for record in records:
            if stored := files_record(record):
                wanted += [record, *(record.parent / name for name in stored.files)]
        keep_only(folder, wanted)


def _write_metrics(project: Project, digests: dict[Slot, str]) -> None:
    metrics = {}
    for slot, digest in digests.items():
        evaluations = read_evaluations(baseline_files(project, slot, digest))
        metrics[slot.name] = {e.model: {e.metric: e.value()} for e in evaluations}
    write_json(project.baseline_metrics_file, rounded(metrics))
