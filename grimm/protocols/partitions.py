"""The partitions, by name and by number."""

import numpy as np
import numpy.typing as npt

from grimm.base.arrays import Mask

PARTITIONS = ("train", "validation", "test1", "test2", "test", "excluded", "validation2")
TRAIN, VALIDATION, TEST1, TEST2, TEST, EXCLUDED, VALIDATION2 = range(len(PARTITIONS))
HELD_OUT = (VALIDATION, VALIDATION2, TEST1, TEST2, TEST)
Partitions = npt.NDArray[np.int8]


def held_out(partitions: Partitions) -> Mask:
    return (partitions > TRAIN) & (partitions != EXCLUDED)
