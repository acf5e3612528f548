"""The exhaustive prefilter. It rules a pair out only by certain ceilings on score and identity.

Each query meets a tile of 64 sequences, which lie side by side in the lanes of vectors. A word with
a bit for each lane says which of its pairs are left, and three steps clear bits: the longest common
subsequence, a ceiling on the score, and for the smallest pairs the exact alignment.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from grimm.similarity.goals import SMALLEST_BATCH, AllLinks, Shard
from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    add_capped,
    at_least,
    broadcast,
    equal_lanes,
    highest_bit,
    kernel,
    load,
    maximum,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.pairs import NO_CANDIDATES, Array, as_ceiling, pack
from grimm.similarity.sequences import Sequences

LANES, HALF = VECTOR_BYTES, VECTOR_BYTES // 2  # a tile fills one vector of bytes, or two of 16 bits
WORD_BITS, MOST = 15, 2**15 - 1  # of such a lane, without its sign
ZERO = -128  # a score of 0 is the lowest byte, so a capped sum never falls below it
# A cell of an exact alignment holds its identical positions in these bits, and its score above.
POINT_BITS = 6
POINT = 2**POINT_BITS
SMALL = 50, 128  # a pair is aligned exactly if its two lengths are below these
# A query is a variant of another if its changes can raise no score by this much. It decides
# only speed. To tune it, run benchmarks/constants.py with --engine builtin on a mutational scan.
VARIANT_GAIN = 120


def screened(
    shard: Shard, among: Array | None = None, either: Array | None = None
) -> Iterator[Array]:
    """The candidates that may be related. The masks ask for both ends, or either end."""
    sequences, goal, lengths = shard.sequences, shard.goal, shard.sequences.lengths
    rows = np.arange(len(sequences)) if among is None else np.flatnonzero(among)
    first, second = rows[rows < shard.first_end], rows[rows >= shard.second]
    chosen = np.ones(len(sequences), bool) if either is None else either
    # These ceilings are certain, so they need none of the goal's slack.
    threshold = goal.threshold if isinstance(goal, AllLinks) else -1
    cells = float(lengths[: shard.first_end].sum()) * lengths[shard.second :].sum()
    cells, done = cells if shard.second else cells / 2, 0.0
    for side, others in (
        (first[chosen[first]], second),
        (first[~chosen[first]], second[chosen[second]]),
    ):
        if not (len(side) and len(others)):
            continue
        screen, batch, count = _Screen(sequences, side, others, threshold), [], 0
        # Empty lanes cost least in the tile of the shortest sequences.
        for tile in np.split(side, range((len(side) - 1) % LANES + 1, len(side), LANES)):
            batch.append(screen.candidates(tile, goal.groups))
            count += len(batch[-1])
            if count >= SMALLEST_BATCH or tile[-1] == side[-1]:
                candidates, batch, count = np.concatenate(batch), [], 0
                yield candidates[goal.wants(candidates)]
            done += lengths[tile].sum() * lengths[max(tile[0], shard.second) :].sum(dtype=float)
            shard.report(min(done / cells, 1))


class _Screen:
    """What all tiles of one side share."""

    def __init__(self, sequences: Sequences, side: Array, queries: Array, threshold: float) -> None:
        self.sequences, self.queries = sequences, queries
        molecule, lengths, scores = sequences.molecule, sequences.lengths, sequences.molecule.scores
        # What a pair must reach depends on its lengths: a row for a query's, a column for a lane's.
        of_queries, self.length_rows = np.unique(lengths[queries], return_inverse=True)
        self.of_lanes = np.unique(lengths[side])
        shorter = np.minimum.outer(of_queries, self.of_lanes)
        longer = np.maximum.outer(of_queries, self.of_lanes)
        floor = np.floor(threshold * shorter)
        goals = (
            floor + (floor / shorter <= threshold),
            molecule.least_identical(shorter, longer),
            molecule.least_score(shorter, longer),
        )
        self.goals = np.clip(goals, 0, MOST).astype(np.int16)
        # A sequence scores at most its base, plus 4 for each identical position.
        by_letter = (scores - 4 * np.eye(len(scores), dtype=np.int8)).max(axis=1).clip(0)
        own = sequences.take(rows := np.union1d(side, queries))
        bases = np.add.reduceat(by_letter[own.residues], own.starts[:-1], dtype=int)
        self.bases = np.zeros(len(sequences), np.int16)
        self.bases[rows] = bases.clip(max=MOST)
        # The most that a score can gain where one letter takes the place of another.
        gains = (scores[:, None] - scores).max(axis=2)
        self.scoring = scores, gains, molecule.gap_open, molecule.gap_extend
        self.common = np.empty((len(sequences.strands), len(queries) * LANES), np.int16)
        letters, width = len(scores), self.of_lanes[-1] + 1  # columns are scored in twos
        self.places = vector_memory((letters + 1) * (width // WORD_BITS + 1) * LANES, np.int16)
        self.bytes = vector_memory((letters * width + 2 * of_queries[-1]) * LANES, np.int8)
        self.words = vector_memory((letters + 2) * SMALL[1] * HALF, np.int16)

    def candidates(self, tile: Array, groups: Array) -> Array:
        """The pairs of this tile with the queries in later rows and other groups."""
        sequences, lengths = self.sequences, self.sequences.lengths
        start = int(np.searchsorted(self.queries, tile[0], "right"))
        rows, length_rows = self.queries[start:], self.length_rows[start:]
        lanes = tile.take(np.arange(LANES), mode="clip")
        widths = np.maximum.accumulate(lengths[lanes])  # of the work, by the last lane that is left
        floor, enough, needed = self.goals.take(np.searchsorted(self.of_lanes, lengths[lanes]), 2)
        # See `_score` for why it falls short by this much.
        nearly = (ZERO + np.maximum(needed - sequences.molecule.gap_open, 0)).astype(np.int8)
        wanted, kept = np.zeros((2, len(rows)), np.uint64)
        _mark_wanted(rows, tile, groups, groups[lanes].astype(np.int32), wanted)
        if not wanted.any():
            return NO_CANDIDATES
        for strand, common in zip(sequences.strands, self.common, strict=True):
            pairs = sequences.residues, sequences.starts, rows, length_rows, strand, tile, widths
            left, by_score = wanted.copy(), np.zeros_like(wanted)
            goals = floor, enough, needed, self.bases, self.bases[lanes]
            _common(*pairs, *goals, len(self.scoring[0]), self.places, common, left, by_score)
            if by_score.any():
                _score(*pairs, nearly, *self.scoring, self.bytes, by_score)
            left |= by_score
            _exact(*pairs, floor, enough, needed, *self.scoring, self.words, left)
            kept |= left
        some = np.flatnonzero(kept)
        bits = np.flatnonzero(np.unpackbits(kept[some].view(np.uint8), bitorder="little"))
        query, lane = some[bits // LANES], bits % LANES
        a, b, most = rows[query], tile[lane], self.common[:, query * LANES + lane].max(axis=0)
        shorter = np.minimum(lengths[a], lengths[b])
        return pack(a, b, as_ceiling(np.where(most < MOST, most, shorter), shorter))


@kernel
def _mark_wanted(
    queries: Array, tile: Array, groups: Array, lane_groups: Array, wanted: Array
) -> None:
    earlier, count = np.uint64(0), 0
    for number, query in enumerate(queries):
        while count < len(tile) and tile[count] < query:
            earlier, count = earlier << np.uint64(1) | np.uint64(1), count + 1
        own, same = broadcast(lane_groups, groups[query]), np.uint64(0)
        for lane in range(0, LANES, LANES // 4):
            same |= equal_lanes(load(lane_groups, lane), own) << np.uint64(lane)
        wanted[number] = earlier & ~same


@kernel
def _common(
    residues: Array,
    starts: Array,
    queries: Array,
    length_rows: Array,
    strand: Array,
    tile: Array,
    widths: Array,
    floor: Array,
    enough: Array,
    needed: Array,
    bases: Array,
    lane_bases: Array,
    letters: int,
    places: Array,
    common: Array,
    left: Array,
    by_score: Array,
) -> None:
    """The longest common subsequence, bit-parallel: a lane holds 15 residues and a carry.

    The pairs that may have enough identical positions stay in `left`. Of the others, those that
    may have the needed score move to `by_score`.
    """
    size = (widths[-1] // WORD_BITS + 1) * LANES  # of a letter's places
    state = letters * size
    places[:state] = 0
    for lane in range(len(tile)):
        for i, letter in enumerate(strand[starts[tile[lane]] : starts[tile[lane] + 1]]):
            places[letter * size + i // WORD_BITS * LANES + lane] |= 1 << i % WORD_BITS
    zero, ones, top = broadcast(places, 0), broadcast(places, MOST), broadcast(places, WORD_BITS)
    for number in range(len(queries)):
        if not left[number]:
            continue
        stop = (widths[highest_bit(left[number])] + WORD_BITS - 1) // WORD_BITS * LANES
        for word in range(LANES, stop, HALF):
            store(places, state + word, ones)
        # The first word stays in registers, since it is all that a peptide needs.
        near_first, far_first, near_count, far_count = ones, ones, zero, zero
        for i in range(starts[queries[number]], starts[queries[number] + 1]):
            own, word = np.int64(residues[np.uint64(i)]) * size, LANES
            near_first, near = _step(near_first, load(places, own), zero, ones, top)
            far_first, far = _step(far_first, load(places, own + HALF), zero, ones, top)
            while word < stop:
                here, there = state + word, own + word
                bits, near = _step(load(places, here), load(places, there), near, ones, top)
                store(places, here, bits)
                here, there, word = here + HALF, there + HALF, word + LANES
                bits, far = _step(load(places, here), load(places, there), far, ones, top)
                store(places, here, bits)
            # A carry out of the last word is one more position in common.
            near_count, far_count = add_capped(near_count, near), add_capped(far_count, far)
        identical = scoring = np.uint64(0)
        for lane, count in ((0, near_count), (HALF, far_count)):
            store(common, number * LANES + lane, count)
            place, twice = length_rows[number] * LANES + lane, add_capped(count, count)
            # What the identical positions would have to add to the lower of the two bases.
            score = load(needed, place)
            missing = maximum(
                score - load(lane_bases, lane), score - broadcast(bases, bases[queries[number]])
            )
            high = at_least(count, load(floor, place))
            identical |= (high & at_least(count, load(enough, place))) << np.uint64(lane)
            scoring |= (high & at_least(add_capped(twice, twice), missing)) << np.uint64(lane)
        by_score[number] = left[number] & scoring & ~identical
        left[number] &= identical


@subroutine
def _step(bits: Any, places: Any, carry: Any, ones: Any, top: Any) -> tuple[Any, Any]:
    """A word's bits and its carry, after a letter that it has in these places."""
    hits = bits & places
    total = bits + hits + carry
    return (total & ones) | (bits ^ hits), total >> top


