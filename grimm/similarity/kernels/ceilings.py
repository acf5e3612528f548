"""Ceilings on a pair's identity, which cost far less than its alignment.

The certain one is the longest common subsequence, which no alignment can exceed, at a thirtieth of
an alignment's cost. The likely one, at a tenth, is the identical positions of a rough alignment
(a sketch), plus an allowance for its gaps and for the residues that it left out. Where the common
subsequence shows that the sketch has failed, that subsequence is the ceiling. A short sequence
has most of itself in common with any long one, and is quick to align, so its ceiling is exact.
"""

import numpy as np

from grimm.similarity.kernels.align import align
from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    add_capped,
    broadcast,
    count_bits,
    equal_lanes,
    highest,
    kernel,
    load,
    low_bits,
    lowest_bit,
    maximum,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.pairs import Array, as_ceiling, ceiling_of, ends, pack
from grimm.similarity.sequences import Sequences

# The constants of the likely ceiling trade alignments saved against links missed. To tune one:
#     python benchmarks/constants.py TABLE kernels/ceilings.py NAME VALUE... --generated
# A new value can change results, so raise `store.INDEX_METHOD` and the version of `seeded` with it.
# A kind of molecule has some more in its `sketching`.
EXACT_BELOW = 80  # residues of the shorter sequence
LONGEST = 8000  # of the sequences that are aligned roughly
# A sequence this many times as long holds most of any other by chance, so its parts are compared.
MUCH_LONGER, PART = 6, 2

# The allowance, in identical positions.
PER_PAIR, PER_GAP, PER_LEFT_OUT = 1.5, 0.5, 0.25
# Below this identity a pair is only ever a distant neighbour, and gets a small allowance.
DISTANT, PER_LEFT_OUT_IF_DISTANT = 0.28, 0.02
# A pair is dropped if its sketch has less than this share of the score that would relate it.
UNRELATED_BELOW, UNRELATED_BELOW_IF_ORDINARY = 0.55, 0.64
# On the scale of `_above_chance`: a pair up to the first is ordinary, and above the second, a
# sketch that finds little has failed.
ORDINARY, FAILED_ABOVE = 0.1, 0.2
MOSTLY_ALIGNED = 0.8  # of the shorter sequence
RESIDUES_PER_GAP = 20  # a sketch with more gaps than this is not trusted
LONGER_BY_INSERTIONS, SEVERAL_GAPS = 1.4, 3


def with_ceilings(sequences: Sequences, proposals: Array, threshold: float = 0) -> Array:
    """These pairs as candidates, less those that are plainly unrelated or cannot pass `threshold`.

    A pair is sketched on the strands that proposed it.
    """
    a, b = ends(proposals)
    swap = sequences.ranks[a] < sequences.ranks[b]
    a, b, strands = np.where(swap, b, a), np.where(swap, a, b), ceiling_of(proposals)
    if swap.any():
        order = np.argsort(a, kind="stable")
        a, b, strands = a[order], b[order], strands[order]
    shorter, longer = sequences.lengths[b], sequences.lengths[a]
    sketching = sequences.molecule.sketching
    fits = (shorter >= sketching.shortest) & (longer <= LONGEST)
    fits &= longer <= sketching.widest_ratio * shorter
    most, kept = np.zeros(len(a), np.int64), np.zeros(len(a), bool)
    for number, strand in enumerate(sequences.strands):
        pairs = np.flatnonzero(~fits | (strands >> number & 1 > 0))
        x, y, m, n = a[pairs], b[pairs], shorter[pairs], longer[pairs]
        common = _longest(sequences, x, strand, sequences.starts[y], m)
        wanted = common / m > threshold
        rough = wanted & fits[pairs] & ((common < sketching.near_copy * m) | (n >= MUCH_LONGER * m))
        if rough.any():
            common[rough], wanted[rough] = _likely(
                sequences, strand, x[rough], y[rough], common[rough]
            )
        most[pairs] = np.maximum(most[pairs], common)
        kept[pairs] |= wanted
    short = np.flatnonzero(kept & (shorter < EXACT_BELOW))
    exact = align(sequences, pack(a[short], b[short]))
    most[short] = exact["identical"]
    kept[short] = sequences.molecule.related(exact, sequences.lengths)
    return np.asarray(pack(a, b, as_ceiling(most, shorter))[kept])


