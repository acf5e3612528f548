"""The paper's Table 1: how similar train is to each other set, beside a random split."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from grimm.base.arrays import (
    Column,
    Ints,
    Mask,
    concatenated,
    first_rows,
    lines,
    numpy,
    positions,
    random_keys,
    sorted_codes,
    whole,
)
from grimm.base.errors import GrimmError
from grimm.core.imported import renamed_in, unlisted_train
from grimm.core.version import Version
from grimm.evaluation.resampling import Floats, mean, ratio
from grimm.evaluation.truth import Truth
from grimm.protocols.partitions import EXCLUDED, HELD_OUT, PARTITIONS, TRAIN, Partitions
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import Parent
from grimm.schemas.roles import Molecule
from grimm.similarity import Search, related_pairs

# In a sample, a partition needs this many proteins over all folds to get a row.
FEWEST_SAMPLED = 20
EXTERNAL_SAMPLE = 200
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
    among: int | None = Field(None, description="The size of the sample whose pairs were compared.")
    rows: dict[str, SimilarityRow]


def held_out_sample(sample: int) -> int:
    return max(200, sample // 5)


def shuffled(real: Partitions, seed: int) -> Partitions:
    """Partitions of the same sizes, dealt at random."""
    partitions = real.copy()
    for number, fold in enumerate(partitions):
        placed = np.flatnonzero(fold != EXCLUDED)
        order = np.argsort(random_keys(len(placed), seed, _SHUFFLE_DRAW + number))
        fold[placed] = fold[placed[order]]
    return partitions


def similarity_to_train(
    version: Version,
    externals: Mapping[str, Truth],
    search: Search,
    *,
    sample: int | None = None,
    among: int | None = None,
) -> SimilarityTable | None:
    """The table of all pairs; None if it would be empty.

    An estimate takes the first rows of one draw: `sample` of train and fewer of each partition,
    or `among` of all rows. The latter asks for the same pairs whatever the split, so the recipes
    of a release share one search.
    """
    if sample is not None and sample < 1:
        raise GrimmError(f"the sample must be 1 {version.record.noun} or more, not {sample}")
    proteins, partitions = _with_dropped_train(version)
    whole_set = among is not None
    sample = sample if sample and sample < (partitions == TRAIN).sum(axis=1).max() else None
    among = among if among and among < len(proteins) else None
    rows = np.sort(_drawn(proteins)[:among])
    proteins, partitions = proteins.take(rows), partitions[:, rows]
    splits = np.vstack([partitions, shuffled(partitions, version.record.recipe.seed)])
    order = _drawn(proteins)

    def members(part: int, limit: int | None) -> Mask:
        chosen = splits[:, order] == part
        found = np.zeros(splits.shape, bool)
        found[:, order] = chosen & (chosen.cumsum(axis=1) <= (limit or len(order)))
        return found

    sets = {
        PARTITIONS[part]: members(part, sample and held_out_sample(sample))
        for part in HELD_OUT
        if (partitions == part).sum() >= (FEWEST_SAMPLED if among else 1)
    }
    if not sets and not externals:
        return None
    outside = {
        name: truth.proteins["sequence"].take(
            np.sort(_drawn(truth.proteins)[: among and EXTERNAL_SAMPLE])
        )
        for name, truth in externals.items()
    }
    comparison = _Comparison(
        proteins["sequence"], members(TRAIN, sample), version.record.molecule, search, whole_set
    )
    return comparison.table(version, sets, outside, sample, among)


def _with_dropped_train(version: Version) -> tuple[pa.Table, Partitions]:
    """The version's rows, followed by the train rows that an import dropped for want of a label."""
    proteins, unlisted = version.proteins.select(["accession", "sequence"]), unlisted_train(version)
    if not len(unlisted):
        return proteins, version.partitions
    # The other unlisted rows are in the version already, and must not count twice.
    fold = numpy(unlisted["fold"]) - 1
    renamed = positions(renamed_in("train", unlisted["accession"]), proteins["accession"])
    is_dropped = (renamed < 0) | (version.partitions[fold, renamed] != TRAIN)
    dropped = unlisted.filter(is_dropped).select(proteins.column_names).cast(proteins.schema)
    # A row is listed once for each fold that trained on it.
    row, distinct = sorted_codes(lines(*dropped.columns))
    partitions = np.full((version.folds, len(distinct)), EXCLUDED, np.int8)
    partitions[fold[is_dropped], row] = TRAIN
    return (
        pa.concat_tables([proteins, dropped.take(first_rows(row))]),
        np.hstack([version.partitions, partitions]),
    )


