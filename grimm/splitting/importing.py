"""A split that was made elsewhere, as a version, with what leaks in it."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import positions, sorted_by, whole
from grimm.model.imported import with_import_leaks
from grimm.model.version import SIDE_TABLES, Version, held_out, row_digest
from grimm.schemas.counts import Leakage
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search
from grimm.sources.release import Release
from grimm.splitting.build import make_version
from grimm.splitting.partition_files import FileMerger, PartitionFile

RECIPE_NAME = "imported"


def imported_version(
    files: Iterable[PartitionFile], recipe: Recipe, search: Search | None
) -> Version:
    """`files` come fold by fold, in the order of PRECEDENCE. Only one is needed at a time."""
    merger = FileMerger(recipe)
    for file in files:
        merger.add(file)
    release, listed = merger.release(), pa.concat_tables(merger.listed)
    version = make_version(release, recipe, RECIPE_NAME, search=search, imported=listed)
    history = _not_under_their_ids(listed, release, version)
    version = replace(version, history=history)
    counts = with_import_leaks(version.record.counts, version)
    record = version.record.model_copy(
        update={
            "digest": row_digest(version.proteins, version.partitions, history, version.values),
            "counts": counts,
            "notes": [
                *_leaks(version, counts.leakage, listed),
                *merger.notes(),
                *version.record.notes,
            ],
        }
    )
    return replace(version, record=record)


def _not_under_their_ids(listed: pa.Table, release: Release, version: Version) -> pa.Table:
    """The rows that were renamed, or dropped for want of a label, as history.

    Models have trained on them all the same, and a version that continues this one must know.
    """
    row = pc.index_in(listed["accession"], whole(version.proteins["accession"]))
    hidden = pc.or_(row.is_null(), pc.not_equal(listed["accession"], listed["written"]))
    listed, row = listed.filter(hidden), row.filter(hidden)
    source = positions(listed["accession"], release.proteins["accession"])
    history = {
        "fold": listed["fold"],
        "partition": listed["partition"],
        "accession": listed["written"],
        "labels": version.proteins["labels"].take(row).fill_null([]),
        "sequence": release.proteins["sequence"].take(source),
    }
    return sorted_by(
        pa.table(history).cast(SIDE_TABLES["history"]), "fold", "accession", "partition"
    )


def _leaks(version: Version, leakage: Leakage, listed: pa.Table) -> list[str]:
    """What the held-out rows share with train, in words."""
    identity = version.record.recipe.identity
    held = f"{int(held_out(version.partitions).sum()):,} held-out {version.record.noun}s"
    if version.folds > 1:
        held += " (summed over the folds)"
    level = f" at identity {identity:g}" if identity else ""
    if leakage.cluster_in_train or leakage.sequence_in_train:
        notes = [
            f"This split leaks. Of its {held}, {leakage.sequence_in_train:,} had an identical "
            f"sequence in train, and {leakage.cluster_in_train:,} shared a cluster{level} with it."
        ]
    else:
        notes = [f"None of its {held} shares a sequence or a cluster{level} with train."]
    if (engine := version.record.engine) is None:
        notes[0] += " The sequences were not aligned, so relatives may have been missed."
    elif not engine.exhaustive:
        notes[0] += f" The search was heuristic ({engine.name}), and may have missed relatives."
    if leakage.test2_label_in_train:
        notes.append(f"In test2, with a label that train has: {leakage.test2_label_in_train:,}.")
    renamed = listed.filter(pc.field("accession") != pc.field("written"))
    if len(renamed):
        notes.append(
            f"Ids in several partitions of a fold: {len(pc.unique(renamed['written'])):,}. "
            "The test row keeps the id, and the others are named after their partition, such as "
            f"{renamed['accession'][0]}."
        )
    return notes
