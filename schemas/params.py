"""params.yaml."""

import re
from typing import Annotated, Any, Self

from grimm.schemas.download import Download, Servers
from grimm.schemas.manifest import Molecule
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import NONE
from grimm.schemas.settings import Settings
from pydantic import BeforeValidator, model_validator

NO_RELEASE = "none"
# The keys of a release that name a file, and those that say how its table is read.
ROLES = ("proteins", "labels", "clusters", "uniref", "enzyme", "coding", "links", "ontology")
# The files that a chain must not lose unless the user says `none`.
OPTIONAL = ("labels", "clusters", "links")
READING = ("id", "sequence", "molecule")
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
    clusters: str | None = None
    uniref: str | None = None
    enzyme: str | None = None
    coding: str | None = None
    links: str | None = None
    ontology: str | None = None
    continues: str | None = None
    id: str | None = None
    sequence: str | None = None
    molecule: Molecule | None = None
    license: str | None = None
    credit: str | None = None
    sample: bool = False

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
