"""`grimm baseline` as a function."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grimm.api.benchmark import benchmark_of, externals_of, locate_scorable, trained_version
from grimm.api.locate import PathLike, VersionLike
from grimm.base.errors import GrimmError
from grimm.base.files import check_output_file, write_bytes
from grimm.core.records import one_of, parsed
from grimm.evaluation.baselines import BASELINES, as_delimited, clean
from grimm.evaluation.baselines.clean import CleanSettings
from grimm.evaluation.target import Target
from grimm.protocols.partitions import held_out
from grimm.similarity import Search

_HEADER = re.compile(rb"accession[\t,]prediction([\t,]score)?[\t,]fold\n")


def baseline(
    version: VersionLike,
    output: PathLike | None = None,
    *,
    method: str = "homology",
    trained_on: VersionLike | None = None,
    fold: int | None = None,
    external: Mapping[str, PathLike] | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
    **settings: Any,
) -> pa.Table:
    """Predictions that `evaluate` reads, also written to `output` if one is given.

    `method` is homology, no_skill, member_mean or clean. `settings` are the last one's: `model`,
    `epochs`, `masked_copies` and `seed`.
    """
    method = one_of("method", method.replace("-", "_"), (*BASELINES, "clean"))
    if method != "clean" and settings:
        raise GrimmError(f"{next(iter(settings))} is a setting of --method clean")
    recipe = parsed(CleanSettings, settings)
    if output:
        check_output_file(Path(output), _HEADER, "a baseline's table")
    located = locate_scorable(version, project)
    loaded = located.version
    trained = trained_version(loaded, trained_on, project)
    target = Target.of(loaded, trained)
    if method == "clean" and not (target.kind.has_labels and loaded.record.molecule == "protein"):
        raise GrimmError("--method clean predicts labels of proteins; use homology or no_skill")
    if fold is not None:
        loaded.check_fold(fold)
    folds = np.array([fold]) if fold else np.arange(min(loaded.folds, trained.folds)) + 1
    if not held_out(loaded.partitions[folds - 1]).any():
        raise GrimmError(f"{loaded.name} holds out no {loaded.record.noun} to predict")
    benchmark = benchmark_of(
        located, target, trained, folds, externals_of(located, external), search
    )
    predictions = clean(benchmark, recipe) if method == "clean" else BASELINES[method](benchmark)
    if output:
        delimiter = "," if Path(output).suffix.lower() == ".csv" else "\t"
        path, content = Path(output), as_delimited(predictions, delimiter)
        # A user's own predictions have the same header, so only equal content shows a baseline's.
        if path.exists() and path.read_bytes() not in (b"", content):
            raise GrimmError(f"{path}: holds other predictions; name another file, or delete it")
        write_bytes(path, content)
    return predictions
