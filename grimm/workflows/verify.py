"""`grimm verify`."""

from pathlib import Path
from typing import TYPE_CHECKING

from grimm.similarity import Search
from grimm.workflows.locate import PathLike

if TYPE_CHECKING:
    from grimm.snapshot.verify import Verdict


def verify(snapshot: PathLike, *, align: bool = True, search: Search | None = None) -> "Verdict":
    """Check a snapshot's checksums, digest and rules, and with `align` its bound on identity."""
    from grimm.snapshot.verify import verify_snapshot

    return verify_snapshot(Path(snapshot), (search or Search()) if align else None)
