"""The record of a search for similar sequences."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Engine:
    """What searched, and by which rule it took two sequences to be related."""

    name: str
    version: str  # changes whenever the engine's results can
    exhaustive: bool
    rule: int = 1  # format 1 knew no other


@dataclass(frozen=True)
class Proposals:
    """What chose the pairs that phmmer saw."""

    engine: Engine
    seed_shapes: tuple[str, ...]
    bits_above_chance: float  # of the masked sequences' alignment, beyond log2(m x n)


@dataclass(frozen=True)
class Homology:
    """What decided that two proteins are homologs."""

    tool: str
    evalue: float
    database_size: int
    masking_window: int
    masking_entropy: float  # a window with at most this many bits is of low complexity
    piece_length: int
    piece_overlap: int
    presumed_bits_above_chance: float  # with these, a cut keeps a pair together without phmmer
    proposals: Proposals | None  # None if phmmer saw all pairs

    @property
    def caveat(self) -> str | None:
        return self.proposals and (
            f"phmmer saw only the pairs that {self.proposals.engine.name} proposed, so some remote "
            "homologs can lie in two partitions. `grimm verify` counts them in a sample."
        )

    def __str__(self) -> str:
        return (
            f"Two proteins are homologs if {self.tool}, with low complexity masked, gives them an "
            f"E-value of at most {self.evalue:g} in a database of {self.database_size:,}. "
            + (self.caveat or "It saw all pairs.")
        )
