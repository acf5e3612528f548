"""Bring a project to the installed GRIMM, whole or not at all. No version is split again."""

import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.base.files import Change, unfinished_change, whole_change, write_json, write_text
from grimm.base.progress import log
from grimm.core import old_formats
from grimm.project.assessments import (
    baselines_record,
    nearest_record,
)
from grimm.project.first_release import version_sources
from grimm.project.layout import (
    LOCK_FILE,
    PINS,
    PIPELINE,
    PIPELINE_FILE,
    STAGE_COMMAND,
    TEMPLATE,
    Project,
    Slot,
)
from grimm.project.params import PARAMS, document_text, read_document
from grimm.project.pins import protected_slots, read_pins
from grimm.project.stored import refuse_other_files, write_checked_record
from grimm.project.tracked import outputs_unlike_the_lock
from grimm.project.version_files import (
    is_copy,
    read_version_files,
    read_version_record,
    write_version_files,
)
from grimm.project.versions import tracked_versions, version_metrics
from grimm.schemas.stored import StoredFiles

# What pipeline 1 had, and today's has not.
_RETIRED_FILES = (
    "data/parents",
    "data/versions/none",
    "data/baselines/_external",
    *(f"data/{folder}/.gitignore" for folder in ("baselines", "nearest", "reports")),
)
_RETIRED_COMMENT = re.compile(r"\n# Leave these unless GRIMM asks.*\n")
_RETIRED_IGNORES = ("/versions/*", "!/versions/none/")


@dataclass(frozen=True)
class Upgrade:
    changed: bool
    kept: list[str]
    """The versions that an earlier GRIMM split, and that stay as they are."""
    to_rebuild: list[str]


def upgrade(*versions: str, rebuild: bool = False, project: str | Path | None = None) -> Upgrade:
    """With `rebuild`, the named `versions` of an earlier GRIMM are given up, by default all.

    The next build splits them again, or deletes those that params.yaml no longer asks for.
    Published versions, and those that they continue, are kept even then.
    """
    if versions and not rebuild:
        raise GrimmError(
            f"an upgrade is of the whole project; to give up {versions[0]}, add --rebuild"
        )
    root = unfinished_change(Path(project or ".")) or Project.find(project).root
    with whole_change(root) as change:
        found = Project(root)  # an upgrade that was killed has just been undone
        _ = found.params
        outdated, converts = found.pipeline != PIPELINE, found.pipeline == 1
        if converts:
            metrics = _convert_versions(found, change, rebuild and not versions)
            _remove_retired_files(found, change, metrics)
        else:
            metrics = _earlier_versions(found)
        if outdated:
            _replace_pipeline(found, change)
        given_up = _given_up(found, list(metrics), versions) if rebuild else []
        kept: list[str] = []
        to_rebuild: list[str] = []
        for slot, figures in metrics.items():
            if slot in given_up:
                figures = figures | {"inputs": None}
            (kept if figures["inputs"] else to_rebuild).append(slot.name)
            if converts or rebuild:
                write_json(change.draft(found.version_metrics_file(slot.name)), figures)
    _untrack_retired_files(root)
    if metrics and "versions" not in _locked_stages(root):
        _hand_to_dvc(found)
    return Upgrade(outdated, kept, to_rebuild)


def _given_up(project: Project, earlier: list[Slot], names: Sequence[str]) -> list[Slot]:
    published = {slot.name: name for slot, name in protected_slots(project).items()}
    published |= {name: name for name in read_pins(project)}
    for name in names:
        if name not in (slot.name for slot in earlier):
            raise GrimmError(
                f"'{name}' is no version that an earlier GRIMM split; those are: "
                f"{', '.join(slot.name for slot in earlier) or 'none'}"
            )
        if name in published:
            raise GrimmError(f"a pin keeps {name}; first run `grimm unpin {published[name]}`")
    chosen = [slot for slot in earlier if slot.name in names] or earlier
    return [slot for slot in chosen if slot.name not in published]


def _earlier_versions(project: Project) -> dict[Slot, dict[str, object]]:
    tracked = tracked_versions(project).items()
    return {slot: entry.model_dump() for slot, entry in tracked if entry.pipeline != PIPELINE}


def _convert_versions(
    project: Project, change: Change, rebuild: bool
) -> dict[Slot, dict[str, object]]:
    """Write each version in today's format, and return what git is to hold of it.

    Only those of pipeline 1 need this: their sequences lie in the release, which is read again.
    """
    _require_built_versions(project, rebuild)
    metrics, protected = {}, protected_slots(project)
    for slot in project.stored_slots():
        folder = project.version_folder(slot)
        try:
            stored = read_version_record(project, slot)
            if is_copy(slot, stored.record):
                continue
            version = read_version_files(project, slot, stored)
        except GrimmError:
            if slot in protected or not (rebuild or _is_superseded(project, slot)):
                raise
            _record_assessments(project, change, slot, "given up")
            continue
        draft = change.draft(folder)
        stored = write_version_files(draft, version, stored.inputs, stored.pipeline)
        refuse_other_files(folder, draft)
        metrics[slot] = version_metrics(stored)
        _record_assessments(project, change, slot, version.digest)
    return metrics


