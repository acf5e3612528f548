"""What every protocol says about itself, and what it is given to deal."""

import typing
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, Ints, codes, exploded, sorted_codes
from grimm.protocols.partitions import Partitions
from grimm.protocols.units import Earlier, Units

DEFAULT_IDENTITY = 0.5


class Settings(typing.Protocol):
    """The keys of a recipe that a protocol reads."""

    @property
    def folds(self) -> int: ...
    @property
    def seed(self) -> int: ...
    @property
    def test1(self) -> float: ...
    @property
    def validation(self) -> float: ...
    @property
    def validation_fold(self) -> bool: ...


@dataclass(frozen=True)
class Members:
    """The proteins to deal, one entry each."""

    cluster: Ints
    sequence: Ints
    """Equal for identical sequences."""
    labels: Column
    earlier: Earlier

    def by_cluster(self) -> Units:
        protein, names = exploded(self.labels)
        unit, _ = codes(pa.array(self.cluster))
        return Units.of(unit, protein, sorted_codes(names)[0].astype(np.int64), self.earlier)


class Protocol(ABC):
    name: str
    default_identity: float | None = DEFAULT_IDENTITY
    needs_labels = True
    has_open_set = True
    has_validation_fold = False
    keeps_clusters = True
    """False for a protocol that parts relatives freely. It can continue no version."""
    within_labels = False
    """Whether a protein's labels count as one, and relatives stay together within that alone."""

    def partitions(self, settings: Settings) -> tuple[str, ...]:
        return ("train", "validation", "test1", "test2")

    def check(self, settings: Settings) -> None:
        """Raise ValueError for settings that the protocol cannot follow."""
        if settings.validation_fold and not self.has_validation_fold:
            raise ValueError("a validation fold is for the kfold protocol only")

    def bound(self, identity: float | None) -> str:
        """The bound on identity in words, or that there is none."""
        if identity is None:
            return "No bound on identity: cluster ids alone do not keep similar sequences apart."
        return f"No two proteins in different partitions are linked at identity {identity:g}."

    @abstractmethod
    def deal(self, members: Members, settings: Settings) -> Partitions:
        """Each member's partition in each fold."""
