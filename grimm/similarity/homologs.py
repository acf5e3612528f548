"""Pairs of proteins in which phmmer detects homology, over their whole length or in one domain.

A link depends on the pair alone: the database size is fixed, the longer sequence is the query,
and HMMER's filters and its seeded calibration look at no other sequence.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from grimm.base.arrays import Column, Ints, distinct_rows
from grimm.base.errors import GrimmError
from grimm.base.progress import progress
from grimm.schemas.engine import Homology
from grimm.similarity.settings import Search

# Ten times the usual 0.001, since a pair scores a little differently with the other as query.
EVALUE, DATABASE_SIZE = 0.01, 10_000
# The window and the bits of entropy at which SEG starts a region of low complexity.
WINDOW, LOW_ENTROPY = 12, 2.2
# HMMER's memory grows with the product of two lengths, so long sequences are searched in pieces.
PIECE, OVERLAP = 2_000, 500


def homology() -> Homology:
    """What decides a link."""
    tool = f"phmmer (pyhmmer {_pyhmmer().__version__})"
    return Homology(tool, EVALUE, DATABASE_SIZE, WINDOW, LOW_ENTROPY, PIECE, OVERLAP)


def homolog_links(sequences: Column, search: Search) -> pa.Table:
    """Every pair of homologs, as the rows `a` and `b` of `sequences`."""
    pyhmmer = _pyhmmer()
    pieces = [
        (masked[start : start + PIECE], row)
        for row, masked in enumerate(map(_masked, sequences.to_pylist()))
        for start in range(0, max(len(masked) - OVERLAP, 1), PIECE - OVERLAP)
    ]
    pieces.sort(key=lambda piece: (len(piece[0]), piece[0]))
    block = pyhmmer.easel.TextSequenceBlock(
        pyhmmer.easel.TextSequence(name=str(rank), sequence=text)
        for rank, (text, _) in enumerate(pieces)
    ).digitize(pyhmmer.easel.Alphabet.amino())
    rows = np.array([row for _, row in pieces])

    def earlier_homologs(query: int) -> Ints:
        pipeline = pyhmmer.plan7.Pipeline(block.alphabet, E=EVALUE, Z=DATABASE_SIZE)
        hits = pipeline.search_seq(block[query], block[:query])
        others = rows[[int(hit.name) for hit in hits.reported]]
        return others[others != rows[query]]

    found = []
    with (
        ThreadPoolExecutor(search.thread_budget()) as pool,
        progress("Searching for homologs", len(block) * (len(block) - 1) // 2, "pairs") as bar,
    ):
        for query, others in enumerate(pool.map(earlier_homologs, range(len(block)))):
            found.append(others)
            bar.update(query)
    a, b = np.sort([np.repeat(rows, list(map(len, found))), np.concatenate(found)], axis=0)
    return distinct_rows(pa.table({"a": a, "b": b}))


def _masked(sequence: str) -> str:
    """With X for low complexity. HMMER's own correction lets long repeats through."""
    if len(sequence) < WINDOW:
        return sequence
    letters = np.frombuffer(sequence.encode(), np.uint8).copy()
    windows = sliding_window_view(letters, WINDOW)
    copies = (windows[:, :, None] == windows[:, None, :]).sum(axis=2)
    is_low = np.log2(WINDOW / copies).mean(axis=1) <= LOW_ENTROPY
    letters[np.convolve(is_low, np.ones(WINDOW)) > 0] = ord("X")
    return letters.tobytes().decode()


def _pyhmmer() -> Any:
    try:
        import pyhmmer
    except ImportError:
        raise GrimmError("homologs needs pyhmmer: pip install 'grimm-bench[homologs]'") from None
    return pyhmmer
