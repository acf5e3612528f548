"""Random numbers that are the same with every version of NumPy."""

import numpy as np
import numpy.typing as npt


def random_keys(count: int, seed: int, draw: int) -> npt.NDArray[np.uint64]:
    """Seeded random numbers (SplitMix64). NumPy does not promise the same stream for ever."""

    def mixed(x: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return x ^ (x >> np.uint64(31))

    start = mixed(mixed(np.array([seed], np.uint64)) + np.uint64(draw))
    return mixed(start + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
