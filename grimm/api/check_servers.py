"""`grimm check-servers`."""

from collections.abc import Sequence

from grimm import remote
from grimm.api.locate import PathLike
from grimm.project.layout import Project
from grimm.schemas.params import Servers


def check_servers(*, project: PathLike | None = None) -> Sequence[tuple[str, bool, str]]:
    """For each service: its name, whether it behaved as expected, and what it answered."""
    found = Project.find(project) if project else Project.around()
    return remote.check_servers(found.params.servers if found else Servers())
