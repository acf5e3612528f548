"""How to search."""

import math
import os
from dataclasses import dataclass, field

from grimm.base.errors import GrimmError
from grimm.similarity.index import Index

ENGINES = ("builtin", "seeded", "mmseqs", "diamond")


@dataclass(frozen=True)
class Search:
    """`engine` defaults to a choice made from the input alone.

    The next three settings change no result. They default to GRIMM_THREADS, GRIMM_MEMORY_GB and
    GRIMM_SCHEDULER, and then to all cores, 8 GB and no Dask cluster. `index`, if it is of the
    wanted engine, is a starting point beside those in the cache. With one, a large set gets the
    same search for clusters as a small one; see `close.is_default`.
    """

    engine: str | None = None
    threads: int | None = None
    memory_gb: float | None = None
    scheduler: str | None = None
    index: Index | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.engine not in (None, *ENGINES):
            raise GrimmError(f"unknown engine {self.engine!r}: choose from {', '.join(ENGINES)}")

    def thread_budget(self) -> int:
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        return math.ceil(positive_setting(self.threads, "GRIMM_THREADS", cores))

    def memory_budget(self) -> float:
        return 1e9 * positive_setting(self.memory_gb, "GRIMM_MEMORY_GB", 8)

    def scheduler_address(self) -> str | None:
        return self.scheduler or os.environ.get("GRIMM_SCHEDULER") or None


def positive_setting(given: float | None, variable: str, default: float) -> float:
    value = (os.environ.get(variable) or default) if given is None else given
    try:
        if 0 < float(value) < math.inf:
            return float(value)
    except ValueError:
        pass
    name = variable if given is None else variable.removeprefix("GRIMM_").lower()
    raise GrimmError(f"{name} must be a number above 0, not {value!r}")
