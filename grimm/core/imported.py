"""What a model has seen if it trained on the files of an imported split.

A train row without a usable label is not in the version, and one whose id is also tested has
another name there. The history keeps both as the file had them.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Mask, codes, lines, numpy
from grimm.core.trained import TrainedOn, in_same_group
from grimm.core.version import Version
from grimm.protocols.partitions import TRAIN, Partitions, held_out
from grimm.schemas.manifest import Counts

# A dropped row is in no cluster, so its relatives carry this reason. Stored versions
# hold these words, so they must stay as they are.
RELATED_TO_DROPPED = "it is related to a train row without a usable label"


def renamed_in(partition: str, accessions: Column) -> pa.Array:
    """The names that rows get in this partition if the fold has their ids in another one too."""
    return lines(accessions, partition, separator="@", end="").cast(pa.string())


def unlisted_train(version: Version) -> pa.Table:
    """The dropped and renamed train rows, once per fold. Only an imported split has any."""
    history = version.history if version.record.recipe.scheme.is_imported else version.history[:0]
    return history.filter(pc.equal(history["partition"], "train"))


def train_rows(version: Version) -> tuple[pa.Table, Mask]:
    """The version's rows followed by its `unlisted_train`, and which each fold trained on."""
    unlisted, in_train = unlisted_train(version), version.partitions == TRAIN
    if not len(unlisted):
        return version.proteins, in_train
    listed = version.proteins.select(["accession", "sequence"])
    rows = pa.concat_tables([listed, unlisted.select(listed.column_names).cast(listed.schema)])
    in_fold = numpy(unlisted["fold"]) == np.arange(1, version.folds + 1)[:, None]
    return rows, np.hstack([in_train, in_fold])


def seen_by(trained: Version, proteins: pa.Table) -> TrainedOn:
    """The accessions, sequences and clusters that `proteins` share with the `train_rows`."""
    rows, in_train = train_rows(trained)
    return TrainedOn(rows, in_train, proteins, molecule=trained.record.molecule)


def seen_in_import(version: Version) -> tuple[Mask, Mask]:
    """Per fold, the proteins whose cluster, and whose sequence, an imported train file has."""
    seen = seen_by(version, version.proteins)
    marks, related = seen.accession | seen.sequence, related_to_dropped(version)
    marks[numpy(related["fold"]) - 1, numpy(related["row"])] = True
    return in_same_group(marks, codes(version.proteins["cluster"])[0]), seen.sequence


def with_import_leaks(counts: Counts, version: Version) -> Counts:
    """The counts of an imported version, with the leaks from all rows of its train files."""
    cluster, sequence = (
        int((held_out(version.partitions) & seen).sum()) for seen in seen_in_import(version)
    )
    leakage = counts.leakage.model_copy(
        update={"cluster_in_train": cluster, "sequence_in_train": sequence}
    )
    return counts.model_copy(update={"leakage": leakage})


def related_to_dropped(version: Version) -> pa.Table:
    """The `reasons` of the rows that count as trained on because a dropped relative was."""
    return version.reasons.filter(pc.equal(version.reasons["reason"], RELATED_TO_DROPPED))


def with_leaks_in_train(version: Version) -> Partitions:
    """An import's known leak stays one, even if the next release lacks the row that it is to."""
    if not version.record.recipe.scheme.is_imported:
        return version.partitions
    return np.where(seen_in_import(version)[0], TRAIN, version.partitions).astype(np.int8)


def with_folds(version: Version, folds: int) -> Version:
    """An imported split of one fold stands for every fold. Other versions stay as they are."""
    if folds == 1 or version.folds > 1 or not version.record.recipe.scheme.is_imported:
        return version

    def in_every_fold(table: pa.Table) -> pa.Table:
        fold = np.arange(1, folds + 1, dtype=np.int32).repeat(len(table))
        return pa.concat_tables([table] * folds).set_column(0, "fold", [fold])

    return replace(
        version,
        partitions=version.partitions.repeat(folds, axis=0),
        reasons=in_every_fold(version.reasons),
        history=in_every_fold(version.history),
    )
