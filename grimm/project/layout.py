"""Where a project keeps things."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from grimm.base.errors import GrimmError
from grimm.project.params import PARAMS, read_params
from grimm.schemas.params import NO_RELEASE, Params


class Slot(NamedTuple):
    """A recipe and a release: the place of one version."""

    recipe: str
    release: str

    @property
    def name(self) -> str:
        return f"{self.recipe}_{self.release}"


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def around(cls, folder: Path | None = None) -> "Project | None":
        """The project that holds `folder`, by default the current one."""
        start = (folder or Path.cwd()).resolve()
        roots = (
            f
            for f in (start, *start.parents)
            if (f / PARAMS).is_file() and (f / "dvc.yaml").is_file()
        )
        return next(map(cls, roots), None)

    @classmethod
    def find(cls, folder: Path | str | None = None) -> "Project":
        if project := cls.around(Path(folder) if folder else None):
            return project
        raise GrimmError(
            f"{folder or Path.cwd()} is not in a GRIMM project: no {PARAMS} and dvc.yaml here or "
            "above. Change to one, or start one with `grimm init DIR`"
        )

    @cached_property
    def params(self) -> Params:
        return read_params(self.root / PARAMS)

    def slots(self) -> list[Slot]:
        params = self.params
        return [Slot(recipe, release) for release in params.releases for recipe in params.recipes]

    def slot(self, name: str) -> Slot:
        """A version by its name. A recipe's bare name means its newest built release."""
        slots = self.slots()
        matching = [slot for slot in slots if name.lower() in (slot.name, slot.recipe)]
        if not matching:
            raise GrimmError(
                f"'{name}' is neither a snapshot folder nor a version of this project: "
                f"{', '.join(slot.name for slot in slots)}"
            )
        built = [slot for slot in matching if self.version_folder(slot).is_dir()]
        return (built or matching)[-1]

    def parent(self, slot: Slot) -> Slot | None:
        """The version that `slot` continues."""
        return None if self.params.recipes[slot.recipe].fresh else self.previous(slot)

    def previous(self, slot: Slot) -> Slot | None:
        """The same recipe on the previous release."""
        previous = self.params.releases[slot.release].previous
        return None if previous == NO_RELEASE else Slot(slot.recipe, previous)

    @property
    def data(self) -> Path:
        return self.root / "data"

    def release_folder(self, release: str) -> Path:
        return self.data / "releases" / release

    def version_folder(self, slot: Slot) -> Path:
        return self.data / "versions" / slot.release / slot.recipe

    def nearest_file(self, slot: Slot) -> Path:
        return self.data / "nearest" / slot.release / f"{slot.recipe}.parquet"
