"""Results as rows and sentences, for the terminal and the report alike."""

from collections.abc import Iterator

from grimm.base.grid import Grid
from grimm.core.targets import KINDS
from grimm.evaluation.metrics import metrics_named, metrics_of
from grimm.evaluation.results import MIN_CLUSTERS, Curve, Estimate, Evaluation, Stratum
from grimm.evaluation.table1 import SimilarityTable, held_out_sample

NONE = "-"
_GROUPS_IN_BRIEF = 20
TITLES = {
    name: title
    for kind in KINDS.values()
    if kind.metrics
    for name, title in metrics_of(kind).titles.items()
}


def number(value: float | None, digits: int = 3, sign: str = "") -> str:
    return NONE if value is None else f"{round(value, 9):{sign}z,.{digits}f}"


def with_interval(found: Estimate | None, sign: str = "") -> str:
    if found is None:
        return NONE
    bounds = f" [{number(found.low)}, {number(found.high)}]" if found.low is not None else ""
    return number(found.value, sign=sign) + bounds


def share(value: float | None) -> str:
    """A share just under 1 is not rounded up to 100%."""
    if value is None:
        return NONE
    return "100%" if value == 1 else f"{min(value, 0.999):.1%}"


def heading(evaluation: Evaluation) -> str:
    version, trained, folds = evaluation.version, evaluation.trained_on, evaluation.folds
    text = evaluation.model
    if version and trained:
        text += f" on {version.name} ({version.digest[:12]})"
        text += f", trained on {trained.name}" if trained != version else ""
    text += ", zero-shot" if evaluation.zero_shot else ""
    if version or folds != [1]:
        text += f", fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}"
    return text


def title(metric: str, kind: str | None = None) -> str:
    """An ontology's metrics are named like `molecular_function.fmax`."""
    namespace, _, name = metric.rpartition(".")
    text = (metrics_named(kind).titles if kind else {}).get(name) or TITLES[name]
    return f"{namespace}: {text}" if namespace else text


def metric_grid(evaluation: Evaluation, brief: bool = False) -> Grid:
    """A column for each partition."""
    parts = evaluation.partitions.values()
    names = dict.fromkeys(name for part in parts for name in part.metrics)
    if brief:
        wanted = metrics_named(evaluation.kind).brief
        shown = (n for n in names if n in wanted or n.endswith((".fmax", ".smin", ".f1", ".auroc")))
        names = dict.fromkeys(name for name in shown if name != evaluation.metric)
    rows = [
        [title(n, evaluation.kind), *(with_interval(part.metrics.get(n)) for part in parts)]
        for n in names
    ]
    if not brief and any(part.f1_from_validation for part in parts):
        drops = (with_interval(part.f1_from_validation, "+") for part in parts)
        rows.append(["weighted F1 less validation's", *drops])
    return Grid(["", *evaluation.partitions], rows)


def interval_grid(evaluation: Evaluation) -> Grid:
    """The metric that ranks models, on each partition."""
    header = ["partition", "scored", "clusters", "effective n", "coverage"]
    rows = [
        [
            name,
            *(number(n, 0) for n in (p.pairs, p.clusters, p.effective_samples)),
            share(p.coverage),
            with_interval(p.metrics.get(evaluation.metric)),
        ]
        for name, p in evaluation.partitions.items()
    ]
    rows += [[name, *[NONE] * 4, "not predicted"] for name in evaluation.not_predicted]
    return Grid([*header, title(evaluation.metric)], rows)


def _stratum_cells(stratum: Stratum) -> list[str]:
    counts = f"{stratum.pairs:,}", f"{stratum.clusters:,}"
    return [*counts, share(stratum.coverage), with_interval(stratum.score)]


def _curve_metric(curve: Curve) -> str:
    strata = [*curve.bins, *curve.sweep]
    return next((TITLES[each.metric] for each in strata if each.metric), "score")


def curve_grid(curve: Curve) -> Grid:
    rows = [
        [f"{1 - each.identity_up_to:.1f} to {1 - each.identity_over:.1f}", *_stratum_cells(each)]
        for each in curve.bins
        if each.pairs
    ]
    if curve.no_relative and curve.no_relative.pairs:
        rows.append(["no relative", *_stratum_cells(curve.no_relative)])
    return Grid(["δ", "scored", "clusters", "coverage", _curve_metric(curve)], rows)