def _drawn(proteins: pa.Table) -> Ints:
    """The rows in a random order that depends on their accessions alone."""
    ids = whole(proteins["accession"])
    lengths, letters = numpy(pc.binary_length(ids)), np.frombuffer(concatenated(ids), np.uint8)
    starts = lengths.cumsum() - lengths
    place = np.arange(len(letters)) - starts.repeat(lengths)
    # A hash is the sum of one random number for each letter and place.
    keys = random_keys(256 * int(lengths.max()), 0, _SAMPLE_DRAW)
    hashes = np.add.reduceat(keys[256 * place + letters], starts)
    return np.argsort(hashes, kind="stable")


@dataclass
class _Comparison:
    """Compares sets of sequences with train, in each real fold and then each random one."""

    sequences: Column
    train: Mask
    molecule: Molecule
    search: Search
    whole_set: bool
    """Whether to search all of `sequences`, so that the question is the same for any split."""
    engine: Engine = field(init=False)

    def table(
        self,
        version: Version,
        sets: Mapping[str, Mask],
        outside: Mapping[str, Column],
        sample: int | None,
        among: int | None,
    ) -> SimilarityTable:
        questions = [(self.sequences, sets)] if sets else []
        questions += [
            (sequences, {name: np.ones((len(self.train), len(sequences)), bool)})
            for name, sequences in outside.items()
        ]
        rows = {}
        for queries, named in questions:
            masks = np.array(list(named.values()))
            aligned, sums = self._totals(queries, masks)
            for number, name in enumerate(named):
                sizes = self.train.sum(axis=1), masks[number].sum(axis=1)
                rows[name] = _row(np.array([*sizes, aligned[number], sums[number]]))
        return SimilarityTable(
            version=Parent(name=version.name, digest=version.digest),
            engine=self.engine,
            sample=sample,
            among=among,
            rows=rows,
        )

    def _totals(self, queries: Column, sets: Mask) -> tuple[Floats, Floats]:
        """For each set and split, the number of aligned pairs and the sum of their similarities."""
        aligned, sums = np.zeros((2, len(sets), len(self.train)))
        every = np.arange(len(self.train))
        # MMseqs2's cut-off depends on its database, so it searches each train set by itself.
        for splits in every[:, None] if self.search.engine == "mmseqs" else [every]:
            targets = np.flatnonzero(self.train[splits].any(axis=0) | self.whole_set)
            asked = np.flatnonzero(sets[:, splits].any(axis=(0, 1)) | self.whole_set)
            for query, target, similarity in self._related(queries, asked, targets):
                for split in splits:
                    facing = sets[:, split, query] & self.train[split, target]
                    aligned[:, split] += facing.sum(axis=1)
                    sums[:, split] += [similarity[row].sum() for row in facing]
        return aligned, sums

    def _related(
        self, queries: Column, asked: Ints, targets: Ints
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """In parts, at least the related pairs of an asked row and a target, each of them once."""
        parts = len(asked) // _QUERIES_AT_ONCE + 1
        # A pair between two parts of one set is aligned once and counted both ways. Only MMseqs2's
        # figures depend on which end is the query.
        mirrored = parts > 1 and queries is self.sequences and self.search.engine != "mmseqs"
        if mirrored:
            # Once a part is compared, its rows are no longer targets. So the rows that are not
            # targets are asked first. Sorting by length keeps equal sequences in one part, and
            # lets the costliest part choose the engine.
            lengths = numpy(pc.binary_length(queries))[asked]
            asked = asked[np.lexsort((-lengths, np.isin(asked, targets)))]
        for part in np.array_split(asked, parts):
            pairs, self.engine = related_pairs(
                whole(queries.take(part)),
                whole(self.sequences.take(targets)),
                self.search,
                molecule=self.molecule,
            )
            # Every later search of the table uses the engine that the first one chose.
            self.search = replace(self.search, engine=self.engine.name)
            query, target = part[numpy(pairs["query"])], targets[numpy(pairs["target"])]
            similarity = 100 * numpy(pairs["local_identity"])
            yield query, target, similarity
            if mirrored:
                outside = ~np.isin(target, part)
                yield target[outside], query[outside], similarity[outside]
                targets = np.setdiff1d(targets, part)


def _row(figures: Floats) -> SimilarityRow:
    """From the train size, other size, aligned pairs and sum of each real and random fold."""
    real, random = map(_averaged, np.split(figures, 2, axis=1))
    without_zeros = None
    if real.mean_without_zeros is not None and random.mean_without_zeros is not None:
        without_zeros = real.mean_without_zeros - random.mean_without_zeros
    diff = {
        "mean_without_zeros": without_zeros,
        "mean_with_zeros": real.mean_with_zeros - random.mean_with_zeros,
    }
    return SimilarityRow(real=real, random=random, diff=diff)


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