@kernel
def _score(
    residues: Array,
    starts: Array,
    queries: Array,
    length_rows: Array,
    strand: Array,
    tile: Array,
    widths: Array,
    needed: Array,
    scores: Array,
    gains: Array,
    gap_open: int,
    gap_extend: int,
    memory: Array,
    left: Array,
) -> None:
    """Smith-Waterman in bytes, until every lane that is left has the score that it needs.

    A gap may here pass from one sequence to the other without being opened again. That can only
    raise a score, and leaves one state for gaps instead of two. The result is the best such state
    in every second column, which is at most `gap_open` below the best score.

    A variant of a query that was scored in full is passed over if its changes cannot gain enough.
    """
    # `memory` holds, for each column and letter, its scores with the tile's residues. Then cells.
    letters = len(scores)
    cells = (widths[-1] + 1) * letters * LANES
    memory[:cells] = ZERO
    for lane in range(len(tile)):
        place = lane
        for i in range(starts[tile[lane]], starts[tile[lane] + 1]):
            for letter in range(letters):
                memory[np.uint64(place)] = scores[strand[i], letter]
                place += LANES
    zero, extension = broadcast(memory, ZERO), broadcast(memory, -gap_extend)
    opening = broadcast(memory, gap_extend - gap_open)
    scored, its_best, its_width = 0, zero, 0
    for number in range(len(queries)):
        asked = left[number]
        if not asked:
            continue
        start, stop = starts[queries[number]], starts[queries[number] + 1]
        enough, best = load(needed, length_rows[number] * LANES), zero
        width, gain = widths[highest_bit(asked)], VARIANT_GAIN
        if width <= its_width and length_rows[number] == length_rows[scored]:
            gain, other = 0, starts[queries[scored]] - start
            for i in range(start, stop):
                gain += gains[residues[i], residues[i + other]]
                if gain >= VARIANT_GAIN:
                    break
        is_variant = gain < VARIANT_GAIN
        if is_variant and not asked & at_least(
            add_capped(its_best, broadcast(memory, gain)), enough
        ):
            left[number] = 0
            continue
        for row in range(2 * (stop - start)):
            store(memory, cells + row * LANES, zero)
        for column in range(0, width, 2):
            if not asked & ~at_least(best, enough):
                break
            diagonal = first_cell = first_gap = second_gap = zero
            first, second, place = column * letters * LANES, (column + 1) * letters * LANES, cells
            for i in range(start, stop):
                own = np.int64(residues[np.uint64(i)]) * LANES
                first_match = add_capped(diagonal, load(memory, first + own))
                second_match = add_capped(first_cell, load(memory, second + own))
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
            if not is_variant:
                scored, its_best, its_width = number, best, width
        left[number] = asked & at_least(best, enough)


