"""`grimm diff`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from grimm.workflows.locate import PathLike, VersionLike, load

if TYPE_CHECKING:
    from grimm.analysis.diff import Diff


def diff(
    a: VersionLike,
    b: VersionLike,
    *,
    enzyme: PathLike | None = None,
    project: PathLike | None = None,
) -> "Diff":
    """What changed from `a` to `b`. An ENZYME file tells renumberings from new annotations."""
    from grimm.analysis.diff import Diff

    transfers = None
    if enzyme:
        from grimm.model.renumbering import transfers_of
        from grimm.sources.enzyme import read_enzyme

        transfers = transfers_of(read_enzyme(Path(enzyme)))
    with ThreadPoolExecutor(2) as pool:
        old, new = pool.map(lambda version: load(version, project=project), (a, b))
    return Diff(old, new, transfers)
