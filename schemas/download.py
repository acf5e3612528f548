"""The `servers:` and `downloads:` sections of params.yaml."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from grimm.schemas.settings import Settings
from pydantic import AfterValidator, Field, field_validator

UNIPROT_FILES = "https://ftp.uniprot.org/pub/databases/uniprot"
EBI_MIRROR = "https://ftp.ebi.ac.uk/pub/databases/uniprot"


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with https:// or http://")
    if parts.username or parts.query or parts.fragment:
        # URLs are written into a release's provenance, which is published.
        raise ValueError("must hold no password or query; put a mirror's login in ~/.netrc")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]


class Servers(Settings):
    """Where releases come from, and how patient to be. Times are in seconds."""

    uniprot_files: BaseUrl = UNIPROT_FILES
    uniprot_mirrors: list[BaseUrl] = Field(
        # Whoever names a file server of their own may not want another one asked.
        default_factory=lambda given: (
            [EBI_MIRROR] if given.get("uniprot_files") == UNIPROT_FILES else []
        ),
        description="File servers to try when uniprot_files fails",
    )
    uniprot_rest: BaseUrl = "https://rest.uniprot.org"
    ena: BaseUrl = "https://www.ebi.ac.uk/ena/browser/api"
    enzyme: BaseUrl = "https://ftp.expasy.org/databases/enzyme"
    timeout: float = Field(120, gt=0, le=86_400, description="Longest silence of a server")
    retries: int = Field(6, ge=0, le=100, description="Further tries after a failed request")
    backoff: float = Field(2, ge=0, le=600, description="First wait before a retry; it doubles")
    poll_interval: float = Field(3, gt=0, le=600, description="Wait between polls of a job")
    job_timeout: float = Field(1800, gt=0, le=86_400, description="Longest ID mapping job")
    jobs_at_once: int = Field(3, ge=1, le=8, description="ID mapping jobs that run side by side")

    @property
    def file_servers(self) -> list[str]:
        return [self.uniprot_files, *self.uniprot_mirrors]


class Download(Settings):
    """What to fetch beside one release's Swiss-Prot entries."""

    uniref: str = Field("service", min_length=1, description="service, none, or a mapping file")
    coding: Literal["enzymes", "all", "none"] = "enzymes"
    enzyme: bool = True

    @field_validator("uniref", "coding", mode="before")
    @classmethod
    def _keyword_in_any_case(cls, value: object) -> object:
        keyword = value.lower() if isinstance(value, str) else None
        return keyword if keyword in ("service", "none", "enzymes", "all") else value
