"""How much evidence a version's test sets hold."""

import numpy as np

from grimm.base.arrays import Ints
from grimm.protocols.partitions import PARTITIONS, TESTS, Partitions
from grimm.schemas.manifest import VersionRecord


def effective_clusters(partitions: Partitions, cluster: Ints) -> dict[str, list[float]]:
    """For each test set and fold, how many clusters of equal size would weigh as evenly."""

    def effective(sizes: Ints) -> float:
        return round(float(sizes.sum() ** 2 / max((sizes**2).sum(), 1)), 1)

    return {
        PARTITIONS[part]: [effective(np.bincount(cluster[fold == part])) for fold in partitions]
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
