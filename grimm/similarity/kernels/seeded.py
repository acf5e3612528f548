"""The prefilter for large sets: seeds find distant relatives, and shared words gapped ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.similarity.goals import AllLinks, FirstLinks, Shard, SpanningLinks
from grimm.similarity.kernels.ceilings import with_ceilings
from grimm.similarity.kernels.pair_set import PairSet
from grimm.similarity.kernels.screen import screened
from grimm.similarity.kernels.seeds import mark_shared_seeds
from grimm.similarity.kernels.words import mark_shared_words
from grimm.similarity.pairs import FULL, Array, each_pair_once, pack, renumbered_candidates
from grimm.similarity.patterns import Patterns
from grimm.similarity.sequences import Sequences

AFTER_PATTERNS = 0.65  # about the share of a shard's time that has then passed
MOSTLY = 0.9  # a group with this share of a shard's rows is left out of the count of words
LONG_RUN = 8  # of unknown bases; seeds and words read a shorter one as known bases


def seeded(shard: Shard, patterns: Patterns) -> Iterator[Array]:
    goal, is_short = shard.goal, shard.sequences.lengths < patterns.all_pairs_below
    unreported = replace(shard, on_progress=None)
    yield from screened(shard if is_short.all() else unreported, among=is_short)
    if isinstance(goal, SpanningLinks):
        batches = chain(proposals(unreported, patterns.quick_look()), proposals(shard, patterns))
    elif isinstance(goal, FirstLinks):
        steps = patterns.quick_look(), *patterns.for_filtering().in_two_steps()
        batches = chain(*(_while_unlinked(shard, goal, step) for step in steps))
    else:
        batches = chain(proposals(shard, patterns))
    threshold = goal.threshold if isinstance(goal, AllLinks) else 0
    for batch in batches:
        yield with_ceilings(shard.sequences, batch, threshold)


def proposals(shard: Shard, patterns: Patterns) -> Iterator[Array]:
    """The pairs that these seeds and words find, but for those of two short sequences."""
    values, sizes = np.unique(shard.goal.groups, return_counts=True)
    if sizes.max() <= MOSTLY * len(shard.sequences):
        yield from _proposals(shard, patterns)
        return
    # Words are counted within a group too, which among variants is nearly all of the work.
    for rows, part in _without_pairs_among(shard, shard.goal.groups == values[sizes.argmax()]):
        for batch in _proposals(part, patterns):
            yield renumbered_candidates(batch, rows)


def _while_unlinked(shard: Shard, goal: FirstLinks, patterns: Patterns) -> Iterator[Array]:
    """The proposals for the sequences that still have no link."""
    rows = np.flatnonzero(goal.unlinked | goal.fixed)
    if 0 < (second := int(np.searchsorted(rows, shard.second))) < len(rows):
        part = Shard(shard.sequences.take(rows), second, goal.take(rows), shard.threads)
        for batch in _proposals(part, patterns):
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


def _proposals(shard: Shard, patterns: Patterns) -> Iterator[Array]:
    sequences, copies = shard.sequences, len(shard.sequences.strands)
    groups = np.repeat(shard.goal.groups, copies)
    if (sequences.lengths < patterns.all_pairs_below).all() or (groups == groups[0]).all():
        return
    proposed, strands, second = PairSet(), _each_strand(sequences), copies * shard.second
    steps = chain(
        mark_shared_words(strands, second, groups, patterns, proposed),
        mark_shared_seeds(strands, second, groups, patterns, proposed),
    )
    count = len(patterns.one_by_one())
    for done, _ in enumerate(steps, 1):
        shard.report(AFTER_PATTERNS * done / count)

    for x, y in proposed.batches(copies):
        pairs = each_pair_once(pack(x // copies, y // copies, 1 << (x + y) % copies))
        yield pairs[shard.goal.wants(pairs | FULL)]
        shard.report(1 - (1 - AFTER_PATTERNS) * (len(strands) - x[-1]) / (len(strands) - second))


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
    texts = _without_scattered_unknowns(texts.take(rows + np.tile([0, count], count)))
    return Sequences(texts, sequences.digests[rows], sequences.molecule)


def _without_scattered_unknowns(bases: pa.Array) -> pa.Array:
    """An N breaks each seed across it, and a few can break all. But if long runs became known
    too, every masked sequence would share seeds with every other."""
    long_runs_apart = pc.replace_substring(bases, "N" * LONG_RUN, "?" * LONG_RUN)
    return pc.replace_substring(long_runs_apart, "N", "A")
