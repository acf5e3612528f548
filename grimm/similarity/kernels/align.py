"""Exact local alignment without a traceback, which gives every engine the same identity.

One integer holds an alignment's score, its identical positions and, on request, its length, in
that order of weight. The best alignment is then the one with the highest score, among those the
most identical positions, and among those the shortest: no tie is left, and the order of the two
sequences does not matter.
"""

import numpy as np

from grimm.similarity.kernels.lanes import (
    VECTOR_BYTES,
    broadcast,
    highest,
    kernel,
    load,
    maximum,
    shift,
    store,
    subroutine,
    vector_memory,
)
from grimm.similarity.pairs import ALIGNMENT, Array, ceiling_of, ends
from grimm.similarity.sequences import Sequences

PROFILE_COST = 1.5  # of one residue of a query, where a residue of a target costs 1
FITS_32_BITS = 13_000  # residues, each with 11 points and a raise, times a weight of 13,001


def align(sequences: Sequences, candidates: Array, columns: bool = False) -> Array:
    """Each candidate's best alignment on any strand."""
    molecule, lengths = sequences.molecule, sequences.lengths
    a, b = ends(candidates)
    alignments = np.zeros(len(a), ALIGNMENT)
    alignments["a"], alignments["b"], alignments["ceiling"] = a, b, ceiling_of(candidates)
    # A query's profile serves all its pairs.
    uses = np.bincount(np.concatenate([a, b]), minlength=len(lengths)).clip(1)
    as_query = lengths * (PROFILE_COST / uses - 1)
    is_query = as_query[b] < as_query[a]
    a, b = np.where(is_query, b, a), np.where(is_query, a, b)
    order = np.argsort(a, kind="stable")
    wide = columns | (lengths[a[order]] > FITS_32_BITS)
    for chosen, dtype in ((order[~wide], np.int32), (order[wide], np.int64)):
        if not len(chosen):
            continue
        x, y = a[chosen], b[chosen]
        # A column costs 1, so an identical position must outweigh all columns.
        position = 2 * int(lengths.max()) + 1 if columns else 1
        size = (len(molecule.alphabet) + 2) * (lengths[x].max() + VECTOR_BYTES)
        memory, cells = vector_memory(size, dtype), np.zeros(len(x), np.int64)
        scoring = molecule.scores, molecule.gap_open, molecule.gap_extend, position
        for strand in sequences.strands:
            _align(sequences.residues, strand, sequences.starts, x, y, *scoring, memory, cells)
        tally = (cells + position - 1) // position
        alignments["score"][chosen], alignments["identical"][chosen] = divmod(tally, lengths[x] + 1)
        alignments["columns"][chosen] = tally * position - cells
    return alignments


@kernel
def _align(
    residues: Array,
    strand: Array,
    starts: Array,
    a: Array,
    b: Array,
    scores: Array,
    gap_open: int,
    gap_extend: int,
    position: int,
    memory: Array,
    cells: Array,
) -> None:
    """Raise `cells` to the best cell of each a in `residues` with its b in `strand`."""
    lanes = VECTOR_BYTES // memory.itemsize
    column = 1 if position > 1 else 0
    striped, gains = (
        np.empty(len(memory) // len(scores), np.uint8),
        np.empty(len(scores) + 1, memory.dtype),
    )
    size = opening = extension = 0
    for i in range(len(a)):
        if i == 0 or a[i] != a[i - 1]:
            # The striped profile: each lane holds one stretch of the query.
            query = residues[starts[a[i]] : starts[a[i] + 1]]
            stretch = (len(query) + lanes - 1) // lanes
            size, point = stretch * lanes, (len(query) + 1) * position
            opening, extension = gap_open * point + column, gap_extend * point + column
            padding = len(scores)
            for lane in range(lanes):
                for step in range(stretch):
                    row = lane * stretch + step
                    striped[step * lanes + lane] = query[row] if row < len(query) else padding
            for letter in range(len(scores)):
                for own in range(len(scores)):
                    gains[own] = scores[letter, own] * point - column + position * (own == letter)
                gains[padding], profile = -point, memory[(2 + letter) * size :]
                for place in range(size):
                    profile[place] = gains[striped[place]] + extension  # the row's raise
        target = strand[starts[b[i]] : starts[b[i] + 1]]
        cells[i] = max(cells[i], _best_cell(memory, size, target, opening, extension))


@subroutine
def _best_cell(memory: Array, size: int, target: Array, gap_open: int, gap_extend: int) -> int:
    """Striped Smith-Waterman. `memory` holds a column of cells, one of gaps, and the profile.

    Within a lane, each row is raised by one `gap_extend` above the row before, so that a gap down
    the column keeps its value, and no row has to wait for a subtraction.

    Gaps that run from one lane into the next are found by a prefix scan after each column,
    and applied as `carried` while the next column reads this one.
    """
    lanes = VECTOR_BYTES // memory.itemsize
    zero = broadcast(memory, 0)
    opening, extension = broadcast(memory, gap_open - gap_extend), broadcast(memory, gap_extend)
    one_lane = broadcast(memory, size // lanes * gap_extend)
    two_lanes = one_lane + one_lane
    four_lanes = two_lanes + two_lanes
    best = carried = raised = zero
    for row in range(0, size, lanes):
        store(memory, row, raised)
        store(memory, size + row, raised)
        raised = raised + extension
    for letter in target:
        profile = (2 + np.int64(letter)) * size
        last = maximum(load(memory, size - lanes), carried) - one_lane + extension
        diagonal = shift(last, 1) - extension
        down = raised = zero
        row = 0
        while row < size:  # a range with a step would divide, once in each column
            across = load(memory, size + row)
            cell = maximum(maximum(across, raised), diagonal + load(memory, profile + row))
            best = maximum(best, cell - raised)
            diagonal = maximum(load(memory, row), carried)
            store(memory, row, maximum(cell, down))
            opened = cell - opening
            store(memory, size + row, maximum(across, opened) - extension)
            down, raised = maximum(down, opened), raised + extension
            row += lanes
        carried = shift(down - one_lane, 1)
        carried = maximum(carried, shift(carried, 1) - one_lane)
        carried = maximum(carried, shift(carried, 2) - two_lanes)
        carried = maximum(carried, shift(carried, 4) - four_lanes)
        carried = maximum(carried, shift(carried, 8) - (four_lanes + four_lanes))
    return int(highest(best))
