"""Figures of the models' scores on the main test partition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from grimm.evaluation.results import Evaluation, Stratum, SupportScore
from grimm.reporting.charts import (
    REFERENCE,
    STYLES,
    Figure,
    Spec,
    Style,
    axis,
    category_axis,
    chart,
    guide,
    score_axis,
    series,
    text,
)
from grimm.reporting.contents import Report
from grimm.reporting.wording import TITLES

NO_SKILL = "no_skill"
_LONGEST_LABEL = 26
_CLASS_ROW = 18


@dataclass(frozen=True)
class _Model:
    name: str
    evaluation: Evaluation
    style: Style
    offset: float
    """Moves its points a little aside, in categories, so that they hide no others."""


def _drawn_models(contents: Report) -> list[_Model]:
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
    return [_Model(*each, offset=0.08 * (place - middle)) for place, each in enumerate(chosen)]


def curve_figure(contents: Report) -> Figure | None:
    """R(δ) over the bins that hold data, and beside it the category without a relative."""
    metric = contents.evaluations[0].metric
    models = [model for model in _drawn_models(contents) if model.evaluation.metric == metric]
    curves = [(model, model.evaluation.curve) for model in models if model.evaluation.curve]
    is_correlation = metric in ("spearman", "mcc")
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
        ticks[unrelated_at] = "no<br>relative"

    traces = []
    for model, curve in curves:
        placed = [
            (10 - 5 * (each.identity_over + each.identity_up_to) + model.offset, each)
            for each in curve.bins
        ]
        traces += _strata_series(model.name, model.style, placed)
        if curve.no_relative:
            at = unrelated_at + model.offset * column
            traces += _strata_series(None, model.style, [(at, curve.no_relative)])
    x = axis(
        "δ = 1 \N{MINUS SIGN} highest identity to train",
        (start, end + gap + column),
        tickvals=list(ticks),
        ticktext=list(ticks.values()),
        tickangle=0,
        showgrid=False,
    )
    title = TITLES[metric]
    y = score_axis(title)
    if is_correlation:
        y = axis(title, (-1.03, 1.03), dtick=0.5)
    guides = [guide((end + gap, end + gap))] if filled and has_unrelated else []
    caption = (
        "Bars are 95% intervals, and folds are pooled. An open symbol marks a bin with too few "
        "clusters to count."
    )
    return Figure("curve", caption, chart(traces, x, y, guides))


def _strata_series(
    name: str | None, style: Style, placed: Sequence[tuple[float, Stratum]]
) -> list[Spec]:
    """A line through the strata with enough clusters, and the others as open symbols."""
    scored = [(at, each.score, each.enough) for at, each in placed if each.score]
    firm = [(at, score) for at, score, enough in scored if enough]
    thin = [(at, score) for at, score, enough in scored if not enough]
    # Plotly leaves a series without points out of the legend.
    line = series(
        name,
        style,
        [at for at, _ in firm] or [None],
        [score.value for _, score in firm] or [None],
        intervals=[(score.low, score.high) for _, score in firm],
    )
    x, y = [at for at, _ in thin], [score.value for _, score in thin]
    return [line, series(None, style, x, y, "markers", color="#fff", opacity=0.7)]


def score_figures(contents: Report) -> list[Figure]:
    """Those for which the kind of target and the models give data."""
    models = _drawn_models(contents)
    return [
        *_precision_recall(models),
        *_by_support(models, contents.noun),
        *_by_class(models),
        *_predicted_against_true(models, contents),
    ]


def _precision_recall(models: list[_Model]) -> Iterator[Figure]:
    """A figure for each namespace or positive class, and one for curves over all labels."""
    by_subject: dict[str, list[Spec]] = {}
    for model in models:
        for curve in model.evaluation.precision_recall:
            is_point = len(set(zip(curve.recall, curve.precision, strict=True))) == 1
            mode = "markers" if is_point else "lines"
            trace = series(model.name, model.style, curve.recall, curve.precision, mode)
            by_subject.setdefault(curve.name, []).append(trace)
    for number, (subject, traces) in enumerate(by_subject.items(), 1):
        if subject and models[0].evaluation.kind == "labels":
            subject = f"label {subject}"
        caption = (
            f"Precision against recall for {subject or 'all labels'}, as the threshold on the "
            "score falls. A model with one score or none is a point."
        )
        x = score_axis(f"recall ({subject})" if subject else "recall")
        name = f"precision_recall_{number}" if subject else "precision_recall"
        yield Figure(name, caption, chart(traces, x, score_axis("precision")))


def _by_support(models: list[_Model], noun: str) -> Iterator[Figure]:
    bins = {each.train_from: each for model in models for each in model.evaluation.by_support}
    if len(bins) < 2:
        return
    starts = sorted(bins)
    traces = [
        series(
            model.name,
            model.style,
            [starts.index(each.train_from) + model.offset for each in scores],
            [each.micro_f1 for each in scores],
        )
        for model in models
        if (scores := model.evaluation.by_support)
    ]
    names = [_support_name(bins[start]) for start in starts]
    x = category_axis(f"train {noun}s with the label", names)
    caption = "Micro F1 on the labels that train has few or many examples of."
    yield Figure("by_support", caption, chart(traces, x, score_axis("micro F1")))


def _support_name(support: SupportScore) -> str:
    if support.train_from == support.train_to:
        return str(support.train_from)
    return f"{support.train_from}\N{EN DASH}{support.train_to}"


def _by_class(models: list[_Model]) -> Iterator[Figure]:
    scored = [model for model in models if model.evaluation.by_class]
    if not scored:
        return
    classes = scored[0].evaluation.by_class
    row = {each.label: len(classes) - 1 - place for place, each in enumerate(classes)}
    traces = []
    for model in scored:
        shown = [each for each in model.evaluation.by_class if each.label in row]
        rows = [row[each.label] - model.offset for each in shown]
        traces.append(series(model.name, model.style, [c.f1 for c in shown], rows, "markers"))
    names = [f"{text(each.label, _LONGEST_LABEL)} ({each.pairs:,})" for each in reversed(classes)]
    y = category_axis("", names, showgrid=True, tickfont={"size": 12})
    x = score_axis("F1") | {"showgrid": False}
    caption = "F1 of the most frequent labels, each with its number of test cases over all folds."
    height = 80 + _CLASS_ROW * max(len(classes), 5)
    yield Figure("by_class", caption, chart(traces, x, y, height=height))


def _predicted_against_true(models: list[_Model], contents: Report) -> Iterator[Figure]:
    target = contents.version.record.target
    for number, model in enumerate(models, 1):
        points = model.evaluation.points
        if not points or not points.true or model.style == REFERENCE:
            continue
        trace = series(
            model.name, model.style, points.true, points.predicted, "markers", size=5, opacity=0.5
        )
        low, high = min(points.true + points.predicted), max(points.true + points.predicted)
        margin = 0.04 * (high - low) or 1
        limits = low - margin, high + margin
        x, y = axis(f"true {target}", limits), axis(f"predicted {target}", limits)
        caption = (
            f"Predicted against true for {len(points.true):,} test cases. "
            "The dotted line is equality."
        )
        spec = chart([trace], x, y, [guide(limits, limits)], height=440)
        yield Figure(f"predicted_{number}", caption, spec)
