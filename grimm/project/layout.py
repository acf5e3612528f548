"""Where a project keeps things. Every path under data/ is named here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from grimm.base.errors import GrimmError
from grimm.project.params import PARAMS, read_params
from grimm.schemas.params import NO_RELEASE, Params

PIPELINE_FILE = "dvc.yaml"
LOCK_FILE = "dvc.lock"
PINS = "pins.json"
# A new project is a copy of this folder.
TEMPLATE = Path(__file__).with_name("template")
# Goes up whenever dvc.yaml, the layout or a stage's results change. `grimm upgrade` follows it.
PIPELINE = 3
STAGE_COMMAND = re.compile(r"-m grimm stage(?: --pipeline (\d+))? ")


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
        for root in (start, *start.parents):
            if (root / PARAMS).is_file() and cls(root).pipeline:
                return cls(root)
        return None

    @classmethod
    def find(cls, folder: Path | str | None = None) -> "Project":
        if folder and not Path(folder).is_dir():
            raise GrimmError(f"{folder}: there is no such project folder")
        if project := cls.around(Path(folder) if folder else None):
            return project
        raise GrimmError(
            f"{folder or Path.cwd()} is not in a GRIMM project: no {PARAMS} and {PIPELINE_FILE} "
            "of GRIMM's are here or above. Change to one, or start one with `grimm init DIR`"
        )

    @cached_property
    def pipeline(self) -> int | None:
        """The number of the project's dvc.yaml, or None if that file is not GRIMM's."""
        path = self.root / PIPELINE_FILE
        text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        command = STAGE_COMMAND.search(text)
        return int(command[1] or 1) if command else None

    @cached_property
    def params(self) -> Params:
        if (self.pipeline or 0) > PIPELINE:
            raise GrimmError(f"{self.root}: made by a newer GRIMM than this one; upgrade GRIMM")
        return read_params(self.root / PARAMS, self.pipeline or PIPELINE)

    def require_upgraded(self) -> None:
        if (self.pipeline or 0) < PIPELINE:
            raise GrimmError(
                f"{self.root}: made by an earlier GRIMM. Run `grimm upgrade`, which keeps every "
                "built version as it is, and then `grimm repro`"
            )

    def slots(self) -> list[Slot]:
        """The versions that params.yaml asks for, oldest release first."""
        params = self.params
        return [Slot(recipe, release) for release in params.releases for recipe in params.recipes]

    def stored_slots(self) -> list[Slot]:
        """The versions that have a folder, whether or not params.yaml still asks for them."""
        folders = sorted(self.versions_folder.glob("[!.]*/[!.]*/"))
        return [Slot(folder.name, folder.parent.name) for folder in folders]

    def parent(self, slot: Slot) -> Slot | None:
        """The version that `slot` continues."""
        return None if self.params.recipes[slot.recipe].fresh else self.previous(slot)

    def previous(self, slot: Slot) -> Slot | None:
        """The same recipe on the previous release."""
        if slot not in self.slots():
            return None
        previous = self.params.releases[slot.release].previous
        return None if previous == NO_RELEASE else Slot(slot.recipe, previous)

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    @property
    def data(self) -> Path:
        return self.root / "data"

    def source_folder(self, release: str) -> Path:
        return self.data / "sources" / release

    def download_folder(self, release: str) -> Path:
        return self.data / "downloads" / release

    @property
    def releases_folder(self) -> Path:
        return self.data / "releases"

    def release_folder(self, release: str) -> Path:
        return self.releases_folder / release

    @property
    def coding_folder(self) -> Path:
        return self.data / "coding"

    def release_coding_folder(self, release: str) -> Path:
        return self.coding_folder / release

    @property
    def external_folder(self) -> Path:
        return self.data / "external"

    def external_file(self, name: str) -> Path:
        return self.external_folder / f"{name}.json"

    @property
    def indexes_folder(self) -> Path:
        return self.data / "index"

    def index_folder(self, release: str) -> Path:
        return self.indexes_folder / release

    @property
    def versions_folder(self) -> Path:
        return self.data / "versions"

    def version_folder(self, slot: Slot) -> Path:
        return self.versions_folder / slot.release / slot.recipe

    @property
    def nearest_folder(self) -> Path:
        return self.data / "nearest"

    def nearest_file(self, slot: Slot) -> Path:
        return self.nearest_folder / slot.release / f"{slot.recipe}.parquet"

    def nearest_record_file(self, slot: Slot) -> Path:
        return self.nearest_file(slot).with_suffix(".json")

    @property
    def baselines_folder(self) -> Path:
        return self.data / "baselines"

    def baseline_file(self, slot: Slot, ending: str) -> Path:
        return self.baselines_folder / slot.release / f"{slot.recipe}.{ending}"

    def baselines_record_file(self, slot: Slot) -> Path:
        return self.baseline_file(slot, "files.json")

    @property
    def reports_folder(self) -> Path:
        return self.data / "reports"

    def report_file(self, slot: Slot) -> Path:
        return self.reports_folder / slot.release / f"{slot.recipe}.html"

    def report_record_file(self, slot: Slot) -> Path:
        return self.report_file(slot).with_suffix(".json")

    @property
    def scores_folder(self) -> Path:
        return self.data / "scores"

    @property
    def metrics_folder(self) -> Path:
        return self.data / "metrics"

    @property
    def version_metrics_folder(self) -> Path:
        return self.metrics_folder / "versions"

    def version_metrics_file(self, name: str) -> Path:
        return self.version_metrics_folder / f"{name}.json"

    @property
    def baseline_metrics_file(self) -> Path:
        return self.metrics_folder / "baselines.json"

    @property
    def summary_folder(self) -> Path:
        return self.data / "summary"

    @property
    def diversity_file(self) -> Path:
        return self.metrics_folder / "diversity.csv"

    @property
    def catalog_file(self) -> Path:
        return self.data / "grimm.duckdb"

    @property
    def catalog_stamp_file(self) -> Path:
        return self.data / "catalog.stamp"


def external_files(
    project: Project | None, given: Mapping[str, str | Path] | None = None
) -> dict[str, Path]:
    """The project's external test sets, and those given besides."""
    listed = {n: project.root / f for n, f in project.params.external.items()} if project else {}
    return listed | {name: Path(file) for name, file in (given or {}).items()}
