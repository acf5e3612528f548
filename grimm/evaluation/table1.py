"""The paper's Table 1: how similar train is to each other set, beside a random split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from grimm.base.arrays import Mask, numpy, whole
from grimm.base.errors import GrimmError
from grimm.evaluation.resampling import Floats, mean, ratio
from grimm.evaluation.truth import Truth
from grimm.model.version import EXCLUDED, PARTITIONS, TRAIN, Partitions, Version
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import Parent
from grimm.similarity import EngineRecord, Search, related_pairs
from grimm.splitting.units import lots

_QUERIES_AT_ONCE = 5000  # bounds the list of pairs in memory
_SHUFFLE_DRAW, _SAMPLE_DRAW = 2000, 3000


class Similarity(BaseModel):
    """Means over folds. Similarity is the percentage of identical columns in an alignment."""

    train_size: float
    size: float
    pairs: float
    aligned_pairs: float
    sum: float
    mean_without_zeros: float | None
    mean_with_zeros: float


class SimilarityRow(BaseModel):
    real: Similarity
    random: Similarity
    diff: dict[str, float | None] = Field(description="Real minus random, for the two means.")


class SimilarityTable(BaseModel):
    version: Parent
    engine: Engine
    sample: int | None = Field(description="The most train proteins compared; None for all.")
    rows: dict[str, SimilarityRow]


def held_out_sample(sample: int) -> int:
    return max(200, sample // 5)


def shuffled(version: Version) -> Partitions:
    """Partitions of the same sizes, dealt at random."""
    partitions = version.partitions.copy()
    for number, fold in enumerate(partitions):
        placed = np.flatnonzero(fold != EXCLUDED)
        order = np.argsort(lots(len(placed), version.record.recipe.seed, _SHUFFLE_DRAW + number))
        fold[placed] = fold[placed[order]]
    return partitions


def similarity_to_train(
    version: Version, externals: Mapping[str, Truth], sample: int | None, search: Search
) -> SimilarityTable:
    if sample is not None and sample < 1:
        raise GrimmError(f"the sample must be 1 protein or more, not {sample}")
    if sample and sample >= (version.partitions == TRAIN).sum(axis=1).max():
        sample = None
    splits = np.vstack([version.partitions, shuffled(version)])
    size, outside = len(version.proteins), [truth.proteins for truth in externals.values()]
    columns = [whole(table["sequence"]) for table in (version.proteins, *outside)]
    sequences = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    source = np.repeat(np.arange(len(columns)), [len(column) for column in columns])
    order = np.argsort(lots(size, 0, _SAMPLE_DRAW))

    def members(part: int, limit: int | None) -> Mask:
        chosen = splits[:, order] == part
        found = np.zeros((len(splits), len(sequences)), bool)
        found[:, order] = chosen & (chosen.cumsum(axis=1) <= (limit or size))
        return found

    train = members(TRAIN, sample)
    held = sample and held_out_sample(sample)
    sets = {n: members(PARTITIONS.index(n), held) for n in version.record.recipe.partitions[1:]}
    sets = {name: mask for name, mask in sets.items() if mask.any()}
    sets |= {name: np.broadcast_to(source == n, train.shape) for n, name in enumerate(externals, 1)}
    if not sets:
        raise GrimmError(f"{version.name} holds out no protein")
    masks = np.array(list(sets.values()))
    aligned, sums, engine = _totals(sequences, train, masks, search)
    rows = {}
    for number, name in enumerate(sets):
        figures = np.array(
            [train.sum(axis=1), masks[number].sum(axis=1), aligned[number], sums[number]]
        )
        real, random = map(_averaged, np.split(figures, 2, axis=1))
        both = real.mean_without_zeros, random.mean_without_zeros
        diff = {
            "mean_without_zeros": None if both[0] is None or both[1] is None else both[0] - both[1],
            "mean_with_zeros": real.mean_with_zeros - random.mean_with_zeros,
        }
        rows[name] = SimilarityRow(real=real, random=random, diff=diff)
    return SimilarityTable(
        version=Parent(name=version.name, digest=version.digest),
        engine=Engine(**vars(engine)),
        sample=sample,
        rows=rows,
    )


def _totals(
    sequences: pa.Array, train: Mask, sets: Mask, search: Search
) -> tuple[Floats, Floats, EngineRecord]:
    """For each set and split, the number of aligned pairs and the sum of their similarities."""
    aligned, sums = np.zeros((2, len(sets), len(train)))
    every = np.arange(len(train))
    # MMseqs2's cut-off depends on its database, so it searches each train set by itself.
    for splits in every[:, None] if search.engine == "mmseqs" else [every]:
        targets = np.flatnonzero(train[splits].any(axis=0))
        queries = np.flatnonzero(sets[:, splits].any(axis=(0, 1)))
        for part in np.array_split(queries, len(queries) // _QUERIES_AT_ONCE + 1):
            pairs, engine = related_pairs(sequences.take(part), sequences.take(targets), search)
            search = replace(search, engine=engine.name)
            query, target = part[numpy(pairs["query"])], targets[numpy(pairs["target"])]
            similarity = 100 * numpy(pairs["local_identity"])
            for split in splits:
                facing = sets[:, split, query] & train[split, target]
                aligned[:, split] += facing.sum(axis=1)
                sums[:, split] += [similarity[row].sum() for row in facing]
    return aligned, sums, engine


def _averaged(figures: Floats) -> Similarity:
    train, size, aligned, total = figures
    without_zeros, with_zeros = mean(
        ratio(np.array([total, total]), np.array([aligned, train * size])).T
    )
    return Similarity(
        train_size=train.mean(),
        size=size.mean(),
        pairs=(train * size).mean(),
        aligned_pairs=aligned.mean(),
        sum=total.mean(),
        mean_without_zeros=None if np.isnan(without_zeros) else without_zeros,
        mean_with_zeros=with_zeros,
    )
