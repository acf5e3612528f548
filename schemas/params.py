"""params.yaml."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import NONE, Columns, MemberOptions, Molecule
from grimm.schemas.settings import Settings
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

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


NO_RELEASE = "none"
# The keys of a release that name a file, and those that say how its table is read.
ROLES = (
    "proteins",
    "labels",
    "clusters",
    "uniref",
    "enzyme",
    "coding",
    "links",
    "ontology",
    "mask",
)
# The files that a chain must not lose unless the user says `none`.
OPTIONAL = ("labels", "clusters", "links", "mask")
READING = ("id", "molecule", *MemberOptions.model_fields)
_TAKEN = {NO_RELEASE, "main", "temp", "system", "grimm", "information_schema", "pg_catalog"}


def check_name(name: Any) -> str:
    """Names become folders, stages and SQL schemas, so they stay plain."""
    if not isinstance(name, str):
        raise ValueError(
            f"the name {name} is not text to YAML, which reads 2025_02 as the number 202502: "
            'put it in quotes, as in "2025_02"'
        )
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,59}", name):
        raise ValueError(f"the name '{name}' must be up to 60 lower-case letters, digits and _")
    return name


Name = Annotated[str, BeforeValidator(check_name)]


def _no_blanks(recipe: Any) -> Any:
    """A bare `identity:` must not pass for "no bound", nor `folds: true` for one fold."""
    for key, value in recipe.items() if isinstance(recipe, dict) else ():
        if value is None:
            raise ValueError(f"{key} has no value; give one, or delete the line")
        setting = Recipe.model_fields.get(key)
        if isinstance(value, bool) and setting and setting.annotation is not bool:
            raise ValueError(f"{key} cannot be {str(value).lower()}")
    return recipe


class ReleaseFiles(Settings):
    """A release's entry. Its ROLES name files inside the `source` folder."""

    source: str
    previous: Name
    proteins: str | None = None
    labels: str | None = None
    mask: str | None = None
    clusters: str | None = None
    uniref: str | None = None
    enzyme: str | None = None
    coding: str | None = None
    links: str | None = None
    ontology: str | None = None
    continues: str | None = None
    id: str | None = None
    sequence: str | list[str] | None = None
    smiles: str | list[str] | None = None
    group: str | list[str] | None = None
    new: str | list[str] | None = None
    lookup: Columns | None = None
    mutants: str | None = None
    wild_type: str | None = Field(None, pattern="^[A-Za-z]+$")
    first_position: int | None = None
    molecule: Molecule | None = None
    license: str | None = None
    credit: str | None = None
    sample: bool = False

    @property
    def has_several_members(self) -> bool:
        options = MemberOptions(**self.model_dump(include=set(MemberOptions.model_fields)))
        return options.are_several or bool(self.lookup)

    @property
    def without(self) -> list[str]:
        """The files that the release is said not to have, though the one before it did."""
        return [role for role in OPTIONAL if str(getattr(self, role) or "").lower() == NONE]


class Params(Settings):
    releases: dict[Name, ReleaseFiles]
    recipes: dict[Name, Annotated[Recipe, BeforeValidator(_no_blanks)]]
    assessed: list[Name]
    external: dict[Name, str]
    downloads: dict[Name, Download]
    servers: Servers = Servers()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.releases or not self.recipes:
            raise ValueError("at least one release and one recipe are needed")
        earlier = [NO_RELEASE]
        for name, release in self.releases.items():
            if release.previous not in earlier:
                raise ValueError(
                    f"releases.{name}.previous is '{release.previous}', "
                    f"but must be listed above it: one of {', '.join(earlier)}"
                )
            if release.continues and release.previous != NO_RELEASE:
                raise ValueError(
                    f"releases.{name} continues a snapshot, so its previous must be none"
                )
            earlier.append(name)
        if unknown := [name for name in self.assessed if name not in self.recipes]:
            raise ValueError(f"assessed lists '{unknown[0]}', which is not a recipe")
        if NO_RELEASE in self.releases:
            raise ValueError(f"'{NO_RELEASE}' cannot name a release")
        taken = set(_TAKEN)
        versions = [f"{recipe}_{release}" for recipe in self.recipes for release in self.releases]
        for schema in [*self.recipes, *versions]:
            if schema in taken:
                raise ValueError(f"the SQL schema '{schema}' is taken: rename its recipe")
            taken.add(schema)
        return self