def _likely(
    sequences: Sequences, strand: Array, a: Array, b: Array, common: Array
) -> tuple[Array, Array]:
    """The most identical positions that each pair is likely to have, and if it may be related."""
    m, n, sketching = sequences.lengths[b], sequences.lengths[a], sequences.molecule.sketching
    score, identical, aligned, gaps = sketch(sequences, strand, a, b)
    above_chance = _above_chance(sequences, a, b, common)
    found = identical + PER_PAIR + PER_GAP * gaps
    # A repeated domain can lead the path past a part that is as alike as the part it found.
    misled = (above_chance > sketching.misled_above) & (aligned < MOSTLY_ALIGNED * m)
    rate = np.maximum(PER_LEFT_OUT, misled * identical / np.maximum(aligned, 1))
    likely = found + rate * (m - aligned)
    distant = found + PER_LEFT_OUT_IF_DISTANT * (m - aligned)
    likely = np.where(likely < DISTANT * m, distant, likely)
    # Gaps every few residues defeat the path, but leave a long common subsequence.
    defeated = (above_chance > FAILED_ABOVE) & (
        (identical < above_chance * m) | (RESIDUES_PER_GAP * gaps > m)
    )
    # So do many long insertions, after which one sequence is much the longer.
    defeated |= (above_chance > ORDINARY) & (n > LONGER_BY_INSERTIONS * m) & (gaps >= SEVERAL_GAPS)
    # Or the path finds only a piece of such a pair, with a gap every few residues.
    defeated |= (gaps >= SEVERAL_GAPS) & (sketching.aligned_per_gap * gaps > aligned)
    share = np.where(above_chance > ORDINARY, UNRELATED_BELOW, UNRELATED_BELOW_IF_ORDINARY)
    may_be_related = defeated | (score >= share * sequences.molecule.least_score(m, n))
    # A much longer sequence often has several copies of a domain, of which the path sees one.
    unsure = defeated | (n >= MUCH_LONGER * m) & (above_chance > ORDINARY)
    return np.where(unsure, common, np.minimum(np.ceil(likely), common)), may_be_related


def _above_chance(sequences: Sequences, a: Array, b: Array, common: Array) -> Array:
    """The common subsequence on a scale from that of unrelated sequences, 0, to all of b, 1."""
    m, ratio = sequences.lengths[b], sequences.lengths[a] / sequences.lengths[b]
    share, in_parts = common / m, ratio >= MUCH_LONGER
    if in_parts.any():
        share[in_parts] = (
            most_identical_in_a_part(sequences, a[in_parts], b[in_parts], PART) / m[in_parts]
        )
        ratio[in_parts] = PART
    p = sequences.molecule.chance
    by_chance = (2 * np.sqrt(p * ratio) - p * (1 + ratio)) / (1 - p)  # Seppalainen's formula
    return np.asarray((share - by_chance) / (1 - by_chance))


WORD_LANES, WORD_BITS = VECTOR_BYTES // 8, 63
EVERY_BIT, CARRY_BIT = 2**WORD_BITS - 1, np.uint64(2**WORD_BITS)


def most_identical(sequences: Sequences, a: Array, b: Array) -> Array:
    """Each pair's longest common subsequence. Fastest where equal values of `a` are together."""
    starts, lengths = sequences.starts[b], sequences.lengths[b]
    common = [_longest(sequences, a, strand, starts, lengths) for strand in sequences.strands]
    return np.asarray(np.max(common, axis=0))


def most_identical_in_a_part(sequences: Sequences, a: Array, b: Array, parts: int) -> Array:
    """The most that `b` has in common with any stretch of `a` that is `parts` times as long."""
    size, stride = parts * sequences.lengths[b], sequences.lengths[b] // 2
    last = sequences.lengths[a] - size
    counts = (last + stride - 1) // stride + 1
    firsts, pair = counts.cumsum() - counts, np.repeat(np.arange(len(a)), counts)
    offsets = np.minimum((np.arange(len(pair)) - firsts[pair]) * stride[pair], last[pair])
    starts = sequences.starts[a[pair]] + offsets
    common = _longest(sequences, b[pair], sequences.residues, starts, size[pair])
    return np.asarray(np.maximum.reduceat(common, firsts))


