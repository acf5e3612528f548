"""The exhaustive prefilter. It rules a pair out only by certain ceilings on score and identity.

The scores that make a pair related fit in a byte, so 64 sequences are scored side by side.
"""

from collections.abc import Iterator

import numpy as np

from grimm.similarity.goals import Shard
from grimm.similarity.kernels.ceilings import most_identical
from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    add_capped,
    broadcast,
    equal_lanes,
    kernel,
    load,
    maximum,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.pairs import Array, as_ceiling, pack
from grimm.similarity.sequences import Sequences

LANES = VECTOR_BYTES
ZERO = -128  # a score of 0 is the lowest byte, so a capped sum never falls below it
# A query is a variant of another if its changes can raise no score by this much. It decides
# only speed. To tune it, run benchmarks/constants.py with --engine builtin on a mutational scan.
VARIANT_GAIN = 120


def screened(
    shard: Shard, among: Array | None = None, either: Array | None = None
) -> Iterator[Array]:
    """The candidates that may be related. The masks ask for both ends, or either end."""
    sequences, goal = shard.sequences, shard.goal
    molecule, lengths = sequences.molecule, sequences.lengths
    rows = np.arange(len(sequences)) if among is None else np.flatnonzero(among)
    first, second = rows[rows < shard.first_end], rows[rows >= shard.second]
    chosen = np.ones(len(sequences), bool) if either is None else either
    for side, others in (
        (first[chosen[first]], second),
        (first[~chosen[first]], second[chosen[second]]),
    ):
        # Empty lanes cost least in the tile of the shortest sequences.
        for stop in range(len(side), 0, -LANES):
            tile = side[max(stop - LANES, 0) : stop]
            query, lane = np.nonzero(others[:, None] > tile)
            wanted = goal.wants(pack(others[query], tile[lane]))
            query, lane = query[wanted], lane[wanted]
            a, b = others[query], tile[lane]
            shorter, longer = np.minimum(lengths[a], lengths[b]), np.maximum(lengths[a], lengths[b])
            # The common subsequence comes before the score only where it can decide something.
            enough, common = molecule.least_identical(shorter, longer), shorter.copy()
            early = (enough <= shorter) | (goal.lowest_level > 0)
            common[early] = most_identical(sequences, a[early], b[early])
            wanted = goal.wants(pack(a, b, as_ceiling(common, shorter)))
            needs_score = wanted & (common < enough)
            needed = np.full((len(others), LANES), ZERO, np.int8)
            needed[query, lane] = ZERO + needs_score * molecule.least_score(shorter, longer)
            kept = wanted & _reaches(sequences, others, tile, needed)[query, lane]
            common[kept & ~early] = most_identical(sequences, a[kept & ~early], b[kept & ~early])
            yield pack(a[kept], b[kept], as_ceiling(common[kept], shorter[kept]))


def _reaches(sequences: Sequences, queries: Array, tile: Array, needed: Array) -> Array:
    """Whether each query may have the needed local score with each sequence of the tile."""
    molecule, lengths = sequences.molecule, sequences.lengths
    reached = needed == ZERO
    if reached.all():
        return np.asarray(reached)
    # Each query is scored as far as the longest sequence that it is asked about.
    widths = (lengths[tile] * ~reached[:, : len(tile)]).max(axis=1)
    width = int(lengths[tile].max()) + 1  # columns are scored in twos
    # See `_score` for why it falls short by this much.
    needed = np.maximum(needed.astype(int) - molecule.gap_open, ZERO).astype(np.int8)
    profile = vector_memory(width * len(molecule.alphabet) * LANES, np.int8)
    memory = vector_memory(2 * lengths[queries].max() * LANES, np.int8)
    # The most that a score can gain where one letter takes the place of another.
    gains = (molecule.scores[:, None] - molecule.scores).max(axis=2)
    for strand in sequences.strands:
        profile[:] = ZERO
        _profile(strand, sequences.starts, tile, molecule.scores, profile)
        best = np.empty(needed.size, np.int8)
        scoring = gains, molecule.gap_open, molecule.gap_extend
        _score(
            sequences.residues,
            sequences.starts,
            queries,
            profile,
            widths,
            *scoring,
            needed.ravel(),
            memory,
            best,
        )
        reached |= best.reshape(needed.shape) >= needed
    return np.asarray(reached)


@kernel
def _profile(residues: Array, starts: Array, tile: Array, scores: Array, profile: Array) -> None:
    """For each column and letter, a vector of its scores with the tile's residues there."""
    for lane in range(len(tile)):
        place = lane
        for i in range(starts[tile[lane]], starts[tile[lane] + 1]):
            for letter in range(len(scores)):
                profile[np.uint64(place)] = scores[residues[i], letter]
                place += LANES


@kernel
def _score(
    residues: Array,
    starts: Array,
    queries: Array,
    profile: Array,
    widths: Array,
    gains: Array,
    gap_open: int,
    gap_extend: int,
    needed: Array,
    memory: Array,
    results: Array,
) -> None:
    """Smith-Waterman in each lane, until every lane has the score that it needs.

    A gap may here pass from one sequence to the other without being opened again. That can only
    raise a score, and leaves one state for gaps instead of two. The result is the best such state
    in every second column, which is at most `gap_open` below the best score.

    A variant of a query that was scored in full is passed over if its changes cannot gain enough.
    """
    zero, extension = broadcast(memory, ZERO), broadcast(memory, -gap_extend)
    opening = broadcast(memory, gap_extend - gap_open)
    letters, scored, its_best, its_width = len(gains), residues[:0], zero, 0
    for number in range(len(queries)):
        query = residues[starts[queries[number]] : starts[queries[number] + 1]]
        enough, best = load(needed, number * LANES), zero
        width = widths[number]
        gain = _gain(query, scored, gains) if width <= its_width else VARIANT_GAIN
        if gain < VARIANT_GAIN:
            most = add_capped(its_best, broadcast(memory, gain))
            if not equal_lanes(maximum(most, enough), most) & ~equal_lanes(enough, zero):
                store(results, number * LANES, most)
                continue
        for row in range(2 * len(query)):
            store(memory, row * LANES, zero)
        for column in range(0, width, 2):
            if not ~equal_lanes(maximum(best, enough), best):
                break
            diagonal = first_cell = first_gap = second_gap = zero
            first, second, place = column * letters * LANES, (column + 1) * letters * LANES, 0
            for letter in query:
                scores = np.int64(letter) * LANES
                first_match = add_capped(diagonal, load(profile, first + scores))
                second_match = add_capped(first_cell, load(profile, second + scores))
                diagonal = load(memory, place)
                gap = add_capped(maximum(first_gap, load(memory, place + LANES)), extension)
                first_cell = maximum(first_match, gap)
                first_gap = maximum(add_capped(first_match, opening), gap)
                gap = add_capped(maximum(second_gap, first_gap), extension)
                store(memory, place, maximum(second_match, gap))
                second_gap = maximum(add_capped(second_match, opening), gap)
                store(memory, place + LANES, second_gap)
                best = maximum(best, second_gap)
                place += 2 * LANES
        else:
            if gain >= VARIANT_GAIN:
                scored, its_best, its_width = query, best, width
        store(results, number * LANES, best)


@subroutine
def _gain(query: Array, other: Array, gains: Array) -> int:
    """How much higher than `other` the query can score with anything, up to VARIANT_GAIN."""
    if len(query) != len(other):
        return VARIANT_GAIN
    total = 0
    for i in range(len(query)):
        total += gains[query[i], other[i]]
        if total >= VARIANT_GAIN:
            break
    return total
