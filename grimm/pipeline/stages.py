"""The bodies of the stages in dvc.yaml."""

import json
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa

from grimm.analysis.nearest import nearest_train
from grimm.base.errors import GrimmError
from grimm.base.files import sha256, whole_folder, write_json, write_parquet, write_text
from grimm.base.progress import log
from grimm.catalog.rows import protein_rows
from grimm.catalog.views import version_views
from grimm.model.coding import in_nucleotides
from grimm.model.version import SIDE_TABLES
from grimm.project.layout import Project, Slot
from grimm.project.load import (
    RELEASE_RECORD,
    VERSION_RECORD,
    load_release,
    load_version,
    release_record,
    version_record,
)
from grimm.project.params import PARAMS
from grimm.project.pins import check_descendants, check_pin
from grimm.project.sources import release_from
from grimm.schemas import entities
from grimm.schemas.params import Algorithms
from grimm.schemas.stored import StoredRelease, StoredVersion
from grimm.schemas.tables import validated
from grimm.similarity import Search
from grimm.splitting.build import make_version


def check_algorithm(project: Project, step: str) -> None:
    """DVC sees params.yaml but not the installed code, so the two must agree."""
    stated, installed = getattr(project.params.algorithms, step), getattr(Algorithms(), step)
    if stated != installed:
        raise GrimmError(
            f"{project.root / PARAMS}: algorithms.{step} is {stated}, but this GRIMM has "
            f"{installed}. Set it to {installed} to rebuild that step, or install the GRIMM that "
            "built the project"
        )


def download_release(project: Project, name: str) -> None:
    from grimm.project.tracked import restore_if_kept
    from grimm.remote import fetch_release

    folder = project.data / "downloads" / name
    restore_if_kept(project, folder)  # its UniRef ids cannot be fetched a second time
    fetch_release(name, folder, project.params.downloads[name], project.params.servers)


def build_release(project: Project, name: str) -> None:
    check_algorithm(project, "release")
    release = release_from(project.root, name, project.params.releases[name])
    tables = {
        "proteins": release.proteins,
        "dropped": release.dropped,
        "enzyme": release.enzyme,
        "coding": release.coding,
        **protein_rows(release),
    }
    with whole_folder(project.release_folder(name)) as draft:
        stored = StoredRelease(origin=release.origin, files=_write_tables(draft, tables))
        write_json(draft / RELEASE_RECORD, stored.model_dump(mode="json"))
    log.info("%s: %s proteins", name, f"{len(release.proteins):,}")


def note_parents(project: Project, release: str) -> None:
    """One small file per recipe, which changes only when that recipe's parent does.

    DVC's matrix cannot look up a release's `previous`, so the versions depend on these files.
    """
    with whole_folder(project.data / "parents" / release) as draft:
        for recipe in project.params.recipes:
            parent = project.parent(Slot(recipe, release))
            files = {parent.name: version_record(project, parent).files} if parent else {}
            write_json(draft / f"{recipe}.json", files)


def build_version(project: Project, slot: Slot) -> None:
    check_algorithm(project, "split")
    release, parent = load_release(project, slot.release), project.parent(slot)
    version = make_version(
        release,
        project.params.recipes[slot.recipe],
        slot.recipe,
        load_version(project, parent) if parent else None,
    )
    check_pin(project, version)
    check_descendants(project, slot, version)
    tables = {
        "member": validated(entities.Member, version.proteins, split=slot.name),
        "assignment": validated(entities.Assignment, version.assignments(), split=slot.name),
        **{name: getattr(version, name) for name in SIDE_TABLES},
    }
    if release.coding is not None and (nucleotides := in_nucleotides(version, release.coding)):
        check_pin(project, nucleotides)
        tables["coding_assignment"] = validated(
            entities.CodingAssignment, nucleotides.assignments(), split=slot.name
        )
    with whole_folder(project.version_folder(slot)) as draft:
        files = _write_tables(draft, tables)
        views = version_views(slot.name, version.record, "coding_assignment" in tables)
        write_text(draft / "views.sql", views)
        stored = StoredVersion(
            record=version.record,
            release_files=release_record(project, slot.release).files,
            files={**files, "views.sql": sha256(draft / "views.sql")},
        )
        write_json(draft / VERSION_RECORD, stored.model_dump(mode="json"))
    counts = version.record.counts
    sizes = {name: sum(f[name] for f in counts.folds) / version.folds for name in counts.folds[0]}
    write_json(
        project.data / "metrics" / f"{slot.name}.json",
        {**counts.model_dump(exclude={"folds", "dropped"}), "proteins_per_partition": sizes},
    )
    for note in version.record.notes:
        log.warning("%s: %s", slot.name, note)


def build_nearest(project: Project, slot: Slot) -> None:
    check_algorithm(project, "nearest")
    version = load_version(project, slot)
    table, engine = nearest_train(version, Search(engine=version.record.recipe.engine))
    about = json.dumps({"digest": version.digest, "engine": asdict(engine)})
    table = validated(entities.Nearest, table, split=slot.name)
    write_parquet(project.nearest_file(slot), table.replace_schema_metadata({"grimm": about}))


def _write_tables(folder: Path, tables: dict[str, pa.Table | None]) -> dict[str, str]:
    files = {}
    for name, table in tables.items():
        if table is not None:
            write_parquet(path := folder / f"{name}.parquet", table)
            files[path.name] = sha256(path)
    return files
