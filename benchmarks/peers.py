"""GRIMM beside its peers, under one judge. Writes the tables of docs/measurements.md.

    python benchmarks/peers.py judge FOLDER --enzymes FILE --netgpi FILE --rnas FILE --peptides FILE
    python benchmarks/peers.py run FOLDER ENVIRONMENTS [--tools TOOL...] [--cap SECONDS]
    python benchmarks/peers.py page FOLDER

`judge` stores each data set and its links in FOLDER, once for all tools. `run` times the tools,
stores their parts beside the links, and ends with `page`. Each peer from PyPI is installed into a
folder of its own under ENVIRONMENTS. `mmseqs`, `diamond` and `cd-hit-est` must be on the path.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from judge import links
from pages import fill, markdown
from peers_data import DATASETS, SOURCES, Dataset, load
from peers_tools import PACKAGES, TOOLS, run, tool_version
from tables import read, write
from timing import RESULTS, record

COLUMNS = ("seconds", "peak GB", "leaks", "worst leak", "dropped", "label imbalance", "part sizes")
TITLES = {"Hestia-GOOD": "Hestia-GOOD (two parts)"}
LOWER_IS_BETTER = {
    "seconds": "time",
    "peak_gb": "memory",
    "leaks": "leaks",
    "dropped": "dropped sequences",
    "label_imbalance": "label balance",
}


def judge(given: argparse.Namespace) -> None:
    for name in given.datasets:
        dataset, folder = DATASETS[name], given.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        table = load(dataset, getattr(given, dataset.source))
        write(table, folder / "table.tsv")
        texts = table["sequence"].to_pylist()
        found = links(
            *((texts[: dataset.judged], texts) if dataset.judged else (texts, None)),
            dataset.identity,
            nucleotide=dataset.source == "rnas",
            exhaustive=dataset.exhaustive,
        )
        np.save(folder / "links.npy", found[found["query"] < found["target"]])


def stored(folder: Path, name: str, tool: str) -> dict[str, Any]:
    path = folder / name / f"{tool}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def reason_to_skip(given: argparse.Namespace, dataset: Dataset, tool: str) -> str | None:
    for name, other in DATASETS.items():
        if dataset.size and other.size and other.size < dataset.size and tool in PACKAGES:
            earlier = stored(given.folder, name, tool)
            crashed = earlier.get("failure", "").startswith("exit")
            if not crashed and earlier.get("seconds", 0) > given.cap / 2:
                return "not run: too slow on fewer"
    return None


def run_tools(given: argparse.Namespace) -> None:
    for name in given.datasets:
        dataset, table = DATASETS[name], read(given.folder / name / "table.tsv")
        for tool in given.tools:
            if reason := reason_to_skip(given, dataset, tool):
                figures = {"failure": reason}
            else:
                figures = run(tool, dataset, table, given.environments, given.cap)
            figures["version"] = tool_version(tool, given.environments)
            (given.folder / name / f"{tool}.json").write_text(json.dumps(figures))
            print(name, tool, figures.get("seconds"), figures.get("failure", ""), flush=True)
    page(given)


def quality(
    table: pa.Table, parts: dict[str, Any], found: np.ndarray, judged: int
) -> dict[str, Any]:
    numbers = {part: number for number, part in enumerate(set(parts.values()))}
    part = np.array([numbers.get(parts.get(each), -1) for each in table["id"].to_pylist()])
    a, b = part[found["query"]], part[found["target"]]
    across = found[(a != b) & (a >= 0) & (b >= 0)]
    labels = np.unique(table["label"].to_pylist(), return_inverse=True)[1]
    counts = np.zeros((len(numbers), labels.max() + 1), int)
    np.add.at(counts, (part[part >= 0], labels[part >= 0]), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return {
        "leaks": int((np.union1d(across["query"], across["target"]) < judged).sum()),
        "worst_leak": round(across["identity"].max(initial=0), 3),
        "dropped": int((part < 0).sum()),
        "label_imbalance": round(abs(shares - counts.sum(axis=0) / counts.sum()).max(), 4),
        "part_sizes": sorted(counts.sum(axis=1).tolist()),
    }


def cells(row: dict[str, Any]) -> list[str]:
    if failure := row.get("failure"):
        outcome = f"over {row['seconds']}" if failure == "time cap" else failure
        return [outcome, *[""] * (len(COLUMNS) - 1)]
    return [
        f"{row['seconds']:.1f}",
        f"{row['peak_gb']:.2f}",
        f"{row['leaks']:,}",
        f"{row['worst_leak']:.3f}" if row["leaks"] else "",
        f"{row['dropped']:,}",
        f"{row['label_imbalance']:.1%}",
        f"{row['part_sizes'][0]:,} to {row['part_sizes'][-1]:,}",
    ]


def wins(rows: dict[str, dict[str, Any]]) -> str:
    """A sentence on the columns in which a peer beats GRIMM."""
    finished = {tool: row for tool, row in rows.items() if "failure" not in row}
    if "GRIMM" not in finished or len(finished) == 1:
        return ""
    found = [
        f"{column} ({', '.join(better)})"
        for key, column in LOWER_IS_BETTER.items()
        if (better := [tool for tool, row in finished.items() if row[key] < rows["GRIMM"][key]])
    ]
    return (
        f"Peers beat GRIMM in {' and in '.join(found)}."
        if found
        else "No peer that finished beats GRIMM."
    )


def page(given: argparse.Namespace) -> None:
    results, versions, sections = {}, {}, []
    for name, dataset in DATASETS.items():
        rows = {tool: row for tool in TOOLS if (row := stored(given.folder, name, tool))}
        if not rows:
            continue
        table = read(given.folder / name / "table.tsv")
        found, judged = np.load(given.folder / name / "links.npy"), dataset.judged or len(table)
        for tool, row in rows.items():
            versions[tool] = row.pop("version")
            if parts := row.pop("parts", None):
                row |= quality(table, parts, found, judged)
        results[name] = {"rows": len(table), "judged": judged, "links": len(found), "tools": rows}
        among = f"among the {judged:,} sequences"
        if judged < len(table):
            among = f"from a random {judged:,} sequences to all others"
        method = "is exhaustive" if dataset.exhaustive else "aligns the hits of DIAMOND"
        sections += [
            f"### {dataset.title}",
            f"The bound is {dataset.identity}. The judge {method}, and finds {len(found):,} links "
            f"{among}.",
            markdown(("tool", *COLUMNS), ([TITLES.get(t, t), *cells(r)] for t, r in rows.items())),
            wins(rows),
        ]
    record("peers", {"versions": versions, "datasets": results})
    hardware = json.loads((RESULTS / "peers.json").read_text())["hardware"]
    names = ", ".join(f"{tool} {number}" for tool, number in versions.items())
    intro = f"Each tool ran once, on {hardware}: {names}."
    fill("benchmarks/peers.py", "\n\n".join(filter(None, [intro, *sections])))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    steps, options = parser.add_subparsers(required=True), {}
    for name, step in {"judge": judge, "run": run_tools, "page": page}.items():
        options[name] = steps.add_parser(name)
        options[name].set_defaults(step=step)
        options[name].add_argument("folder", type=Path)
    for name in ("judge", "run"):
        options[name].add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    for source in SOURCES:
        options["judge"].add_argument(f"--{source}", type=Path, required=True)
    options["run"].add_argument("environments", type=Path)
    options["run"].add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    options["run"].add_argument("--cap", type=float, default=120, help="seconds for one tool")
    given = parser.parse_args()
    given.step(given)


if __name__ == "__main__":
    main()