@kernel
def _exact(
    residues: Array,
    starts: Array,
    queries: Array,
    length_rows: Array,
    strand: Array,
    tile: Array,
    widths: Array,
    floor: Array,
    enough: Array,
    needed: Array,
    scores: Array,
    gains: Array,
    gap_open: int,
    gap_extend: int,
    memory: Array,
    left: Array,
) -> None:
    """Clear the small pairs whose alignment, as `align` finds it, falls short of their goals.

    A peptide often has enough in common with another sequence by chance, but across gaps.
    """
    letters, zero = len(scores), broadcast(memory, 0)
    opening, extension = broadcast(memory, gap_open * POINT), broadcast(memory, gap_extend * POINT)
    cells = letters * SMALL[1] * HALF  # after the scores, as in `_score`
    for half in range(0, len(tile), HALF):
        short = medium = np.uint64(0)
        memory[: min(widths[-1], SMALL[1]) * letters * HALF] = -MOST
        for lane in range(half, min(half + HALF, len(tile))):
            own = strand[starts[tile[lane]] : starts[tile[lane] + 1]]
            if len(own) < SMALL[1]:
                medium |= np.uint64(1) << np.uint64(lane)
                short |= np.uint64(len(own) < SMALL[0]) << np.uint64(lane)
                for i in range(len(own)):
                    for letter in range(letters):
                        gain = scores[own[i], letter] * POINT + (own[i] == letter)
                        memory[np.uint64((i * letters + letter) * HALF + lane - half)] = gain
        for number in range(len(queries)):
            if not left[number] & medium:
                continue
            start, stop = starts[queries[number]], starts[queries[number] + 1]
            small = left[number] & (medium if stop - start < SMALL[0] else short)
            if not small or stop - start >= SMALL[1]:
                continue
            for row in range(2 * (stop - start)):
                store(memory, cells + row * HALF, zero)
            best = zero
            for column in range(min(widths[highest_bit(small)], SMALL[1])):
                diagonal, down, place = zero, zero, cells
                for i in range(start, stop):
                    there = (column * letters + np.int64(residues[np.uint64(i)])) * HALF
                    across = load(memory, place + HALF)
                    cell = maximum(add_capped(diagonal, load(memory, there)), maximum(across, zero))
                    best, diagonal = maximum(best, cell), load(memory, place)
                    store(memory, place, maximum(cell, down))
                    opened = cell - opening
                    store(memory, place + HALF, maximum(across - extension, opened))
                    down, place = maximum(down - extension, opened), place + 2 * HALF
            # A sum that was capped has every bit set, and so reaches every goal.
            score = best >> broadcast(memory, POINT_BITS)
            identical = best & broadcast(memory, POINT - 1)
            place = length_rows[number] * LANES + half
            related = at_least(score, load(needed, place)) | at_least(
                identical, load(enough, place)
            )
            reached = related & at_least(identical, load(floor, place))
            left[number] &= ~small | reached << np.uint64(half)
