"""Evaluations kept in a project: small JSON files, from which the catalog's `score` is built."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import RootModel
from pydantic_core import to_json

from grimm.base.files import lock, write_bytes
from grimm.base.progress import log
from grimm.core import old_formats
from grimm.core.records import parsed, read_record
from grimm.evaluation.results import Estimate, Evaluation
from grimm.project.assessments import baseline_files
from grimm.project.layout import PIPELINE, Project, Slot
from grimm.project.metrics import write_summary

DECIMALS = 6
BASELINES = ("homology", "no_skill", "member_mean")  # GRIMM's own rows on the leaderboard


def stored_files(project: Project, digest: str | None = None) -> list[Path]:
    """Users' evaluations, of one version or of all. A copy of one has another name."""
    folder, unique = digest[:16] if digest else "[0-9a-f]" * 16, "[0-9a-f]" * 8
    return sorted(project.scores_folder.glob(f"{folder}/[a-z0-9]*-{unique}.json"))


def rounded(content: Any) -> Any:
    """Without the last digits, which may differ between machines."""
    if isinstance(content, dict):
        return {name: rounded(value) for name, value in content.items()}
    if isinstance(content, list):
        return [rounded(value) for value in content]
    # Rounding twice keeps a tie from falling either way; adding 0 turns -0.0 into 0.0.
    return round(round(content, 11), DECIMALS) + 0.0 if isinstance(content, float) else content


def evaluation_bytes(evaluation: Evaluation) -> bytes:
    content = rounded(evaluation.model_dump(mode="json", exclude={"comparison"}))
    return to_json(content, indent=2) + b"\n"  # far quicker than json.dumps


def read_evaluation(path: Path) -> Evaluation:
    content = read_record(RootModel[dict[str, Any]], path).root
    return parsed(Evaluation, old_formats.evaluation(content, path), str(path))


def read_evaluations(paths: Iterable[Path]) -> list[Evaluation]:
    """Of two with the same version, model and folds, the later one."""
    found = (read_evaluation(path) for path in paths)
    return list({_key(evaluation): evaluation for evaluation in found}.values())


def stored_homology(project: Project, slot: Slot, digest: str) -> Evaluation | None:
    return next(iter(read_evaluations(baseline_files(project, slot, digest)[:1])), None)


def store(project: Project, evaluation: Evaluation, named: bool) -> Evaluation:
    """Keep an evaluation. Only a name that the user chose replaces another model's result."""
    if evaluation.cafa_edition:
        log.info("The result is not stored, since the leaderboard ranks by the default settings.")
        return evaluation
    with lock(project.scores_folder):
        path = _path(project, evaluation)
        digest = evaluation.predictions_sha256
        another = path.exists() and read_evaluation(path).predictions_sha256 != digest
        if evaluation.model in BASELINES or (another and not named):
            evaluation = evaluation.model_copy(update={"model": f"{evaluation.model}-{digest[:8]}"})
            path = _path(project, evaluation)
        verb = "Replaced" if path.exists() else "Stored"
        write_bytes(path, evaluation_bytes(evaluation))
        summarise_scores(project)
    log.info("%s the result of '%s' in %s", verb, evaluation.model, path.relative_to(project.root))
    return evaluation


def store_baseline(project: Project, evaluation: Evaluation) -> None:
    """Keep a baseline's result on folds, or from a training version, that the pipeline omits."""
    with lock(project.scores_folder):
        write_bytes(_path(project, evaluation), evaluation_bytes(evaluation))


def summarise_scores(project: Project) -> None:
    """Bring what `dvc metrics show` prints up to date. An earlier dvc.yaml does not name it."""
    if project.pipeline == PIPELINE:
        write_summary(project, read_evaluations(stored_files(project)))


def _key(evaluation: Evaluation) -> tuple[str, str, str, str]:
    scored, trained = (v.digest if v else "" for v in (evaluation.version, evaluation.trained_on))
    return scored, evaluation.model, trained, ",".join(map(str, evaluation.folds))


def _path(project: Project, evaluation: Evaluation) -> Path:
    key = _key(evaluation)
    readable = re.sub(r"[^a-z0-9]+", "_", evaluation.model.lower()).strip("_")[:40] or "model"
    unique = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:8]
    return project.scores_folder / key[0][:16] / f"{readable}-{unique}.json"


def score_rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    about: dict[str, Any] = dict(
        zip(("digest", "model", "trained_on", "folds"), _key(evaluation), strict=True)
    )
    about["split"] = evaluation.version.name if evaluation.version else ""
    about |= evaluation.model_dump(include={"zero_shot", "format_version"})
    for partition, scores in evaluation.partitions.items():
        metrics: dict[str, Estimate | None] = {
            **scores.metrics,
            "f1_from_validation": scores.f1_from_validation,
        }
        if partition == evaluation.partition:
            metrics["novelty_auroc"] = evaluation.novelty_auroc
            metrics["novelty_auroc_unmatched"] = evaluation.novelty_auroc_unmatched
            if curve := evaluation.curve:
                name = "curve_area_of_all_bins" if curve.area_of_all_bins else "curve_area"
                metrics[name] = curve.area
        counts = scores.model_dump(include={"pairs", "missing", "clusters"})
        for metric, found in metrics.items():
            if found:
                figures = found.model_dump(exclude={"p_value"}) | {
                    "ranks": metric == evaluation.metric
                }
                yield {**about, "partition": partition, "metric": metric, **figures, **counts}
