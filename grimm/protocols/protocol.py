"""What every protocol says about itself, and what it is given to deal."""

import typing
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, Ints, Mask, codes, exploded, positions, sorted_codes
from grimm.base.errors import GrimmError
from grimm.protocols.partitions import Partitions
from grimm.protocols.units import Earlier, Units

DEFAULT_IDENTITY = 0.5
DEFAULT_SHARE = 0.1


class RecipeKeys(typing.Protocol):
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
    def validation2(self) -> bool: ...
    @property
    def validation_fold(self) -> bool: ...
    @property
    def test_where(self) -> str | None: ...
    @property
    def validation_where(self) -> str | None: ...
    @property
    def keep(self) -> str: ...
    @property
    def positions(self) -> str | None: ...
    @property
    def imported_partitions(self) -> tuple[str, ...] | None: ...


@dataclass(frozen=True)
class Rows:
    """What a protocol deals, with one entry for each row."""

    cluster: Ints
    sequence: Ints
    """Equal for identical sequences."""
    labels: Column
    """Lists of labels, or of whatever else is to be spread evenly."""
    earlier: Earlier
    fragment: Mask
    """Its cluster holds only fragments."""
    implied: Column | None = None
    """The labels that a row teaches if it is in train, where these are more than its own."""
    needs_support: bool = True
    """Whether a label that is held out must occur in train. A number's quantile need not."""
    chosen: Partitions | None = None
    """The partition that the recipe's conditions give a row, if it has any."""

    def by_cluster(self) -> Units:
        protein, names = exploded(self.labels)
        label, _ = sorted_codes(names)
        unit, _ = codes(pa.array(self.cluster))
        return Units.of(unit, protein, label.astype(np.int64), self.earlier)

    def taught(self, units: Units) -> tuple[Ints, Ints]:
        """Pairs of one of the units `by_cluster` and a label that it teaches."""
        if self.implied is None:
            return units.unit, units.label
        protein, names = exploded(self.implied)
        _, own_names = exploded(self.labels)
        _, numbered = sorted_codes(own_names)
        label = positions(names, numbered)
        return units.of_protein[protein[label >= 0]], label[label >= 0]


class Members(NamedTuple):
    """What a protocol deals if rows have several members: each mention of one, row by row."""

    row: Ints
    cluster: Ints
    must_be_new: Mask
    stratum: Ints
    """Of each row."""
    chosen: Partitions | None = None
    """As in `Rows`."""

    def where(self, kept: Mask) -> "Members":
        return Members(self.row[kept], self.cluster[kept], self.must_be_new[kept], *self[3:])


class Protocol(ABC):
    name: str
    default_identity: float | None = DEFAULT_IDENTITY
    default_folds = 5
    needs_labels = True
    has_open_set = True
    has_validation_fold = False
    has_validation2 = False
    has_conditions = False
    """Whether the user's conditions, and not its dealing, choose the test rows."""
    avoids_fragments = False
    keeps_clusters = True
    """False for a protocol that parts relatives freely. It can continue no version."""
    is_imported = False
    changes = "rows were filtered, clustered and split"
    """To the source, which a licence may ask to have stated."""
    within_labels = False
    """Whether a protein's labels count as one, and relatives stay together within that alone."""

    def partitions(self, settings: RecipeKeys) -> tuple[str, ...]:
        if settings.validation2:
            return ("train", "validation", "validation2", "test1", "test2")
        return ("train", "validation", "test1", "test2")

    def check(self, settings: RecipeKeys) -> None:
        """Raise ValueError for settings that the protocol cannot follow."""
        if settings.validation_fold and not self.has_validation_fold:
            raise ValueError("a validation fold is for the kfold protocol only")
        if settings.validation2 and not self.has_validation2:
            raise ValueError("validation2 is for the strict protocol only")
        conditions = (settings.test_where, settings.validation_where, settings.keep)
        if conditions != (None, None, "train") and not self.has_conditions:
            raise ValueError(
                f"the {self.name} protocol has no use for test_where, validation_where or keep. "
                "They make a split by rule, which needs test_where"
            )
        if settings.positions and not self.has_validation_fold:
            raise ValueError("positions is for the kfold protocol only")
        if settings.imported_partitions and not self.is_imported:
            raise ValueError("imported_partitions is for an imported split only")

    def bound(self, identity: float | None, nouns: str) -> str:
        """The bound on identity in words, or that there is none."""
        if identity is None:
            return "No bound on identity: cluster ids alone do not keep similar sequences apart."
        return f"No two {nouns} in different partitions are linked at identity {identity:g}."

    @property
    def how_made(self) -> str:
        """For the data card, which goes on with the number of folds."""
        return f"split by the {self.name} protocol into"

    def meaning(self, partition: str) -> str | None:
        """What a partition holds, if that is not the usual."""
        return None

    def notes(self, settings: RecipeKeys) -> list[str]:
        """Where the protocol cannot follow the settings in full."""
        return []

    def largest_cluster(self, proteins: int, settings: RecipeKeys) -> int | None:
        """The size up to which a cluster is no problem. None if the protocol can part clusters."""
        return None

    def too_large(self, largest: str, settings: RecipeKeys) -> str:
        """What a cluster above that size does to the split. `largest` says how much it holds."""
        return f"The largest cluster holds {largest}, too many for a fair share of it to be tested."

    def sides(self, members: Members, bound: Ints, settings: RecipeKeys) -> Ints:
        """For rows with several members: each cluster's TRAIN, VALIDATION or TEST1 in each fold.

        `bound` has the sides that are settled, or -1.
        """
        raise GrimmError(
            f"the {self.name} protocol takes one sequence to a row; use strict or kfold"
        )

    @abstractmethod
    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        """Each row's partition in each fold."""
