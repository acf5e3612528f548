"""The partitions, by name and by number."""

import numpy as np
import numpy.typing as npt

from grimm.base.arrays import Mask

PARTITIONS = ("train", "validation", "test1", "test2", "test", "excluded", "validation2", "mixed")
TRAIN, VALIDATION, TEST1, TEST2, TEST, EXCLUDED, VALIDATION2, MIXED = range(len(PARTITIONS))
TESTS = (TEST1, TEST2, TEST)
HELD_OUT = (VALIDATION, VALIDATION2, *TESTS, MIXED)
# The column that a partition's rows gain from the version's `reasons`.
EXPLAINED = {"excluded": "Reason", "mixed": "New"}
# The order in which tables list them. The numbers are stored, so a new partition gets the next.
IN_ORDER = (TRAIN, *HELD_OUT, EXCLUDED)
Partitions = npt.NDArray[np.int8]


def held_out(partitions: Partitions) -> Mask:
    return (partitions > TRAIN) & (partitions != EXCLUDED)


def for_tuning(partitions: Partitions) -> Mask:
    return np.asarray((partitions == VALIDATION) | (partitions == VALIDATION2))


def present(partitions: Partitions) -> list[int]:
    """The partitions that are not empty, in the order of tables."""
    return [part for part in IN_ORDER if (partitions == part).any()]
