"""Rules 5 to 8, on what a fresh `strict` split holds out, checked apart from the splitter."""

import math
import statistics
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, distinct, flags, numpy
from grimm.model.version import EXCLUDED, TEST1, TEST2, TRAIN, VALIDATION, VALIDATION2, Partitions
from grimm.schemas.manifest import VersionRecord


def fragments(
    length: Ints, cluster: Ints, protein: Ints, label: Ints, record: VersionRecord
) -> Mask:
    """The proteins whose cluster holds only fragments. Methods 1 and 2 knew of none."""
    is_ec, labels = record.label_kind == "ec", distinct(label)
    if record.method < 3 or not (is_ec or len(labels) > 2):
        return np.zeros(len(length), bool)
    # A fragment is shorter than half the median of each of its labels.
    limit, order = np.full(len(length), np.inf), np.argsort(label)
    for members in np.split(protein[order], np.searchsorted(label[order], labels[1:])):
        lengths = length[members]
        median = statistics.median(lengths.tolist())
        typical = is_ec or 3 * (4 * abs(lengths - median) <= median).sum() >= 2 * len(members)
        limit[members] = np.minimum(limit[members], median / 2 if typical else 0)
    return ~flags(cluster[np.isfinite(limit) & (length >= limit)], len(length))[cluster]


def size_breaches(
    fold: Partitions,
    cluster: Ints,
    protein: Ints,
    label: Ints,
    fragment: Mask,
    record: VersionRecord,
) -> Iterator[tuple[str, Mask]]:
    """Each rule with the proteins that break it. `protein` and `label` list their labels."""
    recipe, nouns = record.recipe, f"{record.noun}s"
    placed, size, labels = fold != EXCLUDED, len(fold), int(label.max(initial=0)) + 1
    protein, label = protein[placed[protein]], label[placed[protein]]
    train, test1, validation = (
        np.bincount(label[fold[protein] == part], minlength=labels)
        for part in (TRAIN, TEST1, VALIDATION)
    )
    outnumbered = train < np.maximum(test1, validation)
    yield (
        f"a label has fewer {nouns} in train than in test1 or validation",
        flags(protein[outnumbered[label]], size),
    )
    above_half = (fold == TRAIN).sum() - placed.sum() / 2
    yield f"train holds less than half of the {nouns}", placed & (fold != TRAIN) & (above_half < 0)

    pairs, weight = map(numpy, pc.value_counts(cluster[protein] * labels + label).flatten())
    pair_cluster, pair_label = np.divmod(pairs, labels)
    available = (fold == TRAIN) & ~fragment & (np.bincount(cluster)[cluster] <= above_half)
    for name, held, other in (("test1", test1, validation), ("validation", validation, test1)):
        needed = np.maximum(held[pair_label] + weight, other[pair_label])
        must_stay = flags(pair_cluster[train[pair_label] - weight < needed], size)
        is_wanted = flags(pair_cluster[held[pair_label] == 0], size) & (getattr(recipe, name) > 0)
        yield (
            f"a label is missing from {name}, though train could spare a cluster of it",
            available & (is_wanted & ~must_stay)[cluster],
        )
    yield (
        "a cluster of fragments is in test1 or validation",
        fragment & ((fold == TEST1) | (fold == VALIDATION)),
    )

    shared = np.bincount(pair_label, minlength=labels)[pair_label] > 1
    orphans = len(distinct(pair_cluster)) - len(distinct(pair_cluster[shared]))
    for name, rows in (("test2", fold == TEST2), ("validation2", fold == VALIDATION2)):
        too_many = len(distinct(cluster[rows])) > math.ceil(orphans / 5)
        yield f"{name} holds more than a fifth of the orphans", rows & too_many
