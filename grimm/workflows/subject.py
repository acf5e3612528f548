"""A version together with what its project, if it has one, adds to it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.evaluation.truth import Truth
from grimm.similarity import EngineRecord, Search
from grimm.workflows.locate import PathLike, VersionLike, load, load_nearest, project_slot
from grimm.workflows.truth import read_externals


class Subject:
    def __init__(
        self,
        named: VersionLike,
        external: Mapping[str, PathLike] | None = None,
        search: Search | None = None,
        project: PathLike | None = None,
    ) -> None:
        self.version, self.located = load(named, project=project), project_slot(named, project)
        if self.version.record.molecule != "protein":
            raise GrimmError(f"{named}: holds nucleotides; use the same version's proteins")
        self.search = search or Search()
        self._named, self._project, self._external = named, project, external or {}

    def require_labels(self) -> None:
        if self.version.record.label_kind == "none":
            raise GrimmError(f"{self.version.name} has no labels to predict")

    @cached_property
    def externals(self) -> dict[str, Truth]:
        files = {}
        if self.located:
            project = self.located[0]
            files = {name: project.root / file for name, file in project.params.external.items()}
        files |= {name: Path(file) for name, file in self._external.items()}
        return read_externals(files, self.version)

    @cached_property
    def nearest(self) -> tuple[pa.Table, EngineRecord]:
        """The same table whether or not the pipeline has stored it yet."""
        search = self.search
        if self.located:
            search = replace(search, engine=search.engine or self.version.record.recipe.engine)
        return load_nearest(self._named, self.version, search, self._project)
