"""The report's tables and figures, and the page that holds them."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import cycle
from typing import Any

import numpy as np
import pyarrow as pa
from jinja2 import Environment, StrictUndefined, Template

from grimm.analysis.audit import THRESHOLDS
from grimm.analysis.diff_wording import answer
from grimm.analysis.diff_wording import changes as change_lines
from grimm.base.arrays import codes, numpy
from grimm.evaluation import wording
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import LEVELS, Estimate, Evaluation
from grimm.evaluation.table1 import EXTERNAL_SAMPLE, FEWEST_SAMPLED, SimilarityTable
from grimm.evaluation.truth import Truth
from grimm.evaluation.wording import NONE, Grid, number, with_interval, with_spread
from grimm.model.version import PARTITIONS, Version, held_out
from grimm.reporting.charts import (
    COLOURS,
    GREY,
    Line,
    bar_chart,
    count_axis,
    fraction_axis,
    line_chart,
)
from grimm.reporting.contents import Contents, Sibling, gather, label_support
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import VersionRecord
from grimm.similarity import Search

_SUPPORT_BARS = {"1": 1, "2": 2, "3-4": 3, "5-9": 5, "10-29": 10, "30+": 30}
_LABELS_LISTED = 8


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def report_page(
    version: Version,
    nearest: pa.Table,
    engine: Engine,
    *,
    evaluations: Sequence[Evaluation] = (),
    changes: dict[str, Any] | None = None,
    siblings: Sequence[Sibling] = (),
    externals: Mapping[str, Truth] | None = None,
    search: Search,
) -> str:
    """The page's HTML, from the version, its nearest-train table and the engine that found it.

    `changes` is the summary of the diff from the previous version.
    `siblings` are the versions of the same release, this one included. Those with the same
    proteins give the threshold sweep and the random split to compare with.
    """
    contents = gather(
        version,
        nearest,
        engine,
        evaluations=evaluations,
        changes=changes,
        siblings=siblings,
        externals=externals or {},
        search=search,
    )
    return render(contents)


def render(contents: Contents) -> str:
    record, similarity = contents.version.record, contents.similarity
    evaluations = contents.evaluations
    return _template().render(
        record=record,
        engine=contents.engine,
        held_out=len(contents.identity),
        similarity_note=similarity and _similarity_note(similarity),
        wording=wording,
        evaluations=evaluations,
        names=_names(evaluations),
        similarity=similarity,
        sizes=_sizes(record),
        checks=_checks(contents),
        leakage=_leakage(contents),
        identity_figure=_identity_figure(contents),
        table2=_table2(evaluations),
        open_set=_open_set(evaluations),
        curve_figure=_curve_figure(evaluations),
        changes=contents.changes and answer(contents.changes) + change_lines(contents.changes),
        recipe={name: _setting(value) for name, value in record.recipe.model_dump().items()},
        **_support(contents),
        **_diversity(contents),
    )


def _similarity_note(table: SimilarityTable) -> str:
    if table.among is None:
        return "Every pair was compared."
    return (
        f"The table is estimated from all pairs among a random sample of {table.among:,} of the "
        f"proteins, and the sizes are the sample's. A partition with fewer than {FEWEST_SAMPLED} "
        "sampled proteins over all folds is left out, and an external set is cut to "
        f"{EXTERNAL_SAMPLE} proteins."
    )


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "all"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _model_name(evaluation: Evaluation, folds: int) -> str:
    name, trained = evaluation.model, evaluation.trained_on
    if trained and evaluation.version and trained.digest != evaluation.version.digest:
        name += f", trained on {trained.name}"
    if len(evaluation.folds) != folds:
        name += f" (fold {', '.join(map(str, evaluation.folds))})"
    return name


def _names(evaluations: list[Evaluation]) -> list[str]:
    folds = max((len(evaluation.folds) for evaluation in evaluations), default=0)
    return [_model_name(evaluation, folds) for evaluation in evaluations]


def _sizes(record: VersionRecord) -> Grid:
    counts = record.counts
    rows = [
        [
            name,
            *(f"{fold[name]:,}" for fold in counts.folds),
            number(counts.clusters_per_partition[name], 0),
            f"{counts.label_coverage[name]:.0%}" if name in counts.label_coverage else NONE,
        ]
        for name in counts.folds[0]
    ]
    folds = (f"fold {n}" for n in range(1, len(counts.folds) + 1))
    return Grid(["proteins in", *folds, "clusters (mean)", "labels covered"], rows)


def _support(contents: Contents) -> dict[str, Any]:
    proteins = contents.version.proteins
    support = label_support(proteins["labels"], codes(proteins["cluster"])[0])
    if not len(support):
        return {"support_figure": None, "support": None}
    counts, _ = np.histogram(numpy(support["clusters"]), [*_SUPPORT_BARS.values(), np.inf])
    bars = dict(zip(_SUPPORT_BARS, counts.tolist(), strict=True))
    rows = [
        [row["label"], f"{row['proteins']:,}", f"{row['clusters']:,}"]
        for row in support[:_LABELS_LISTED].to_pylist()
    ]
    return {
        "support_figure": bar_chart("Label support", "clusters with the label", "labels", bars),
        "support": Grid(["best supported labels", "proteins", "clusters"], rows),
    }


def _checks(contents: Contents) -> dict[str, int]:
    """Held-out (fold, protein) pairs that leak, in each way."""
    record = contents.version.record
    leakage = record.counts.leakage
    checks = {
        "share a cluster with train": leakage.cluster_in_train,
        "have their sequence in train": leakage.sequence_in_train,
    }
    if "test2" in record.recipe.partitions:
        checks["are in test2 with a label of train"] = leakage.test2_label_in_train
    if bound := record.recipe.identity:
        checks[f"are over {bound:.0%} identical to train"] = int((contents.identity > bound).sum())
    return checks


def _leakage(contents: Contents) -> Grid:
    limits = THRESHOLDS

    def row(name: str, identity: Floats) -> list[str]:
        shares = (f"{(identity > limit).mean():.1%}" for limit in limits)
        return [name, f"{len(identity):,}", *shares]

    rows = [row(*each) for each in _identities(contents).items()]
    return Grid(["", "pairs", *(f"over {limit}" for limit in limits)], rows)


def _identities(contents: Contents) -> dict[str, Floats]:
    partitions = contents.version.partitions
    part = partitions[held_out(partitions)]
    found = {PARTITIONS[each]: contents.identity[part == each] for each in np.unique(part)}
    random = contents.random_identity
    return found | ({"random split": random} if len(random) else {})


def _identity_figure(contents: Contents) -> str:
    steps = np.arange(101) / 100
    lines = [
        Line(
            name,
            GREY if name == "random split" else colour,
            [(step, (identity > step).mean()) for step in steps],
            dashed=name == "random split",
            dots=False,
        )
        for (name, identity), colour in zip(_identities(contents).items(), cycle(COLOURS))
    ]
    axes = fraction_axis("highest identity to train"), fraction_axis("share of proteins above")
    return line_chart("Identity to train", *axes, lines)


def _diversity(contents: Contents) -> dict[str, Any]:
    steps = contents.sweep
    if not steps:
        return {"diversity": None, "diversity_figure": None}
    header = ["identity", "clusters", "largest", "testable labels"]
    rows = [
        [
            f"{s.identity:g}",
            f"{s.clusters:,}",
            f"{s.largest_cluster_share:.1%}",
            f"{s.testable_labels:,}",
        ]
        for s in steps
    ]
    if any(step.baseline for step in steps):
        header.append("homology F1")
        for row, found in zip(rows, (step.baseline for step in steps), strict=True):
            row.append(number(found.value("weighted_f1") if found else None))
    lines = [
        Line("clusters", COLOURS[0], [(s.identity, s.clusters) for s in steps]),
        Line("testable labels", COLOURS[1], [(s.identity, s.testable_labels) for s in steps]),
    ]
    y = count_axis("count", max(count for line in lines for _, count in line.points))
    figure = line_chart("Diversity by threshold", fraction_axis("identity threshold"), y, lines)
    return {"diversity": Grid(header, rows), "diversity_figure": figure}


def _table2(evaluations: list[Evaluation]) -> Grid:
    partitions = list(dict.fromkeys(name for each in evaluations for name in each.partitions))
    rows = []
    for name, evaluation in zip(_names(evaluations), evaluations, strict=True):
        parts = [evaluation.partitions.get(partition) for partition in partitions]
        rows += [
            [
                f"{name}: weighted F1",
                *(with_spread(p.metrics["weighted_f1"] if p else None) for p in parts),
            ],
            [
                "change from validation",
                *(with_spread(p.f1_from_validation if p else None, "+") for p in parts),
            ],
            ["micro F1", *(with_spread(p.metrics["micro_f1"] if p else None) for p in parts)],
        ]
    return Grid(["", *partitions], rows)


def _open_set(evaluations: list[Evaluation]) -> Grid | None:
    rows = [
        [
            name,
            *(with_interval(test2.metrics.get(level)) for level in LEVELS[:3]),
            with_interval(evaluation.novelty_auroc),
        ]
        for name, evaluation in zip(_names(evaluations), evaluations, strict=True)
        if (test2 := evaluation.partitions.get("test2"))
    ]
    header = ["", *(f"accuracy, EC level {n}" for n in (1, 2, 3)), "novel or known: AUROC"]
    return Grid(header, rows) if rows else None


def _curve_figure(evaluations: list[Evaluation]) -> str:
    lines = []
    shown = list(zip(_names(evaluations), evaluations, COLOURS, strict=False))
    for place, (name, evaluation, colour) in enumerate(shown):
        aside = 0.012 * (place - (len(shown) - 1) / 2)  # so that the intervals do not overlap
        scores: dict[float, Estimate] = {
            1 - (each.identity_over + each.identity_up_to) / 2 + aside: each.micro_f1
            for each in (evaluation.curve.bins if evaluation.curve else [])
            if each.micro_f1
        }
        points = [(delta, score.value) for delta, score in scores.items()]
        lines.append(Line(name, colour, points, [(s.low, s.high) for s in scores.values()]))
    x = fraction_axis("δ = 1 \N{MINUS SIGN} highest identity to train")
    return line_chart("Generalization curve", x, fraction_axis("micro F1"), lines)
