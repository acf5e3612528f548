"""The prefilter for large sets: seeds find distant relatives, and shared words gapped ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from grimm.similarity.goals import FirstLinks, Shard, SpanningLinks
from grimm.similarity.kernels.ceilings import with_ceilings
from grimm.similarity.kernels.lanes import kernel, lowest_bit
from grimm.similarity.kernels.screen import screened
from grimm.similarity.kernels.seeds import mark_shared_seeds
from grimm.similarity.kernels.words import mark_shared_words
from grimm.similarity.molecules import NEVER, Seeds
from grimm.similarity.pairs import Array, ends, pack, renumbered_candidates
from grimm.similarity.sequences import Sequences

AFTER_WORDS, AFTER_SEEDS = 0.15, 0.65  # about the share of a shard's time that has then passed
# To tune these two, which decide only speed, run benchmarks/constants.py on a mutational scan.
BATCH = 500_000  # pairs that get their ceilings at once
MOSTLY = 0.9  # a group with this share of a shard's rows is left out of the count of words
# The thorough search asks for this many fewer identical positions, and for this share of the words.
THOROUGH_WINDOW, THOROUGH_WORDS = 1, 0.8


def seeded(shard: Shard, thorough: bool) -> Iterator[Array]:
    molecule, lengths = shard.sequences.molecule, shard.sequences.lengths
    yield from screened(shard, among=lengths < molecule.all_pairs_below)
    passes = list(molecule.seeds)
    if thorough:
        passes = [
            each._replace(
                shapes=each.shapes + each.spare_shapes,
                identical=each.identical - THOROUGH_WINDOW,
            )
            for each in passes
        ]
    if isinstance(shard.goal, SpanningLinks):
        # A quick look joins most of each family, whose pairs the full search then skips.
        first_shapes = [each._replace(shapes=each.shapes[:1]) for each in passes]
        unreported = replace(shard, on_progress=None)
        yield from _proposals(unreported, first_shapes, reach=2, word_share=None)
    word_share = THOROUGH_WORDS if thorough else 1
    if isinstance(shard.goal, FirstLinks):
        yield from _until_linked(shard, shard.goal, passes, word_share)
        return
    values, sizes = np.unique(shard.goal.groups, return_counts=True)
    if sizes.max() > MOSTLY * len(lengths):
        # Words are counted within a group too, which among variants is nearly all of the work.
        for rows, part in _without_pairs_among(shard, shard.goal.groups == values[sizes.argmax()]):
            for batch in _proposals(part, passes, NEVER, word_share):
                yield renumbered_candidates(batch, rows)
    else:
        yield from _proposals(shard, passes, NEVER, word_share)


def _until_linked(
    shard: Shard, goal: FirstLinks, passes: list[Seeds], word_share: float
) -> Iterator[Array]:
    """The same search in two steps. The first finds most links, whose sequences then drop out."""
    for shapes, words in ((slice(0, 1), None), (slice(1, None), word_share)):
        rows = np.flatnonzero(goal.unlinked | goal.fixed)
        if 0 < (second := int(np.searchsorted(rows, shard.second))) < len(rows):
            part = Shard(shard.sequences.take(rows), second, goal.take(rows), shard.threads)
            step = [each._replace(shapes=each.shapes[shapes]) for each in passes]
            for batch in _proposals(part, step, NEVER, words):
                yield renumbered_candidates(batch, rows)


def _without_pairs_among(shard: Shard, inside: Array) -> Iterator[tuple[Array, Shard]]:
    """Smaller shards with their rows, which have every pair that is not inside at both ends."""
    first, second = np.arange(shard.first_end), np.arange(shard.second, len(inside))
    outside = first[~inside[first]]
    for x, y in (
        (outside, second if shard.second else None),
        (first[inside[first]], second[~inside[second]]),
    ):
        if len(x) and (y is None or len(y)):
            rows, start = (x, 0) if y is None else (np.concatenate([x, y]), len(x))
            yield (
                rows,
                Shard(shard.sequences.take(rows), start, shard.goal.take(rows), shard.threads),
            )


def _proposals(
    shard: Shard, passes: list[Seeds], reach: int, word_share: float | None
) -> Iterator[Array]:
    """A seed meets the `reach` occurrences before it. Without a `word_share`, no words count."""
    sequences, copies = shard.sequences, len(shard.sequences.strands)
    groups = np.repeat(shard.goal.groups, copies)
    is_short = sequences.lengths < sequences.molecule.all_pairs_below
    if is_short.all() or (groups == groups[0]).all():
        return
    strands, second = _each_strand(sequences), copies * shard.second
    # A bit for each pair: a row for each strand of the second block, a column for the first's.
    proposed = np.zeros((len(strands) - second, (copies * shard.first_end + 63) // 64), np.uint64)
    if word_share is not None:
        mark_shared_words(strands, second, groups, word_share, proposed)
    for share in mark_shared_seeds(strands, second, groups, passes, reach, proposed):
        shard.report(AFTER_WORDS + share * (AFTER_SEEDS - AFTER_WORDS))
    if copies > 1:
        # Both rows of a sequence become one, where an odd column means that one end is reversed.
        even, other = np.uint64(2**64 // 3), proposed[1::2]
        proposed = np.asarray(proposed[::2] | (other & even) << 1 | other >> 1 & even, np.uint64)

    counts = np.bitwise_count(proposed).sum(axis=1, dtype=np.int64)
    batch_starts = np.flatnonzero(np.diff(counts.cumsum() // BATCH)) + 1
    for rows in np.split(np.arange(len(counts)), batch_starts):
        a = np.repeat(rows + shard.second, counts[rows])
        b = np.empty_like(a)
        _list_bits(proposed[rows[0] : rows[-1] + 1], b)
        pairs = pack(a, b // copies)
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        pairs, on = pairs[firsts], np.bitwise_or.reduceat(1 << b % copies, firsts)
        a, b = ends(pairs)
        wanted = shard.goal.wants(pairs) & ~(is_short[a] & is_short[b])
        yield with_ceilings(sequences, a[wanted], b[wanted], strands=on[wanted])
        shard.report(AFTER_SEEDS + (1 - AFTER_SEEDS) * (rows[-1] + 1) / len(counts))


def _each_strand(sequences: Sequences) -> Sequences:
    """Each sequence, followed by its other strand if it has one."""
    if len(sequences.strands) == 1:
        return sequences
    letters = np.frombuffer(sequences.molecule.alphabet.encode(), np.uint8)
    offsets, count = pa.py_buffer(sequences.starts), len(sequences)
    texts = pa.concat_arrays(
        [
            pa.LargeStringArray.from_buffers(count, offsets, pa.py_buffer(letters[strand]))
            for strand in sequences.strands
        ]
    )
    rows = np.repeat(np.arange(count), 2)
    return Sequences(
        texts.take(rows + np.tile([0, count], count)), sequences.digests[rows], sequences.molecule
    )


@kernel
def _list_bits(matrix: Array, columns: Array) -> None:
    """The columns of the set bits, row by row."""
    count = 0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            word = matrix[row, column]
            while word:
                columns[count] = 64 * column + lowest_bit(word)
                word, count = word & word - np.uint64(1), count + 1