def sweep_grid(curve: Curve) -> Grid:
    rows = [[f"{each.identity_up_to:.1f}", *_stratum_cells(each)] for each in curve.sweep]
    return Grid(["identity at most", "scored", "clusters", "coverage", _curve_metric(curve)], rows)


def curve_sentence(curve: Curve) -> str:
    apart = curve.no_relative
    if apart is None or not apart.pairs:
        return _bins_sentence(curve)
    part = share(apart.pairs / (apart.pairs + sum(each.pairs for each in curve.bins)))
    scored = f", and score {with_interval(apart.score)}" * bool(apart.score)
    return f"{_bins_sentence(curve)}\nThe {part} without a relative are in no bin{scored}."


def _bins_sentence(curve: Curve) -> str:
    scores = [each.score.value for each in curve.bins if each.enough and each.score]
    if not scores:
        return f"No bin of δ has the {MIN_CLUSTERS} clusters that a summary needs."
    bins = f"{len(scores)} large bins" if len(scores) > 1 else "one large bin"
    if curve.under_floor_below is not None:
        course = f"falls under {curve.floor:g} below identity {curve.under_floor_below:g}"
    elif max(scores) < curve.floor:
        course = f"is under {curve.floor:g} in each"
    elif min(scores) >= curve.floor:
        course = f"is {curve.floor:g} or more in each"
    else:
        course = f"shows no clear fall through {curve.floor:g}"
    return (
        f"By identity to train (the curve R(δ)), {_curve_metric(curve)} averages "
        f"{with_interval(curve.area)} over {bins}, and {course}."
    )


def group_grids(evaluation: Evaluation, full: bool) -> list[Grid]:
    """The groups, and the means at each later level. In brief, only the short tables."""
    by, metric = evaluation.by, title(evaluation.metric)
    assert by is not None
    rows = [
        [name, f"{each.pairs:,}", f"{each.clusters:,}", with_interval(each.score)]
        for name, each in by.details.items()
    ]
    grids = [Grid([by.columns[0], "scored", "clusters", metric], rows)]
    for column, means in by.levels.items():
        grids.append(Grid([column, f"mean {metric}"], [[n, number(v)] for n, v in means.items()]))
    return [grid for grid in grids if full or len(grid.rows) <= _GROUPS_IN_BRIEF]


def groups_sentence(evaluation: Evaluation) -> str:
    by, metric = evaluation.by, title(evaluation.metric)
    assert by is not None
    scored = sum(value is not None for value in by.groups.values())
    order = ", then over ".join(f"'{name}'" for name in by.columns)
    means = [f"{with_interval(mean)} on {name}" for name, mean in by.partitions.items() if mean]
    lines = [f"{metric} within each group, averaged over {order}: {'; '.join(means)}."]
    lines.append(f"Groups in {evaluation.partition}: {scored:,}.")
    if left_out := len(by.groups) - scored:
        lines[-1] += f" Left out, as their true targets are all the same: {left_out:,}."
    return "\n".join(lines)


def comparison_grid(evaluation: Evaluation) -> Grid:
    compared = evaluation.comparison.partitions if evaluation.comparison else {}
    rows = [
        [
            name,
            title(metric, evaluation.kind),
            with_interval(found[metric], "+"),
            number(found[metric].p_value),
        ]
        for name, found in compared.items()
        for metric in (evaluation.metric, *metrics_named(evaluation.kind).compared)
        if metric in found
    ]
    if evaluation.by and (gain := evaluation.by.difference):
        name = f"{title(evaluation.metric)} by group"
        rows.append([evaluation.partition, name, with_interval(gain, "+"), number(gain.p_value)])
    return Grid(["partition", "metric", "difference", "p"], rows)


def _threshold_note(evaluation: Evaluation) -> str:
    sources = {
        "validation": "tuned on validation",
        "default": "the default, as no validation was predicted",
        "given": "as given",
    }
    values = [
        "top call alone" if each.value is None else f"{each.value:.3g}"
        for each in evaluation.thresholds
    ]
    source = " or ".join(dict.fromkeys(sources[each.source] for each in evaluation.thresholds))
    subject = f"for '{evaluation.positive}'" if evaluation.positive else "beyond the top call"
    shown = values if len(set(values)) > 1 else values[:1]
    return f"Threshold {subject} ({source}): {', '.join(shown)}."


