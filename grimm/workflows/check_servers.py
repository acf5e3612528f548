"""`grimm check-servers`."""

from collections.abc import Sequence

from grimm import remote
from grimm.project.layout import Project
from grimm.schemas.download import Servers
from grimm.workflows.locate import PathLike


def check_servers(*, project: PathLike | None = None) -> Sequence[tuple[str, bool, str]]:
    """For each service: its name, whether it behaved as expected, and what it answered."""
    found = Project.find(project) if project else Project.around()
    return remote.check_servers(found.params.servers if found else Servers())
