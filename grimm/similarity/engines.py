"""An engine's prefilter proposes candidates; `align` then decides, the same for all engines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from grimm.base.errors import GrimmError
from grimm.schemas.engine import Engine
from grimm.similarity.goals import Goal
from grimm.similarity.molecules import RULE, Molecule
from grimm.similarity.pairs import SLACK, Array
from grimm.similarity.sequences import Sequences

# The size of a set is its residues, plus this much a sequence for the fixed cost of a pair.
SEQUENCE_OVERHEAD = 50
# builtin is the default up to this product of sizes: about 3,500 proteins among themselves.
BUILTIN_WORK = 1.2e12


@dataclass(frozen=True)
class Shard:
    """All pairs between two blocks of sequences, or within one. A block is in order of length."""

    sequences: Sequences
    second: int  # where the second block begins; 0 if there is one block
    goal: Goal
    threads: int
    # Takes the share of the work that is done. A shard on a cluster has none.
    on_progress: Callable[[float], None] | None = None

    def report(self, share: float) -> None:
        if self.on_progress:
            self.on_progress(share)

    @property
    def first_end(self) -> int:
        return self.second or len(self.sequences)


class Prefilter(ABC):
    record: Engine
    largest_block: int  # as a size
    bytes_per_residue: int  # of a block, while a shard runs
    # A sequence counts as this long at least, since a shard's memory also grows with its pairs.
    smallest_size = 200
    has_threads = False

    @abstractmethod
    def candidates(self, shard: Shard) -> Iterator[Array]:
        """Batches of candidates, each pair once, with one end in each block.

        Whether a pair is proposed, and its ceiling, may depend on its two sequences and on nothing
        else. Only pairs that the shard's goal does not want may be left out.
        """


class Builtin(Prefilter):
    """Proposes every related pair."""

    record = Engine("builtin", "2", exhaustive=True, rule=RULE)
    largest_block = 400_000
    bytes_per_residue = 100

    def candidates(self, shard: Shard) -> Iterator[Array]:
        from grimm.similarity.screen import screened

        return screened(shard)


class Seeded(Prefilter):
    """Proposes the pairs that share seeds or many words. `thorough` is the search of `verify`."""

    record = Engine("seeded", "5", exhaustive=False, rule=RULE)
    largest_block = 40_000_000
    bytes_per_residue = 28
    smallest_size = 700

    def __init__(self, thorough: bool = False) -> None:
        self.thorough = thorough

    def candidates(self, shard: Shard) -> Iterator[Array]:
        from grimm.similarity.seeded import seeded

        return seeded(shard, self.thorough)


def slack(engine: Engine, threshold: float) -> float:
    """How far below a threshold a ceiling must be to rule a link out."""
    if engine.name != "seeded":
        return 0
    # Its ceilings are likely, not certain, and are calibrated down to this identity.
    return SLACK if threshold >= 0.3 else 1


def sizes(sequences: Sequences) -> Array:
    return sequences.lengths + SEQUENCE_OVERHEAD


def work(sequences: Sequences, queries: Array | None = None, targets: Array | None = None) -> float:
    """The cells in all pairs of a query and a target, each pair counted once. Default: all."""
    size = sizes(sequences) * sequences.molecule.strand_count**0.5
    if queries is None or targets is None:
        return float(size.sum() ** 2 / 2)
    return float(size[queries].sum() * size[targets].sum() - size[queries & targets].sum() ** 2 / 2)


def choose(name: str | None, cells: float, molecule: Molecule) -> Prefilter:
    if name == "builtin" or (name is None and cells <= BUILTIN_WORK):
        return Builtin()
    if name in ("seeded", None):
        return Seeded()
    if molecule.name != "protein":
        raise GrimmError(f"the engine {name} is for proteins: choose builtin or seeded")
    from grimm.similarity.programs import Diamond, Mmseqs

    return Mmseqs() if name == "mmseqs" else Diamond()
