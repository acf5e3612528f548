"""The stage that searches each release once, for all its recipes."""

import hashlib

import numpy as np
import pyarrow as pa

from grimm.base.arrays import TEXT, concatenated, lines, positions, whole
from grimm.base.progress import log
from grimm.project.index import index_record, load_index, write_index
from grimm.project.layout import Project
from grimm.project.releases import RELEASE_RECORD, continued_snapshot, load_release, release_record
from grimm.project.stored import (
    files_record,
    is_current,
    keep_only,
    remove_built,
    write_files_record,
)
from grimm.schemas.recipe import Recipe, Selection
from grimm.schemas.stored import fingerprint
from grimm.similarity import INDEX_METHOD, Search, build_index
from grimm.sources.release import Release
from grimm.splitting.selection import select


def build_indexes(project: Project) -> None:
    releases = list(project.params.releases)
    _remove_unlisted_releases(project)
    recipes = _searching_recipes(project)
    indexed = [name for name in releases if recipes and _is_aligned(project, name)]
    for release in indexed:
        _build_index(project, release, recipes)
    keep_only(project.indexes_folder, map(project.index_folder, indexed))


def _is_aligned(project: Project, release: str) -> bool:
    """Members are far fewer than their rows, and the cache keeps their search."""
    return not project.params.releases[release].has_several_members


def _remove_unlisted_releases(project: Project) -> None:
    """DVC does not own their parent folder, so a user's files may lie there without a warning."""
    folders = [record.parent for record in project.releases_folder.glob(f"*/{RELEASE_RECORD}")]
    unlisted = [folder for folder in folders if folder.name not in project.params.releases]
    remove_built(project.releases_folder, unlisted)


def _searching_recipes(project: Project) -> dict[str, Recipe]:
    """One recipe for each choice of sequences that the default engine will be asked about."""
    found = {}
    for name, recipe in project.params.recipes.items():
        if recipe.engine is None and (recipe.identity or name in project.params.assessed):
            choice = recipe.model_dump(mode="json", include=set(Selection.model_fields))
            found[fingerprint(choice, recipe.needs_default_labels)] = recipe
    return found


def _build_index(project: Project, name: str, recipes: dict[str, Recipe]) -> None:
    record, previous = index_record(project, name), project.params.releases[name].previous
    earlier = files_record(index_record(project, previous))
    start = [INDEX_METHOD, earlier.about["sequences"] if earlier else None]
    built = release_record(project, name)
    inputs = fingerprint(start, built.files, built.continues, sorted(recipes))
    if is_current(record, inputs):
        return
    release = load_release(project, name)
    sequences = release.proteins["sequence"]
    # After a snapshot, a recipe may take its target from a parent that is not built yet.
    if not any(entry.continues for entry in project.params.releases.values()):
        sequences = _chosen_sequences(release, list(recipes.values()))
    if continued := continued_snapshot(project, name):
        past = [table["sequence"] for table in (continued.proteins, continued.history)]
        sequences = pa.chunked_array([whole(each).cast(TEXT) for each in (sequences, *past)])
    digest = hashlib.sha256(concatenated(lines(sequences))).hexdigest()
    covered = fingerprint(start, release.molecule, digest)
    # A new recipe mostly chooses sequences that another has chosen already.
    stored = files_record(record) if is_current(record) else None
    if stored and stored.about["sequences"] == covered:
        paths = [record.parent / file for file in stored.files]
        write_files_record(record, inputs, paths, **stored.about)
        return
    log.info("%s: comparing %s sequences", name, f"{len(sequences):,}")
    index = build_index(
        sequences, Search(), molecule=release.molecule, earlier=load_index(project, previous)
    )
    write_index(project, name, index, inputs, covered)


def _chosen_sequences(release: Release, recipes: list[Recipe]) -> pa.ChunkedArray:
    accessions, chosen = release.proteins["accession"], np.zeros(len(release.proteins), bool)
    for recipe in recipes:
        chosen[positions(select(release, recipe).proteins["accession"], accessions)] = True
    return release.proteins["sequence"].filter(chosen)