def _open_set_notes(evaluation: Evaluation) -> Iterator[str]:
    told = "The score tells novel labels from known with AUROC"
    if auroc := evaluation.novelty_auroc:
        yield f"{told} {with_interval(auroc)}, at equal cluster sizes."
    if auroc := evaluation.novelty_auroc_unmatched:
        yield f"{told} {with_interval(auroc)}, at unequal cluster sizes."
    if thresholds := evaluation.rejection_thresholds:
        values = ", ".join(f"{each.value:.3g} in fold {each.fold}" for each in thresholds)
        yield f"Rejected as novel (tuned on validation and validation2): a score under {values}."
    elif "validation2" in evaluation.partitions:
        yield "No rejection threshold is tuned: that needs scores on validation and validation2."


def notes(evaluation: Evaluation) -> list[str]:
    lines = [_threshold_note(evaluation)] if evaluation.thresholds else []
    lines += _open_set_notes(evaluation)
    lines += metrics_named(evaluation.kind).notes(evaluation)
    for name, overlap in evaluation.external.items():
        lines.append(
            f"{name}: {overlap.left_out:,} of {overlap.pairs:,} (fold, sequence) pairs are left "
            f"out for an accession or sequence in train. Of the rest, {overlap.above['0.5']:,} are "
            f"over 50% identical to train and {overlap.with_unseen_label:,} have a label it lacks."
        )
    missing = sum(part.missing for part in evaluation.partitions.values())
    counts = {
        "Sequences without a call count as wrong": missing,
        "Sequences without any row take the worst place in an AUROC": (
            evaluation.without_row if evaluation.novelty_auroc or evaluation.thresholds else 0
        ),
        "Sequences whose tied top calls share their credit": evaluation.tied,
        "Lucky calls in the open set of labels that train lacks get no credit": evaluation.lucky,
        "Calls of another kind of label, or of unknown terms, are skipped": (
            evaluation.skipped_labels
        ),
    }
    lines += [f"{text}: {count:,}." for text, count in counts.items() if count]
    if (rival := evaluation.comparison) and (rival.missing or rival.unknown_ids):
        lines.append(
            f"{rival.against} has {rival.missing:,} sequences without a call, which count as "
            f"wrong, and {rival.unknown_ids:,} unknown ids."
        )
    if evaluation.unknown_ids:
        examples = ", ".join(evaluation.unknown_examples)
        lines.append(f"Unknown ids are ignored: {evaluation.unknown_ids:,}, such as {examples}.")
    if evaluation.not_held_out:
        lines.append(
            f"Predictions for sequences not under test are ignored: {evaluation.not_held_out:,}."
        )
    if evaluation.resamples:
        lines.append(f"[low, high] is a 95% interval over {evaluation.resampled}.")
    if evaluation.version and len(evaluation.folds) > 1:
        lines.append(
            "Tune within each fold: one fold's validation holds much of another's test set."
        )
    return lines


def similarity_grid(table: SimilarityTable) -> Grid:
    means = {"mean_without_zeros": ("without zeros", 2), "mean_with_zeros": ("with zeros", 4)}
    header = [
        f"{title}: {side}" for title, _ in means.values() for side in ("real", "random", "diff")
    ]
    rows = [
        [name]
        + [
            cell
            for key, (_, digits) in means.items()
            for cell in (
                number(getattr(row.real, key), digits),
                number(getattr(row.random, key), digits),
                number(row.diff[key], digits, "+"),
            )
        ]
        for name, row in table.rows.items()
    ]
    return Grid(["train against", *header], rows)


def pairs_grid(table: SimilarityTable) -> Grid:
    rows = [
        [
            name,
            *(number(n, 0) for n in (row.real.train_size, row.real.size, row.real.pairs)),
            *(number(n, 0) for n in (row.real.aligned_pairs, row.real.sum, row.random.sum)),
        ]
        for name, row in table.rows.items()
    ]
    header = ["train against", "train", "other", "pairs", "aligned", "sum: real", "sum: random"]
    return Grid(header, rows)


def similarity_note(table: SimilarityTable) -> str:
    sample = ""
    if table.sample:
        sample = (
            f" Estimated from at most {table.sample:,} train sequences and "
            f"{held_out_sample(table.sample):,} of each partition; the sizes are the sample's."
        )
    return (
        "Similarity is the percentage of identical columns in a local alignment, and 0 for a pair "
        f"that does not align. Means over folds; engine: {table.engine.name}.{sample}"
    )
