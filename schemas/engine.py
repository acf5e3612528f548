"""The record of a search for similar sequences."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Engine:
    """What searched, and by which rule it took two sequences to be related."""

    name: str
    version: str  # changes whenever the engine's results can
    exhaustive: bool
    rule: int = 1  # format 1 knew no other
