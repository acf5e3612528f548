"""`grimm baseline` as a function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.baselines.clean import CleanSettings
from grimm.baselines.predict import clean, homology, write_predictions
from grimm.baselines.scored import scored_baselines
from grimm.evaluation.results import Evaluation
from grimm.model.records import parsed
from grimm.model.version import held_out
from grimm.similarity import Search
from grimm.workflows.locate import PathLike, VersionLike
from grimm.workflows.subject import Subject


def baseline(
    version: VersionLike,
    output: PathLike | None = None,
    *,
    method: str = "homology",
    fold: int | None = None,
    external: Mapping[str, PathLike] | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
    **settings: Any,
) -> pa.Table:
    """Predictions that `evaluate` reads, also written to `output` if one is given.

    `method` is homology or clean. `settings` are the latter's: `model`, `epochs`,
    `masked_copies` and `seed`.
    """
    method = method.lower()
    if method not in ("homology", "clean"):
        raise GrimmError(f"method: '{method}' is not one of homology, clean")
    if method == "homology" and settings:
        raise GrimmError(f"{next(iter(settings))} is a setting of --method clean")
    recipe = parsed(CleanSettings, settings)
    if output and Path(output).is_dir():
        raise GrimmError(f"{output}: is a folder; name a file")
    subject = Subject(version, external, search, project)
    subject.require_labels()
    loaded = subject.version
    if fold is not None and not 1 <= fold <= loaded.folds:
        raise GrimmError(f"{loaded.name} has folds 1 to {loaded.folds}, not {fold}")
    if not held_out(loaded.partitions[fold - 1] if fold else loaded.partitions).any():
        raise GrimmError(f"{loaded.name} holds out no protein to predict")
    if method == "clean":
        predictions = clean(loaded, subject.externals, fold, recipe)
    else:
        predictions = homology(loaded, subject.nearest[0], subject.externals, subject.search)
        predictions = predictions.filter(pc.field("fold") == fold) if fold else predictions
    if output:
        write_predictions(Path(output), predictions)
    return predictions


def scored_homology(subject: Subject) -> tuple[pa.Table, Evaluation] | None:
    """The homology baseline and its evaluation; None for a version with nothing to score."""
    found = scored_baselines(subject.version, subject.nearest[0], subject.externals, subject.search)
    return found.get("homology")
