"""Local alignment with a traceback, for the few pairs whose residues must be matched."""

import numpy as np

from grimm.similarity.kernels.lanes import kernel
from grimm.similarity.molecules import molecule_named
from grimm.similarity.pairs import Array

# A cell's lowest two bits say where its best score came from. The next two say which gaps go on.
_START, _PAIR, _GAP_IN_A, _GAP_IN_B = range(4)
_A_GOES_ON, _B_GOES_ON = 4, 8


def aligned_positions(a: str, b: str, molecule: str) -> list[list[int]]:
    """The pairs of positions, from 0, in a best local alignment of the strands as written."""
    kind = molecule_named(molecule)
    x, y = (kind.codes[np.frombuffer(each.encode(), np.uint8)] for each in (a, b))
    steps, partner = np.zeros((len(x) + 1, len(y) + 1), np.uint8), np.full(len(x), -1)
    rows = np.zeros((2, len(y) + 1), np.int64)
    _trace(x, y, kind.scores, kind.gap_open, kind.gap_extend, steps, rows, partner)
    return [[place, other] for place, other in enumerate(partner.tolist()) if other >= 0]


@kernel
def _trace(
    a: Array,
    b: Array,
    scores: Array,
    gap_open: int,
    gap_extend: int,
    steps: Array,
    rows: Array,
    partner: Array,
) -> None:
    """Gotoh's algorithm. `rows` hold the best scores, and the best that end in a gap in b."""
    best = end_a = end_b = 0
    for i in range(1, len(a) + 1):
        diagonal = gap_in_a = 0
        for j in range(1, len(b) + 1):
            opened_a, opened_b = rows[0, j - 1] - gap_open, rows[0, j] - gap_open
            gap_in_a = max(gap_in_a - gap_extend, opened_a)
            rows[1, j] = max(rows[1, j] - gap_extend, opened_b)
            paired = diagonal + scores[a[i - 1], b[j - 1]]
            diagonal = rows[0, j]
            score = rows[0, j] = max(0, paired, gap_in_a, rows[1, j])
            step = _PAIR if score == paired else _GAP_IN_A if score == gap_in_a else _GAP_IN_B
            goes_on = _A_GOES_ON * (gap_in_a > opened_a) + _B_GOES_ON * (rows[1, j] > opened_b)
            steps[i, j] = (step if score else _START) + goes_on
            if score > best:
                best, end_a, end_b = score, i, j
    i, j = end_a, end_b
    while steps[i, j] & 3 != _START:
        if steps[i, j] & 3 == _PAIR:
            i, j = i - 1, j - 1
            partner[i] = j
        elif steps[i, j] & 3 == _GAP_IN_A:
            while steps[i, j] & _A_GOES_ON:
                j -= 1
            j -= 1
        else:
            while steps[i, j] & _B_GOES_ON:
                i -= 1
            i -= 1