def _longest(
    sequences: Sequences, rows: Array, strand: Array, starts: Array, lengths: Array
) -> Array:
    """Of each row's sequence with a stretch of the strand."""
    letters = len(sequences.molecule.alphabet)
    places = vector_memory(2 * WORD_LANES * letters, np.int64)
    carries = vector_memory(WORD_LANES * sequences.lengths.max(initial=0), np.int64)
    strand = np.pad(strand, (0, 2 * VECTOR_BYTES))  # since whole vectors are read
    common, stretches = np.zeros(len(rows), np.int64), (strand, starts, lengths)
    _common(
        sequences.residues, sequences.starts, rows, *stretches, letters, places, carries, common
    )
    return common


@kernel
def _common(
    residues: Array,
    starts: Array,
    a: Array,
    strand: Array,
    b_starts: Array,
    b_lengths: Array,
    letters: int,
    places: Array,
    carries: Array,
    results: Array,
) -> None:
    """Bit-parallel: a lane holds 63 residues of one b, and a carry. Up to 8 of them meet one a.

    Two such words go along `a` together, since each step of one must wait for the step before.
    Every letter matches at the carry's place, so an old carry is added twice, and drops out.
    """
    zero, ones, top = (
        broadcast(places, 0),
        broadcast(places, EVERY_BIT),
        broadcast(places, WORD_BITS),
    )
    first = 0
    while first < len(a):
        count = rows = 0
        while count < WORD_LANES and first + count < len(a) and a[first + count] == a[first]:
            rows = max(rows, b_lengths[first + count])
            count += 1
        query = residues[starts[a[first]] : starts[a[first] + 1]]
        for column in range(len(query)):
            store(carries, WORD_LANES * column, zero)
        for row in range(0, rows, 2 * WORD_BITS):
            for lane in range(count):
                left = max(b_lengths[first + lane] - row, 0)
                start = b_starts[first + lane] + row * (left > 0)
                near, far = load(strand, start), load(strand, start + WORD_BITS)
                in_near, in_far = low_bits(left), low_bits(left - WORD_BITS)
                for letter in range(letters):
                    place, each = 2 * WORD_LANES * letter + lane, broadcast(strand, letter)
                    places[np.uint64(place)] = equal_lanes(near, each) & in_near | CARRY_BIT
                    in_high = equal_lanes(far, each) & in_far
                    places[np.uint64(place + WORD_LANES)] = in_high | CARRY_BIT
            low = high = ones
            for column in range(len(query)):
                own_places = 2 * WORD_LANES * np.int64(query[column])
                hits = low & load(places, own_places)
                total = low + load(carries, WORD_LANES * column) + hits
                low = total | (low ^ hits)
                hits = high & load(places, own_places + WORD_LANES)
                total = high + hits + (total >> top)
                high = total | (high ^ hits)
                store(carries, WORD_LANES * column, total >> top)
            store(places, 0, (low ^ ones) & ones)
            store(places, WORD_LANES, (high ^ ones) & ones)
            for lane in range(count):
                results[first + lane] += count_bits(places[lane]) + count_bits(
                    places[WORD_LANES + lane]
                )
        first += count


LANES, STEP, LOWEST = VECTOR_BYTES, 8, -128
# The sketch's constants from here to MARGIN are tuned as those above, with benchmarks/constants.py.
GAP_OPEN = 7  # of the path, which is lower than an alignment's since its gaps are misplaced
OVERHANG = 12  # how far a segment may grow past its steps
FAR = 36  # the most that a gap costs, so that a weak part beyond a long gap is not lost
# In a wide matrix, a path that has gained this much in its recent steps is followed in a band. The
# band holds the path, the diagonals of the sequences' two ends, and a margin.
WIDE, RECENT, GAIN, MARGIN = 4 * LANES, 3, 24, 24
FEW_LETTERS = 5  # up to which the profile also has a row for each word of four, to save loads
FIELD = 20  # bits each for the identical and the aligned positions, below the score
# The columns of `tops`, which has a row for each step, and of `segments`.
HEIGHT, POSITION, TOTAL = range(3)
DIAGONAL, START, STOP, OFFSET, PEAK, PEAK_AT = range(6)


