"""A version's figures: sizes, diversity, label coverage and leakage."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, codes, distinct_pairs, exploded, flags
from grimm.base.strands import sequence_ranks
from grimm.core.imported import with_import_leaks
from grimm.core.members import clusters_of_rows
from grimm.core.trained import TrainedOn, in_same_group
from grimm.core.version import Version
from grimm.protocols.partitions import (
    EXCLUDED,
    MIXED,
    PARTITIONS,
    TEST,
    TEST1,
    TEST2,
    TESTS,
    TRAIN,
    VALIDATION,
    Partitions,
    for_tuning,
    held_out,
    present,
)
from grimm.schemas.manifest import Counts, Leakage, VersionRecord
from grimm.schemas.roles import Roles


def count(
    proteins: pa.Table,
    partitions: Partitions,
    dropped: pa.Table,
    sequence: Ints,
    roles: Roles | None = None,
) -> Counts:
    """`sequence` numbers the distinct sequences, and `roles` tell if rows have several members."""
    trained = TrainedOn(
        proteins, partitions == TRAIN, proteins, sequence_numbers=(sequence, sequence)
    )
    combination, _ = codes(proteins["cluster"])
    row, cluster = clusters_of_rows(proteins, roles, free=False)
    mentions = partitions[:, row]
    protein, names = exploded(proteins["labels"])
    label, label_names = codes(names)
    placed = (partitions != EXCLUDED).any(axis=0)
    sizes = np.bincount(cluster[placed[row]])
    own = placed[protein]
    label_of_pair, _ = distinct_pairs(label[own], combination[protein][own])
    clusters_of_label = np.bincount(label_of_pair, minlength=len(label_names))
    filled = present(partitions)

    def labels_in(rows: Mask) -> Mask:
        return flags(label[rows[protein]], len(label_names))

    coverage = {}
    for part, needed in ((VALIDATION, 3), (TEST1, 2), (TEST, len(partitions))):
        able = clusters_of_label >= needed
        if part in filled and able.any():
            worst = min((able & labels_in(fold == part)).sum() for fold in partitions)
            coverage[PARTITIONS[part]] = round(float(worst / able.sum()), 4)
    tested = held_out(partitions) & ~for_tuning(partitions)
    leaks = held_out(mentions) & (mentions != MIXED) & in_same_group(mentions == TRAIN, cluster)
    reasons = pc.value_counts(dropped["reason"]).to_pylist()
    return Counts(
        proteins=len(proteins),
        clusters=int(np.count_nonzero(sizes)),
        largest_cluster_share=round(float(sizes.max(initial=0) / len(proteins)), 6),
        labels=len(label_names),
        testable_labels=int((clusters_of_label >= 2).sum()),
        folds=[
            {PARTITIONS[part]: int((fold == part).sum()) for part in filled} for fold in partitions
        ],
        clusters_per_partition=_mean_clusters(mentions, cluster),
        label_coverage=coverage,
        labels_tested=int(labels_in(tested.sum(axis=0) > 0).sum()),
        labels_per_partition={
            PARTITIONS[part]: min(int(labels_in(fold == part).sum()) for fold in partitions)
            for part in filled
        },
        effective_clusters=effective_clusters(partitions, *clusters_of_rows(proteins, roles)),
        fold_overlap=fold_overlap(partitions),
        leakage=Leakage(
            cluster_in_train=sum(len(np.unique(row[fold])) for fold in leaks),
            sequence_in_train=int((held_out(partitions) & trained.sequence).sum()),
            test2_label_in_train=int(((partitions == TEST2) & trained.any_label).sum()),
        ),
        dropped=dict(sorted((reason["values"], reason["counts"]) for reason in reasons)),
    )


def recounted(version: Version) -> Version:
    """With the digest and the counts that its rows have, whatever its record states."""
    record, rows = version.record, version.proteins
    sequences = sequence_ranks(rows["sequence"], record.compared_as)
    counts = count(rows, version.partitions, version.dropped, sequences, record.roles)
    if record.recipe.scheme.is_imported and not record.several_members:
        counts = with_import_leaks(counts, version)
    own = {"counts": counts, "digest": version.rows_digest()}
    return replace(version, record=record.model_copy(update=own))


def _mean_clusters(partitions: Partitions, cluster: Ints) -> dict[str, float]:
    def mean(part: int) -> float:
        by_fold = [flags(cluster[fold == part], len(fold)).sum() for fold in partitions]
        return round(float(np.mean(by_fold)), 1)

    return {PARTITIONS[part]: mean(part) for part in present(partitions)}


def effective_number(sizes: np.ndarray, rows: float) -> float:
    """1 over the mean share of the rows that a row's clusters hold. With one each, it is Kish's."""
    return float(rows * sizes.sum() / (sizes**2).sum()) if rows else 0.0


def effective_clusters(partitions: Partitions, row: Ints, cluster: Ints) -> dict[str, list[float]]:
    """For each test set and fold, how many clusters of equal size would weigh as evenly."""

    def effective(rows: Mask) -> float:
        return round(effective_number(np.bincount(cluster[rows[row]]), rows.sum()), 1)

    return {
        PARTITIONS[part]: [effective(fold == part) for fold in partitions]
        for part in TESTS
        if (partitions == part).any()
    }


def fold_overlap(partitions: Partitions) -> dict[str, float]:
    """The share of a fold's test set that a given other fold tests too, over all pairs of folds."""
    others = len(partitions) - 1
    times = {PARTITIONS[part]: (partitions == part).sum(axis=0) for part in TESTS}
    return {
        name: round(float((n * (n - 1)).sum() / (others * n.sum())), 4)
        for name, n in times.items()
        if others and n.any()
    }


def in_words(record: VersionRecord) -> list[str]:
    """A sentence for each test set, of what its record has measured."""
    counts, sentences = record.counts, []
    for name, by_fold in (counts.effective_clusters or {}).items():
        low, high = (f"{extreme(by_fold):,.0f}" for extreme in (min, max))
        clusters = low if low == high else f"{low} to {high}"
        facts = [f"{clusters} effective cluster{'' if clusters == '1' else 's'} per fold"]
        if (overlap := (counts.fold_overlap or {}).get(name)) is not None:
            facts.append(f"two folds share {overlap:.0%} of it")
        if found := (record.relatives or {}).get(name):
            facts.append(f"{found.related / found.searched:.0%} has a relative in train")
            if found.searched < sum(fold[name] for fold in counts.folds):
                facts[-1] += f" (in a sample of {found.searched:,})"
        sentences.append(f"{name}: {'; '.join(facts)}.")
    return sentences
