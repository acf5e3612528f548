"""An engine proposes the pairs worth aligning; `align` then decides, the same for all engines."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from grimm.schemas.engine import Engine as EngineRecord
from grimm.similarity.goals import Goal
from grimm.similarity.pairs import Array
from grimm.similarity.sequences import Sequences

# The size of a set is its residues, plus this much a sequence for the fixed cost of a pair.
SEQUENCE_OVERHEAD = 50
# builtin is the default up to this product of sizes: about 3,500 proteins among themselves.
BUILTIN_WORK = 1.2e12


@dataclass(frozen=True)
class Shard:
    """All pairs between two blocks of sequences, or within one."""

    sequences: Sequences
    second: int  # where the second block begins; 0 if there is one block
    goal: Goal
    threads: int

    @property
    def first_end(self) -> int:
        return self.second or len(self.sequences)


class Engine(ABC):
    record: EngineRecord
    largest_block: int  # as a size
    bytes_per_residue: int  # of a block, while a shard runs
    has_threads = False

    @abstractmethod
    def candidates(self, shard: Shard) -> Iterator[tuple[Array, Array]]:
        """Batches of pairs, ordered by a: a is in the second block, b in the first, and a > b.

        Whether a pair is proposed may depend on its two sequences and the goal's threshold,
        and on nothing else. A lower threshold must not propose less.
        """


class Builtin(Engine):
    """Scores every pair with Opal."""

    record = EngineRecord(name="builtin", version="2", exhaustive=True, rule=2)
    largest_block = 150_000
    bytes_per_residue = 100

    def candidates(self, shard: Shard) -> Iterator[tuple[Array, Array]]:
        yield scored_pairs(shard, np.ones(len(shard.sequences), bool))


def scored_pairs(shard: Shard, chosen: Array) -> tuple[Array, Array]:
    """Every pair with a chosen sequence that may be related."""
    import pyopal

    from grimm.similarity.align import most_identical

    molecule = shard.sequences.molecule
    aligner = pyopal.Aligner("BLOSUM62", gap_open=molecule.gap_open, gap_extend=molecule.gap_extend)
    letters, lengths = shard.sequences.letters(), shard.sequences.lengths
    blocks = {
        is_chosen: (rows, pyopal.Database([letters[row] for row in rows]))
        for is_chosen in (True, False)
        for rows in [np.flatnonzero((is_chosen | chosen)[: shard.first_end])]
    }
    found = []
    for a in range(shard.second, len(letters)):
        rows, database = blocks[chosen[a]]
        b = rows[: np.searchsorted(rows, a)]
        if len(b):
            hits = aligner.align(letters[a], database, end=len(b))
            scores = np.fromiter((hit.score for hit in hits), np.int64, len(b))
            both = np.minimum(lengths[a], lengths[b]), np.maximum(lengths[a], lengths[b])
            common = most_identical(shard.sequences, np.full(len(b), a), b)
            by_score = scores >= molecule.least_score(*both)
            b = b[by_score | (common >= molecule.least_identical(*both))]
        found.append(b)
    a_rows = np.arange(shard.second, len(letters))
    return np.repeat(a_rows, [len(b) for b in found]), np.concatenate(found)


def sizes(sequences: Sequences) -> Array:
    return sequences.lengths + SEQUENCE_OVERHEAD


def work(size: Array, queries: Array, targets: Array) -> float:
    """The cells in all pairs of a query and a target, each pair counted once."""
    return (
        float(size[queries].sum()) * size[targets].sum() - size[queries & targets].sum() ** 2.0 / 2
    )


def choose(name: str | None, cells: float) -> Engine:
    if name == "builtin" or (name is None and cells <= BUILTIN_WORK):
        return Builtin()
    if name in ("seeded", None):
        from grimm.similarity.seeded import Seeded

        return Seeded()
    from grimm.similarity.programs import Diamond, Mmseqs

    return Mmseqs() if name == "mmseqs" else Diamond()
