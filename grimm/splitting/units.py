"""Units: the groups of proteins that a protocol moves as one."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from grimm.base.arrays import Ints, Mask


@dataclass(frozen=True)
class Units:
    sizes: Ints
    unit: Ints
    """With `label` and `weight`: each (unit, label) pair, sorted, and its number of proteins."""
    label: Ints
    weight: Ints

    @classmethod
    def of(cls, of_protein: Ints, protein: Ints, label: Ints) -> "Units":
        width = int(label.max(initial=0)) + 1
        pairs, weight = np.unique(of_protein[protein] * width + label, return_counts=True)
        return cls(np.bincount(of_protein), pairs // width, pairs % width, weight)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def per_label(self) -> Ints:
        return np.bincount(self.label)

    @cached_property
    def labels_of(self) -> list[list[int]]:
        return self.by_unit(self.label)

    def by_unit(self, per_pair: Ints) -> list[list[int]]:
        values = per_pair.tolist()
        bounds = np.searchsorted(self.unit, np.arange(len(self) + 1)).tolist()
        return [values[start:stop] for start, stop in pairwise(bounds)]

    def count_per_label(self, chosen: Mask) -> Ints:
        return np.bincount(self.label[chosen[self.unit]], minlength=len(self.per_label))


@dataclass(frozen=True)
class Promises:
    """What earlier versions did with each unit; one row per fold."""

    trained: Mask
    validated: Mask
    held_out: Mask
    label_trained: Mask

    @property
    def new(self) -> Mask:
        return ~(self.trained | self.held_out)


def lots(count: int, seed: int, draw: int) -> npt.NDArray[np.uint64]:
    """Seeded random numbers (SplitMix64). NumPy does not promise the same stream for ever."""

    def mixed(x: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return x ^ (x >> np.uint64(31))

    start = mixed(mixed(np.array([seed], np.uint64)) + np.uint64(draw))
    return mixed(start + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