def _record_assessments(project: Project, change: Change, slot: Slot, digest: str) -> None:
    """Pipeline 1 kept no records of these files. They serve until the next build replaces them."""
    # This record lets the next build replace the file, and lets nothing read it.
    unchecked = StoredFiles(inputs="", about={"digest": None}, files={})
    for file, record, content in (
        (
            project.nearest_file(slot),
            project.nearest_record_file(slot),
            nearest_record(project, slot, digest),
        ),
        (
            project.baseline_file(slot, "json"),
            project.baselines_record_file(slot),
            baselines_record(project, slot, digest),
        ),
        (project.report_file(slot), project.report_record_file(slot), None),
    ):
        if file.is_file():
            write_checked_record(change.draft(record), content or unchecked)


def _is_superseded(project: Project, slot: Slot) -> bool:
    """Whether the user has removed the version or changed its source since it was built."""
    if slot not in project.slots():
        return True
    built = read_version_record(project, slot).inputs.sources
    return version_sources(project, slot, read_files=True) not in (None, built)


def _locked_stages(root: Path) -> dict[str, object]:
    lock = root / LOCK_FILE
    return read_document(lock).get("stages", {}) if lock.is_file() else {}


def _require_built_versions(project: Project, rebuild: bool) -> None:
    """A version that dvc.lock names cannot be made again, so it must be here as it was built."""
    changed, pins = outputs_unlike_the_lock(project), read_pins(project)
    locked = []
    for stage in _locked_stages(project.root):
        if stage.startswith("version@"):
            release, recipe = stage.removeprefix("version@").split("-")
            locked.append(Slot(recipe, release))
    published = {slot.recipe for slot in locked if slot.name in pins}
    for slot in locked:
        folder = project.version_folder(slot)
        needed = slot in project.slots() and (not rebuild or slot.recipe in published)
        if needed and (not folder.is_dir() or project.relative(folder) in changed):
            raise GrimmError(
                f"{slot.name} is not here as {LOCK_FILE} names it, and this GRIMM would split it "
                "differently. Fetch it with `dvc pull` or `dvc checkout` and upgrade again, or "
                "give up the unpublished versions with `grimm upgrade --rebuild`"
            )


def _replace_pipeline(project: Project, change: Change) -> None:
    """The user's own stages, comments and ignored files stay."""
    root = project.root
    pipeline, own = read_document(TEMPLATE / PIPELINE_FILE), read_document(root / PIPELINE_FILE)
    ours = [name for name, stage in own["stages"].items() if STAGE_COMMAND.search(str(stage))]
    for name, stage in own.pop("stages").items():
        if name not in ours and name in pipeline["stages"]:
            raise GrimmError(f"{root / PIPELINE_FILE}: GRIMM needs the name of your stage '{name}'")
        if name not in ours:
            pipeline["stages"][name] = stage
    if "metrics" in own:
        own["metrics"] = list(dict.fromkeys([*pipeline["metrics"], *own["metrics"]]))
    pipeline.update({key: value for key, value in own.items() if pipeline.get(key) != value})
    write_text(change.draft(root / PIPELINE_FILE), document_text(pipeline))

    if (root / LOCK_FILE).is_file():
        lock = read_document(root / LOCK_FILE)
        for name in list(lock.get("stages", {})):
            stage = name.partition("@")[0]
            if stage in ours and stage not in pipeline["stages"]:
                del lock["stages"][name]
        write_text(change.draft(root / LOCK_FILE), document_text(lock))

    params = old_formats.params(read_document(root / PARAMS), project.pipeline or PIPELINE)
    write_text(change.draft(root / PARAMS), _RETIRED_COMMENT.sub("", document_text(params)))
    for name in (".dvcignore", "data/.gitignore"):
        wanted = (TEMPLATE / name).read_text(encoding="utf-8").splitlines()
        had = (
            (root / name).read_text(encoding="utf-8").splitlines() if (root / name).exists() else []
        )
        extra = [line for line in had if line not in (*wanted, *_RETIRED_IGNORES)]
        write_text(change.draft(root / name), "\n".join([*wanted, *extra, ""]))
    for path in [TEMPLATE / PINS, *TEMPLATE.glob("data/*/.gitkeep")]:
        if not (target := root / path.relative_to(TEMPLATE)).exists():
            write_text(change.draft(target), path.read_text(encoding="utf-8"))


def _remove_retired_files(project: Project, change: Change, built: Iterable[Slot]) -> None:
    for name in _RETIRED_FILES:
        change.remove(project.root / name)
    for slot in {*project.slots(), *built}:
        change.remove(project.metrics_folder / f"{slot.name}.json")
        change.remove(project.scores_folder / f"homology_{slot.release}.json")
        for folder in (project.baselines_folder, project.reports_folder):
            change.remove(folder / slot.release / "_index.json")


def _untrack_retired_files(root: Path) -> None:
    """DVC refuses an output folder while git's index holds a file in it."""
    command = ["git", "rm", "-r", "-q", "--cached", "--ignore-unmatch", "--", *_RETIRED_FILES]
    subprocess.run(command, cwd=root, capture_output=True)


def _hand_to_dvc(project: Project) -> None:
    """The converted versions are then safe from `dvc checkout`, and can be pushed at once."""
    # `dvc commit` needs every dependency and output of the stage to exist.
    project.indexes_folder.mkdir(exist_ok=True)
    project.diversity_file.touch()
    command = [sys.executable, "-m", "dvc", "commit", "--force", "versions"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, errors="replace")
    if done.returncode:
        log.warning("DVC will take the versions at the next build: %s", done.stderr.strip())
