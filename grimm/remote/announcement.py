"""What a download will fetch and roughly how long it takes, to be said before it starts."""

import math

from grimm.remote.uniref import IDS_PER_JOB
from grimm.schemas.params import Download, Servers
from grimm.sources.idmapping import LEVELS

# Swiss-Prot in 2026. It grows by about one percent a year.
_ENTRIES = 575_000
_FLAT_FILE_GB, _ARCHIVE_GB = 0.7, 1.7
# Assumptions, which the text states.
_MB_PER_SECOND, _MINUTES_PER_JOB = 10, 1
# Scaled up by the square from the largest project of docs/benchmarks.md to 280,000 enzymes.
_BUILD_MINUTES = 20


def announcement(name: str, current: str | None, download: Download, servers: Servers) -> str:
    """A few lines for the user. `current` is UniProt's current release, if it is known."""
    if name == current:
        what, size = "Swiss-Prot's flat file", _FLAT_FILE_GB
    else:
        what, size = "Swiss-Prot's archive", _ARCHIVE_GB
    minutes = math.ceil(1000 * size / _MB_PER_SECOND / 60)
    lines = [f"{what}, about {size:g} GB: {minutes} minutes at {_MB_PER_SECOND} MB/s"]
    if download.uniref == "service":
        jobs = len(LEVELS) * math.ceil(_ENTRIES / IDS_PER_JOB)
        mapping = math.ceil(jobs / servers.jobs_at_once) * _MINUTES_PER_JOB
        minutes += mapping
        lines.append(
            f"UniRef ids, in about {jobs} mapping jobs, {servers.jobs_at_once} at a time: "
            f"{mapping} minutes if a job takes one"
        )
    if download.enzyme:
        lines.append("ENZYME, about 10 MB")
    text = f"For {name}, `grimm repro` will download:\n" + "".join(f"- {line}\n" for line in lines)
    text += (
        f"Expect the protein benchmark after about {round(minutes + _BUILD_MINUTES, -1)} minutes, "
        f"of which {_BUILD_MINUTES} are for building the default recipes on two cores."
    )
    if download.coding != "none":
        text += (
            "\nSeveral hundred thousand coding sequences then come from ENA, which may take an "
            "hour the first time. `--no-nucleotides` skips them."
        )
    return text
