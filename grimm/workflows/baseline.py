"""`grimm baseline` as a function."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.baselines.clean import CleanSettings
from grimm.baselines.predict import as_tsv, clean, homology, write_predictions
from grimm.evaluation.predictions import parse_predictions
from grimm.evaluation.results import Evaluation
from grimm.evaluation.scoring import Model, Scoring
from grimm.model.records import parsed
from grimm.model.version import held_out
from grimm.project.scores import BASELINE
from grimm.similarity import Search
from grimm.workflows.evaluate import score_subject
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
    version = subject.version
    if version.record.label_kind == "none" or not held_out(version.partitions).any():
        return None
    predictions = homology(version, subject.nearest[0], subject.externals, subject.search)
    text = as_tsv(predictions)
    found = parse_predictions(Path("homology"), text, version.record.label_kind == "ec", None)
    model = Model(BASELINE, found, hashlib.sha256(text).hexdigest())
    return predictions, score_subject(subject, [model], version, None, Scoring())
