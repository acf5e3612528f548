"""A rough alignment, which costs a tenth of an exact one.

It first finds a path in steps of eight residues, with gaps only between steps. It then joins the
path's gapless segments exactly.
"""

import numpy as np

from grimm.similarity.lanes import (
    VECTOR_BYTES,
    add_capped,
    broadcast,
    equal_lanes,
    highest,
    kernel,
    load,
    lowest_bit,
    maximum,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

LANES, STEP, LOWEST = VECTOR_BYTES, 8, -128
GAP_OPEN = 7  # of the path, which is lower than an alignment's since its gaps are misplaced
OVERHANG = 12  # how far a segment may grow past its steps
FAR = 36  # the most that a gap costs, so that a weak part beyond a long gap is not lost
# In a wide matrix, a path that has gained this much in its recent steps is followed in a band. The
# band holds the path, the diagonals of the sequences' two ends, and a margin.
WIDE, RECENT, GAIN, MARGIN = 4 * LANES, 3, 24, 24
FIELD = 20  # bits each for the identical and the aligned positions, below the score
# The columns of `tops`, which has a row for each step, and of `segments`.
HEIGHT, POSITION, TOTAL = range(3)
DIAGONAL, START, STOP, OFFSET, PEAK, PEAK_AT = range(6)


def sketch(sequences: Sequences, a: Array, b: Array) -> Array:
    """Rows of each rough alignment's score, identical positions, aligned positions and gaps."""
    molecule = sequences.molecule
    width = (int(sequences.lengths[a].max()) // LANES + 3) * LANES
    steps = int(sequences.lengths[b].max()) // STEP + 1
    profile = vector_memory(len(molecule.alphabet) * width, np.int8)
    heights = vector_memory(steps * width, np.int8)
    jumps = np.maximum(-GAP_OPEN - np.abs(np.arange(-width, width)), -FAR).astype(np.int8)
    tops, segments = np.empty((steps, 3), np.int64), np.empty((steps, 6), np.int64)
    cells = np.empty(steps * (STEP + 2 * OVERHANG), np.int64)
    results = np.empty((4, len(a)), np.int64)
    same = np.eye(len(molecule.alphabet), dtype=np.int64)
    gains = (molecule.scores.astype(np.int64) << 2 * FIELD) + (same << FIELD) + 1
    scoring = molecule.scores, gains, molecule.gap_open, molecule.gap_extend
    _sketch(
        sequences.residues,
        sequences.starts,
        a,
        b,
        *scoring,
        jumps,
        profile,
        heights,
        tops,
        segments,
        cells,
        results,
    )
    return results


@kernel
def _sketch(
    residues: Array,
    starts: Array,
    a: Array,
    b: Array,
    scores: Array,
    gains: Array,
    gap_open: int,
    gap_extend: int,
    jumps: Array,
    profile: Array,
    heights: Array,
    tops: Array,
    segments: Array,
    cells: Array,
    results: Array,
) -> None:
    for pair in range(len(a)):
        x = residues[starts[a[pair]] : starts[a[pair] + 1]]
        y = residues[starts[b[pair]] : starts[b[pair] + 1]]
        width = ((len(x) + LANES - 1) // LANES + 1) * LANES
        if pair == 0 or a[pair] != a[pair - 1]:
            for letter in range(len(scores)):
                for i in range(width):
                    profile[letter * width + i] = scores[letter, x[i]] if i < len(x) else -4
        last = _score_paths(profile, width, y, len(x) - len(y), jumps, heights, tops)
        count = _trace(width, last, jumps, heights, tops, segments)
        best = _join(x, y, gains, gap_open, gap_extend, segments, count, cells)
        results[0, pair], results[3, pair] = best >> 2 * FIELD, count - 1
        results[1, pair] = (best >> FIELD) & (2**FIELD - 1)
        results[2, pair] = best & (2**FIELD - 1)


@subroutine
def _score_paths(
    profile: Array, width: int, y: Array, longer_by: int, jumps: Array, heights: Array, tops: Array
) -> int:
    """Score the paths step by step along y, and return the step at which the best one ends.

    heights[step * width + LANES + i] is the best path whose step starts at position i of x, less
    the best of the step before. A path stays on its diagonal or jumps from that best one. `tops`
    gets each step's greatest height, its position, and its whole score.
    """
    lowest = broadcast(heights, LOWEST)
    top = position = total = last = 0
    for step in range(len(y) // STEP):
        j, row = step * STEP, step * width + LANES
        p0, p1, p2, p3 = (
            y[j] * width,
            y[j + 1] * width + 1,
            y[j + 2] * width + 2,
            y[j + 3] * width + 3,
        )
        p4, p5, p6, p7 = (
            y[j + 4] * width + 4,
            y[j + 5] * width + 5,
            y[j + 6] * width + 6,
            y[j + 7] * width + 7,
        )
        afresh, lowering = broadcast(heights, max(-total, LOWEST)), broadcast(heights, -top)
        origin = len(jumps) // 2 - position - STEP
        first, stop = 0, width - LANES
        store(heights, row - LANES, lowest)
        if (
            width > WIDE
            and step > RECENT
            and top > 0
            and total - tops[step - 1 - RECENT, TOTAL] >= GAIN
        ):
            for i in range(stop // LANES):
                store(heights, row + i * LANES, lowest)
            span = max(position + STEP, j + longer_by) + MARGIN
            first = max(min(position + STEP, j) - MARGIN, 0)
            span = (min(span, stop) - first + LANES - 1) // LANES * LANES
            first = min(first, stop - span)
            stop = first + span
        best, i = lowest, first
        while i < stop:
            gain = load(profile, p0 + i) + load(profile, p1 + i) + load(profile, p2 + i)
            gain = gain + load(profile, p3 + i) + load(profile, p4 + i) + load(profile, p5 + i)
            gain = gain + load(profile, p6 + i) + load(profile, p7 + i)
            height = afresh
            if step:
                stay = add_capped(load(heights, row - width - STEP + i), lowering)
                height = maximum(maximum(stay, load(jumps, origin + i)), afresh)
            height = add_capped(height, gain)
            store(heights, row + i, height)
            best, i = maximum(best, height), i + LANES
        top = np.int64(highest(best))  # type: ignore[assignment]
        best, i = broadcast(heights, top), first
        while not equal_lanes(load(heights, row + i), best):
            i += LANES
        position, total = i + lowest_bit(equal_lanes(load(heights, row + i), best)), total + top
        tops[step, HEIGHT], tops[step, POSITION], tops[step, TOTAL] = top, position, total
        if total > tops[last, TOTAL]:
            last = step
    return last


@subroutine
def _trace(
    width: int, step: int, jumps: Array, heights: Array, tops: Array, segments: Array
) -> int:
    """List the path's segments, last first, by diagonal and by start and stop in y; count them."""
    i, count = tops[step, POSITION], 0
    segments[0, DIAGONAL], segments[0, STOP] = i - step * STEP, (step + 1) * STEP
    while step > 0:
        i -= STEP
        top, position = tops[step - 1, HEIGHT], tops[step - 1, POSITION]
        stay = heights[(step - 1) * width + LANES + i] - top
        jump = jumps[len(jumps) // 2 + i - position]
        if max(stay, jump) <= -tops[step - 1, TOTAL]:
            break
        if jump > stay or i < 0:
            segments[count, START] = step * STEP
            i, count = position, count + 1
            segments[count, DIAGONAL], segments[count, STOP] = i - (step - 1) * STEP, step * STEP
        step -= 1
    segments[count, START] = step * STEP
    return count + 1


@subroutine
def _join(
    x: Array,
    y: Array,
    gains: Array,
    gap_open: int,
    gap_extend: int,
    segments: Array,
    count: int,
    cells: Array,
) -> int:
    """The best local alignment that keeps to the segments, as in `align` but one cell at a time.

    A segment gets its OFFSET in `cells`, its best cell as PEAK, and that cell's place in y.
    """
    best = used = 0
    for segment in range(count - 1, -1, -1):
        diagonal = segments[segment, DIAGONAL]
        start = max(segments[segment, START] - OVERHANG, 0, -diagonal)
        stop = max(start, min(segments[segment, STOP] + OVERHANG, len(y), len(x) - diagonal))
        offset, used = used - start, used + stop - start
        segments[segment, START], segments[segment, STOP] = start, stop
        segments[segment, OFFSET] = offset
        for j in range(start, stop):
            cells[np.uint64(offset + j)] = 0
        for before in range(segment + 1, count):
            gap = diagonal - segments[before, DIAGONAL]
            cost = gap_open + gap_extend * max(abs(gap) - 1, 0) << 2 * FIELD
            back = 1 + max(0, -gap)
            source = segments[before, OFFSET] - back
            for j in range(
                max(start, segments[before, START] + back), min(stop, segments[before, STOP] + back)
            ):
                place = np.uint64(offset + j)
                cells[place] = max(cells[place], cells[np.uint64(source + j)] - cost)
            from_afar = segments[before, PEAK] - (FAR << 2 * FIELD)
            if from_afar > 0 and from_afar > best - (2 * FAR << 2 * FIELD):
                for j in range(
                    max(start, segments[before, PEAK_AT] + back), min(stop, start + 3 * OVERHANG)
                ):
                    cells[np.uint64(offset + j)] = max(cells[np.uint64(offset + j)], from_afar)
        cell = peak = 0
        for j in range(start, stop):
            own, other, place = x[np.uint64(j + diagonal)], y[np.uint64(j)], np.uint64(offset + j)
            cell = cells[place] = max(cell, cells[place]) + gains[own, other]
            peak = max(peak, cell)
        peak_at = stop - 1
        while peak and cells[np.uint64(offset + peak_at)] != peak:
            peak_at -= 1
        segments[segment, PEAK], segments[segment, PEAK_AT] = peak, peak_at
        best = max(best, peak)
    return best
