"""`grimm verify`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from grimm.api.locate import PathLike
from grimm.base.errors import GrimmError
from grimm.similarity import Search

if TYPE_CHECKING:
    from grimm.snapshot.verify import Verdict


def verify(
    snapshot: PathLike,
    *,
    align: bool = True,
    engine: str | None = None,
    sample: int | None = None,
    search: Search | None = None,
) -> "Verdict":
    """Check a snapshot's checksums, digest and rules, and with `align` its bound on identity.

    All pairs across partitions are aligned if that is quick, or if `engine` is "builtin". Otherwise
    a heuristic engine searches, and `sample` held-out sequences are aligned with all the others.
    phmmer checks a split with `homologs` likewise, on all pairs or on that sample.
    """
    from grimm.snapshot.verify import verify_snapshot

    search = search or Search()
    search = replace(search, engine=engine or search.engine)
    if sample is not None and sample < 0:
        raise GrimmError(f"sample must be 0 or more, not {sample}")
    if not align and (sample is not None or search.engine):
        raise GrimmError("--engine and --sample say how to align, which --no-align turns off")
    return verify_snapshot(Path(snapshot), search if align else None, sample)
