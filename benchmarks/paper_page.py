"""The paper's tables in docs/measurements.md, from the figures that paper_tables.py stored."""

import json
from typing import Any

from pages import fill, markdown
from timing import RESULTS

from grimm.evaluation.results import Estimate
from grimm.reporting.wording import with_interval

SETS = {
    "validation": "validation",
    "test1": "test1",
    "test2": "test2",
    "price_149": "Price-149",
    "new_392": "New-392",
    "halogenase": "halogenases",
}
# As published, in the order of SETS: the real split, and its difference from a random one.
PAPER_TABLE_1 = (
    (39.085, 38.836, 31.824, 30.034, 33.190, 36.153),
    (-3.425, -3.828, -9.160, -0.353, 0.035, -0.781),
)
PAPER_TABLE_2 = ("0.882", "0.859", "0.619", "0.323", "0.570", "")
Protocols = dict[str, dict[str, Any]]


def fall(protocols: Protocols) -> str:
    header = ("split", "set", "median support", "median identity", "right", "fall")
    rows = [
        (
            *(protocol, name, f"{row['median_support']:.0f}", f"{row['median_identity']:.2f}"),
            f"{row['right']:.1%}",
            *(
                "" if protocol == "random" else f"{100 * row[key]:.1f}"
                for key in ("fall", "by_support", "by_identity")
            ),
        )
        for protocol, found in protocols.items()
        for name, row in found["fall"].items()
        if (protocol, name) != ("random", "test2")
    ]
    return markdown((*header, "by support alone", "by identity alone"), rows, left=2)


def table_1(protocols: Protocols) -> str:
    def cell(real: float | None, diff: float | None) -> str:
        return "" if real is None or diff is None else f"{real:.1f} ({diff:+.1f})"

    mean, rows = "mean_without_zeros", [("the paper", *map(cell, *PAPER_TABLE_1))]
    for protocol, found in protocols.items():
        sets = (found["table1"]["rows"].get(name) for name in SETS)
        cells = (cell(row["real"][mean], row["diff"][mean]) if row else "" for row in sets)
        rows.append((protocol, *cells))
    return markdown(("split", *SETS.values()), rows)


def f1(scores: dict[str, Any], name: str, metric: str = "weighted_f1") -> str:
    found = scores["partitions"].get(name, {}).get(metric)
    return with_interval(Estimate(**found)) if found else ""


def table_2(protocols: Protocols) -> str:
    rows = [
        (protocol, "homology", *(f1(found["homology"], name) for name in SETS))
        for protocol, found in protocols.items()
    ]
    paper = ("the paper", "CLEAN", *PAPER_TABLE_2)
    return markdown(("split", "model", *SETS.values()), [paper, *rows], left=2)


def clean_table(results: dict[str, Any]) -> str:
    names, models = (
        ("validation", "test1", "test2"),
        {"clean": "CLEAN-style", "homology": "homology"},
    )
    rows = [
        (protocol, title, *(f1(found[model], name) for name in names))
        for protocol, found in results["protocols"].items()
        for model, title in models.items()
    ]
    return (
        f"The subset has {results['proteins']:,} proteins and {results['labels']:,} EC numbers. "
        f"The run took {results['cpu_seconds'] / 60:.0f} CPU minutes.\n\n"
        + markdown(("split", "model", *names), rows, left=2)
    )


def write_page() -> None:
    protocols = json.loads((RESULTS / "paper_project.json").read_text())["protocols"]
    fill("fall", fall(protocols))
    fill("table 1", table_1(protocols))
    fill("table 2", table_2(protocols))
