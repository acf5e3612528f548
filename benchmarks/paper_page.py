"""The paper's tables in docs/measurements.md, from the figures that paper_tables.py stored."""

import json
from typing import Any

from pages import fill, markdown, measured_by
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
PAPER_TABLE_1 = {
    "mean_without_zeros": (
        (39.085, 38.836, 31.824, 30.034, 33.190, 36.153),
        (-3.425, -3.828, -9.160, -0.353, 0.035, -0.781),
    ),
    "mean_with_zeros": (
        (0.0642, 0.0651, 0.0180, 0.0179, 0.0292, 0.0043),
        (-0.0218, -0.0216, -0.0776, -0.0026, -0.0041, -0.0019),
    ),
}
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


def table_1(protocols: Protocols, mean: str, digits: int) -> str:
    def cell(real: float | None, diff: float | None) -> str:
        return "" if real is None or diff is None else f"{real:.{digits}f} ({diff:+.{digits}f})"

    rows = [("the paper", *map(cell, *PAPER_TABLE_1[mean]))]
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


def open_set(protocols: Protocols) -> str:
    rows = [
        (
            protocol,
            f"{found['fall']['test1']['above_0.5']:.1%}",
            f"{found['fall']['test2']['labels_in_train']:.1%}",
            f1(found["homology"], "test2", "accuracy_level_3"),
        )
        for protocol, found in protocols.items()
    ]
    header = ("test1 over 0.5 identical to train", "test2 with all its labels in train")
    return markdown(("split", *header, "test2 right at EC level 3"), rows)


def releases(protocols: Protocols) -> str:
    rows = []
    for protocol, found in protocols.items():
        old = found["trained_on_old"]
        scores = ("refused", "") if "refused" in old else (f1(old, "test1"), f1(old, "test2"))
        rows.append((protocol, f1(found["homology"], "test1"), *scores))
    return markdown(("split", "test1, new train", "test1, old train", "test2, old train"), rows)


def clean(results: dict[str, Any]) -> str:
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
    if (path := RESULTS / "paper_project.json").exists():
        results = json.loads(path.read_text())
        protocols = results["protocols"]
        for name, text in {
            "fall": fall(protocols),
            "table 1 without zeros": table_1(protocols, "mean_without_zeros", 1),
            "table 1 with zeros": table_1(protocols, "mean_with_zeros", 3),
            "table 2": table_2(protocols),
            "open set": open_set(protocols),
            "releases": releases(protocols),
        }.items():
            fill(name, f"{text}\n\n{measured_by(results['grimm'])}")
    if (path := RESULTS / "paper_clean.json").exists():
        results = json.loads(path.read_text())
        fill("clean", f"{clean(results)}\n\n{measured_by(results['grimm'])}")