def sketch(sequences: Sequences, strand: Array, a: Array, b: Array) -> Array:
    """Rows of each rough alignment's score, identical positions, aligned positions and gaps.

    It first finds a path in steps of eight residues, with gaps only between steps. It then joins
    the path's gapless segments exactly.
    """
    molecule = sequences.molecule
    scores, letters = molecule.sketch_scores, len(molecule.alphabet)
    width = (int(sequences.lengths[a].max()) // LANES + 3) * LANES
    steps = int(sequences.lengths[b].max()) // STEP + 1
    profile = vector_memory((letters + letters**4 * (letters <= FEW_LETTERS)) * width, np.int8)
    heights = vector_memory(steps * width, np.int8)
    jumps = np.maximum(-GAP_OPEN - np.abs(np.arange(-width, width)), -FAR).astype(np.int8)
    tops, segments = np.empty((steps, 3), np.int64), np.empty((steps, 6), np.int64)
    cells = np.empty(steps * (STEP + 2 * OVERHANG), np.int64)
    results = np.empty((4, len(a)), np.int64)
    same = np.eye(letters, dtype=np.int64)
    gains = (scores.astype(np.int64) << 2 * FIELD) + (same << FIELD) + 1
    scoring = scores, gains, molecule.gap_open, molecule.gap_extend
    _sketch(
        sequences.residues,
        strand,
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
    strand: Array,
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
        y = strand[starts[b[pair]] : starts[b[pair] + 1]]
        width = ((len(x) + LANES - 1) // LANES + 1) * LANES
        if pair == 0 or a[pair] != a[pair - 1]:
            _fill_profile(x, scores, width, profile)
        last = _score_paths(profile, len(scores), width, y, len(x) - len(y), jumps, heights, tops)
        count = _trace(width, last, jumps, heights, tops, segments)
        best = _join(x, y, gains, gap_open, gap_extend, segments, count, cells)
        results[0, pair], results[3, pair] = best >> 2 * FIELD, count - 1
        results[1, pair] = (best >> FIELD) & (2**FIELD - 1)
        results[2, pair] = best & (2**FIELD - 1)


@subroutine
def _fill_profile(x: Array, scores: Array, width: int, profile: Array) -> None:
    """A row for each letter, with its score at each position of x, and then those of words."""
    n = len(scores)
    for letter in range(n):
        for i in range(width):
            profile[letter * width + i] = scores[letter, x[i]] if i < len(x) else -4
    for word in range(n**4 if n <= FEW_LETTERS else 0):
        p0, p1 = word // n**3 * width, word // n**2 % n * width + 1
        p2, p3 = word // n % n * width + 2, word % n * width + 3
        for i in range(0, width, LANES):
            gain = load(profile, p0 + i) + load(profile, p1 + i) + load(profile, p2 + i)
            store(profile, (n + word) * width + i, gain + load(profile, p3 + i))


@subroutine
def _score_paths(
    profile: Array,
    n: int,
    width: int,
    y: Array,
    longer_by: int,
    jumps: Array,
    heights: Array,
    tops: Array,
) -> int:
    """Score the paths step by step along y, and return the step at which the best one ends.

    heights[step * width + LANES + i] is the best path whose step starts at position i of x, less
    the best of the step before. A path stays on its diagonal or jumps from that best one. `tops`
    gets each step's greatest height, its position, and its whole score. There are n letters.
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
        if n <= FEW_LETTERS:
            p0 = (n + ((y[j] * n + y[j + 1]) * n + y[j + 2]) * n + y[j + 3]) * width
            p4 = (n + ((y[j + 4] * n + y[j + 5]) * n + y[j + 6]) * n + y[j + 7]) * width + 4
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
            gain = load(profile, p0 + i) + load(profile, p4 + i)
            if n > FEW_LETTERS:
                gain = gain + load(profile, p1 + i) + load(profile, p2 + i) + load(profile, p3 + i)
                gain = gain + load(profile, p5 + i) + load(profile, p6 + i) + load(profile, p7 + i)
            height = afresh
            if step:
                stay = add_capped(load(heights, row - width - STEP + i), lowering)
                height = maximum(maximum(stay, load(jumps, origin + i)), afresh)
            height = add_capped(height, gain)
            store(heights, row + i, height)
            best, i = maximum(best, height), i + LANES
        top = np.int64(highest(best))  # type: ignore[assignment]
        best, found = broadcast(heights, top), np.uint64(0)
        while i > first:  # to the first that is as high, with no branch that depends on where
            i -= LANES
            lanes = equal_lanes(load(heights, row + i), best)
            position, found = i if lanes else position, lanes if lanes else found
        position, total = position + lowest_bit(found), total + top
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
