"""Figures of the models' scores on the main test partition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from grimm.evaluation.metrics import metrics_named
from grimm.evaluation.results import Evaluation, Stratum, SupportScore
from grimm.reporting.charts import (
    REFERENCE,
    STYLES,
    Axis,
    Figure,
    Guide,
    Series,
    Style,
    around,
    shortened,
)
from grimm.reporting.contents import Report
from grimm.reporting.wording import TITLES

NO_SKILL = "no_skill"
_LONGEST_LABEL = 26
_CLASS_ROW = 18


@dataclass(frozen=True)
class _DrawnModel:
    name: str
    evaluation: Evaluation
    style: Style
    offset: float
    """Moves its points a little aside, in categories, so that they hide no others."""


def _drawn_models(contents: Report) -> list[_DrawnModel]:
    """The no-skill baseline in grey, and as many others as there are colours."""
    styles, chosen = list(STYLES), []
    for name, evaluation in zip(contents.model_names, contents.evaluations, strict=True):
        if evaluation.partition != contents.evaluations[0].partition:
            continue
        if name == NO_SKILL:
            chosen.append((name, evaluation, REFERENCE))
        elif styles:
            chosen.append((name, evaluation, styles.pop(0)))
    middle = (len(chosen) - 1) / 2
    return [_DrawnModel(*each, offset=0.08 * (place - middle)) for place, each in enumerate(chosen)]


def curve_figure(contents: Report) -> Figure | None:
    """R(δ) over the bins that hold data, and beside it the category without a relative."""
    metric = contents.evaluations[0].metric
    models = [model for model in _drawn_models(contents) if model.evaluation.metric == metric]
    curves = [(model, model.evaluation.curve) for model in models if model.evaluation.curve]
    is_correlation = metrics_named(contents.evaluations[0].kind).scale(metric) == "correlation"
    if is_correlation:  # a constant prediction has no correlation to show
        curves = [(model, curve) for model, curve in curves if model.style != REFERENCE]
    filled = [each for _, curve in curves for each in curve.bins if each.score]
    has_unrelated = any(curve.no_relative and curve.no_relative.score for _, curve in curves)
    if not filled and not has_unrelated:
        return None
    # Positions are in bins, each a tenth of δ wide.
    start = min((round(10 * (1 - each.identity_up_to)) for each in filled), default=0)
    end = max((round(10 * (1 - each.identity_over)) for each in filled), default=0)
    ticks: dict[float, str] = {n: f"{n / 10:.1f}" for n in range(start, end + 1) if filled}
    column = max(1.0, (end - start) / 3.5) if has_unrelated else 0
    gap = column / 8
    unrelated_at = end + gap + column / 2
    if has_unrelated:
        ticks[unrelated_at] = "no\nrelative"

    traces = []
    for model, curve in curves:
        placed = [
            (10 - 5 * (each.identity_over + each.identity_up_to) + model.offset, each)
            for each in curve.bins
        ]
        traces += _strata_series(model, placed, in_legend=True)
        if curve.no_relative:
            at = unrelated_at + model.offset * column
            traces += _strata_series(model, [(at, curve.no_relative)], in_legend=False)
    x = Axis(
        "δ = 1 \N{MINUS SIGN} highest identity to train",
        (start, end + gap + column),
        ticks,
        grid=False,
    )
    title = TITLES[metric]
    y = Axis.of_scores(title)
    if is_correlation:
        y = Axis(title, (-1.03, 1.03))
    guides = [Guide((end + gap, end + gap))] if filled and has_unrelated else []
    caption = (
        "Bars are 95% intervals, and folds are pooled. An open symbol marks a bin with too few "
        "clusters to count."
    )
    return Figure("curve", caption, traces, x, y, guides)


def _strata_series(
    model: _DrawnModel, placed: Sequence[tuple[float, Stratum]], in_legend: bool
) -> list[Series]:
    """A line through the strata with enough clusters, and the others as open symbols."""
    scored = [(at, each.score, each.enough) for at, each in placed if each.score]
    firm = [(at, score) for at, score, enough in scored if enough]
    thin = [(at, score) for at, score, enough in scored if not enough]
    x, y = [at for at, _ in firm], [score.value for _, score in firm]
    intervals = [(score.low, score.high) for _, score in firm]
    line = Series(model.name, model.style, x, y, "both", intervals, in_legend)
    x, y = [at for at, _ in thin], [score.value for _, score in thin]
    return [line, Series(model.name, model.style, x, y, "open points", in_legend=False)]


def score_figures(contents: Report) -> list[Figure]:
    """Those for which the kind of target and the models give data."""
    models = _drawn_models(contents)
    return [
        *_precision_recall(models),
        *_by_support(models, contents.noun),
        *_by_class(models),
        *_predicted_against_true(models, contents),
    ]


def _precision_recall(models: list[_DrawnModel]) -> Iterator[Figure]:
    """A figure for each namespace or positive class, and one for curves over all labels."""
    by_subject: dict[str, list[Series]] = {}
    for model in models:
        for curve in model.evaluation.precision_recall:
            is_point = len(set(zip(curve.recall, curve.precision, strict=True))) == 1
            trace = Series(
                model.name,
                model.style,
                curve.recall,
                curve.precision,
                "points" if is_point else "line",
            )
            by_subject.setdefault(curve.name, []).append(trace)
    for number, (subject, traces) in enumerate(by_subject.items(), 1):
        if subject and models[0].evaluation.kind == "labels":
            subject = f"label {subject}"
        caption = (
            f"Precision against recall for {subject or 'all labels'}, as the threshold on the "
            "score falls. A model with one score or none is a point."
        )
        x = Axis.of_scores(f"recall ({subject})" if subject else "recall")
        name = f"precision_recall_{number}" if subject else "precision_recall"
        yield Figure(name, caption, traces, x, Axis.of_scores("precision"))


def _by_support(models: list[_DrawnModel], noun: str) -> Iterator[Figure]:
    bins = {each.train_from: each for model in models for each in model.evaluation.by_support}
    if len(bins) < 2:
        return
    starts = sorted(bins)
    traces = [
        Series(
            model.name,
            model.style,
            [starts.index(each.train_from) + model.offset for each in scores],
            [each.micro_f1 for each in scores],
        )
        for model in models
        if (scores := model.evaluation.by_support)
    ]
    names = [_support_name(bins[start]) for start in starts]
    x = Axis.of_categories(f"train {noun}s with the label", names)
    caption = "Micro F1 on the labels that train has few or many examples of."
    yield Figure("by_support", caption, traces, x, Axis.of_scores("micro F1"))


def _support_name(support: SupportScore) -> str:
    if support.train_from == support.train_to:
        return str(support.train_from)
    return f"{support.train_from}\N{EN DASH}{support.train_to}"


def _by_class(models: list[_DrawnModel]) -> Iterator[Figure]:
    scored = [model for model in models if model.evaluation.by_class]
    if not scored:
        return
    classes = scored[0].evaluation.by_class
    row = {each.label: len(classes) - 1 - place for place, each in enumerate(classes)}
    traces = []
    for model in scored:
        shown = [each for each in model.evaluation.by_class if each.label in row]
        rows = [row[each.label] - model.offset for each in shown]
        traces.append(Series(model.name, model.style, [c.f1 for c in shown], rows, "points"))
    names = [
        f"{shortened(each.label, _LONGEST_LABEL)} ({each.pairs:,})" for each in reversed(classes)
    ]
    y = Axis.of_categories("", names, grid=True)
    x = Axis.of_scores("F1", grid=False)
    caption = "F1 of the most frequent labels, each with its number of test cases over all folds."
    height = 80 + _CLASS_ROW * max(len(classes), 5)
    yield Figure("by_class", caption, traces, x, y, height=height)


def _predicted_against_true(models: list[_DrawnModel], contents: Report) -> Iterator[Figure]:
    target = contents.version.record.target
    for number, model in enumerate(models, 1):
        points = model.evaluation.points
        if not points or not points.true or model.style == REFERENCE:
            continue
        trace = Series(model.name, model.style, points.true, points.predicted, "faint points")
        limits = around(points.true + points.predicted)
        x, y = Axis(f"true {target}", limits), Axis(f"predicted {target}", limits)
        caption = (
            f"Predicted against true for {len(points.true):,} test cases. "
            "The dotted line is equality."
        )
        yield Figure(f"predicted_{number}", caption, [trace], x, y, [Guide(limits, limits)], 440)
