"""Figures of the split itself."""

import numpy as np
import pyarrow as pa

from grimm.base.arrays import numpy
from grimm.protocols.partitions import EXCLUDED, PARTITIONS
from grimm.reporting.charts import (
    REFERENCE,
    STYLES,
    Axis,
    Figure,
    Guide,
    Series,
    around,
)
from grimm.reporting.contents import RANDOM_SPLIT, Report

_STYLES = {
    "validation": STYLES[0],
    "test1": STYLES[1],
    "test": STYLES[1],
    "test2": STYLES[2],
    "train": STYLES[3],
    "validation2": STYLES[4],
    "mixed": STYLES[2],
    RANDOM_SPLIT: REFERENCE,
}
_SUPPORT_BARS = {
    "1": 1,
    "2": 2,
    "3\N{EN DASH}4": 3,
    "5\N{EN DASH}9": 5,
    "10\N{EN DASH}29": 10,
    "30+": 30,
}


def identity_figure(contents: Report) -> Figure:
    steps = np.arange(101) / 100
    traces = []
    for name, identity in contents.identities.items():
        above = 1 - np.searchsorted(np.sort(identity), steps, "right") / len(identity)
        traces.append(Series(name, _STYLES[name], steps, above, "line"))
    caption = (
        f"The share of each partition that has a train {contents.noun} above each identity, "
        "beside a split that ignores clusters."
    )
    guides = []
    if limit := contents.version.record.nearest_limit:
        guides.append(Guide((limit, limit)))
        caption += " The dotted line is the bound."
    x = Axis("highest identity to train", (0, 1), grid=False)
    y = Axis.of_scores(f"share of {contents.noun}s above")
    return Figure("identity", caption, traces, x, y, guides)


def support_figure(support: pa.Table, nouns: str) -> Figure:
    counts, _ = np.histogram(numpy(support["clusters"]), [*_SUPPORT_BARS.values(), np.inf])
    x = Axis.of_categories("clusters with the label", list(_SUPPORT_BARS))
    y = Axis(nouns, (0, max(4, 1.1 * counts.max())))
    caption = "A label needs two clusters to be tested on a new one."
    bars = Series(nouns, STYLES[0], range(len(counts)), counts.tolist(), "bars", in_legend=False)
    return Figure("support", caption, [bars], x, y)


def target_figure(contents: Report) -> Figure | None:
    version = contents.version
    values = version.kind.distribution(version.table["target"])
    if values is None:
        return None
    shares, fold = np.arange(101) / 100, version.partitions[0]
    traces = [
        Series(
            PARTITIONS[part],
            _STYLES[PARTITIONS[part]],
            np.quantile(values[fold == part], shares),
            shares,
            "line",
        )
        for part in np.unique(fold[fold != EXCLUDED])
    ]
    x = Axis(version.record.target or "", around([values.min(), values.max()]), grid=False)
    y = Axis.of_scores(f"share of {contents.noun}s at or below")
    return Figure("target", "The target's distribution in each partition of fold 1.", traces, x, y)


def diversity_figure(contents: Report) -> Figure:
    steps = contents.sweep
    counts = {"clusters": [step.clusters for step in steps]}
    if contents.kind.has_labels:
        counts[f"testable {contents.kind.nouns}"] = [step.testable_labels for step in steps]
    thresholds = [step.identity for step in steps]
    traces = [
        Series(name, style, thresholds, values)
        for (name, values), style in zip(counts.items(), STYLES, strict=False)
    ]
    ticks = {each: f"{each:g}" for each in thresholds}
    x = Axis("identity threshold", around(thresholds), ticks, grid=False)
    y = Axis("count", (0, max(4, 1.08 * max(map(max, counts.values())))))
    caption = f"Single-linkage clusters of the same {contents.noun}s at each threshold."
    return Figure("diversity", caption, traces, x, y)
